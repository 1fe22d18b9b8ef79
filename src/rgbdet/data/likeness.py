"""Finding frames that look alike, in time that grows with their number and not with its square."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

ORDERINGS, WINDOW = 8, 24


def signatures(thumbnails: list[np.ndarray], less_their_mean: bool = False) -> np.ndarray:
    """(N, D) unit rows of brightness; the product of two is their pictures' correlation."""
    rows = np.stack(thumbnails).mean(3, dtype=np.float32).reshape(len(thumbnails), -1)
    rows -= rows.mean(0) * less_their_mean
    rows -= rows.mean(1, keepdims=True)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-6)


def alike(rows: np.ndarray, correlation: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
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
