"""The grouping of frames that 0.3.0 split by, so that the work which it began can be resumed."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from rgbdet.data.checks.frame_stats import FrameStats
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.duplicates import connect
from rgbdet.data.splitting.similarity import unit_rows

FOLLOWING, TWINS, FRAMES_AHEAD = 0.7, 0.95, 3
MOSTLY_ONE, STILL = 0.9, 0.998
ORDERINGS, WINDOW = 8, 24


def old_recordings(frames: list[Frame], stats: dict[Frame, FrameStats]) -> np.ndarray:
    """Like `splits.recordings`, by the correlation of whole thumbnails."""
    thumbnails = [stats[frame].thumbnail for frame in frames]
    rows = _rows(thumbnails)
    groups = connect(len(frames), _similar(rows))
    if np.bincount(groups).max() > MOSTLY_ONE * len(frames):
        departures = _similar(_rows(thumbnails, less_their_mean=True))
        groups = connect(len(frames), itertools.chain(departures, _alike(rows, STILL)))
    return groups


def _rows(thumbnails: list[np.ndarray], less_their_mean: bool = False) -> np.ndarray:
    """(N, D) unit rows of brightness; the product of two is their images' correlation."""
    rows = np.stack(thumbnails).mean(3, dtype=np.float32).reshape(len(thumbnails), -1)
    return unit_rows(rows - rows.mean(0) * less_their_mean)


def _alike(rows: np.ndarray, correlation: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of index pairs that correlate at least so well. A pair may come more than once.

    Rows are sorted along a few fixed directions, and each is compared with its next neighbours.
    """
    directions = np.random.default_rng(0).standard_normal((rows.shape[1], ORDERINGS), np.float32)
    for projection in (rows @ directions).T:
        order = projection.argsort(kind="stable")
        ranked = rows[order]
        for gap in range(1, min(WINDOW, len(rows) - 1) + 1):
            close = np.einsum("ij,ij->i", ranked[:-gap], ranked[gap:]) >= correlation
            yield order[:-gap][close], order[gap:][close]


def _similar(rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for gap in range(1, min(FRAMES_AHEAD, len(rows) - 1) + 1):
        following = np.flatnonzero(np.einsum("ij,ij->i", rows[:-gap], rows[gap:]) >= FOLLOWING)
        yield following, following + gap
    yield from _alike(rows, TWINS)
