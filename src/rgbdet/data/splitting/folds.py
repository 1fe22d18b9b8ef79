"""The folds of cross-validation, in which every frame is scored once."""

from __future__ import annotations

import numpy as np

from rgbdet.data.checks.frame_stats import FrameStats
from rgbdet.data.discovery import naming
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.splits import SPLIT_SEED, recordings, source_images

# A recording may be this many times a fold's share of the frames before it is cut.
LONGEST_RECORDING = 1.5


def recordings_in_any_order(frames: list[Frame], stats: dict[Frame, FrameStats]) -> np.ndarray:
    """`recordings` for frames that need not be in the order of their names."""
    order, groups = _natural_order(frames), np.zeros(len(frames), int)
    groups[order] = recordings([frames[n] for n in order], stats)
    return groups


def assign_folds(
    frames: list[Frame], stats: dict[Frame, FrameStats], count: int
) -> tuple[np.ndarray, bool]:
    """Each frame's fold, and whether a recording had to be cut. The frames alone decide it.

    Recordings stay whole where they can, and go largest first to the smallest fold.
    """
    groups, share = recordings_in_any_order(frames, stats), len(frames) / count
    order, sizes = _natural_order(frames), np.bincount(groups)
    long = np.flatnonzero(sizes > LONGEST_RECORDING * share)
    if len(sizes) < count:
        long = np.flatnonzero(sizes > 1)
    for group in long:
        members = order[groups[order] == group]
        stretches = np.array_split(members, int(np.ceil(len(members) / share)))
        for stretch in stretches[1:]:
            groups[stretch] = groups.max() + 1
    # A cut must not separate the copies of one image.
    _, first, copies = np.unique(source_images(frames, stats), True, True)
    groups = groups[first[copies]]

    sizes, folds = np.bincount(groups), np.zeros(len(frames), int)
    shuffled, filled = np.random.default_rng(SPLIT_SEED).permutation(len(sizes)), np.zeros(count)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        folds[groups == group] = fold = filled.argmin()
        filled[fold] += sizes[group]
    return folds, len(long) > 0


def _natural_order(frames: list[Frame]) -> np.ndarray:
    return np.array(sorted(range(len(frames)), key=lambda n: naming.natural(frames[n].name)), int)
