"""A smaller dataset with the same class shares."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from rgbdet.data.frames.frame import Frame

ROUNDS, TRIALS = 1500, 64

T = TypeVar("T")


def subset_size(frames: int, amount: float | None) -> int:
    if amount is None:
        return frames
    return min(frames, max(1, round(amount * frames if amount < 1 else amount)))


def stratified_subset(frames: list[Frame], amount: float | None, classes: int) -> list[Frame]:
    """`amount` frames, or that share of them if below 1, in their own order. Always the same ones.

    It starts from a random draw, and swaps frames in while that brings the shares closer.
    """
    if (count := subset_size(len(frames), amount)) == len(frames):
        return frames
    table = np.zeros((len(frames), classes), np.float32)
    for row, frame in zip(table, frames, strict=True):
        if frame.truth:
            row += np.bincount(frame.truth.labels[~frame.truth.ignored], minlength=classes)
    wanted = table.sum(0) * (count / len(frames))

    def distance(totals: np.ndarray) -> np.ndarray:
        return ((totals - wanted) ** 2 / (wanted + 1)).sum(-1)

    random = np.random.default_rng(0)
    order = random.permutation(len(frames))
    totals = table[order[:count]].sum(0)
    for _ in range(ROUNDS):
        out, into = random.integers(count, size=TRIALS), random.integers(count, len(frames), TRIALS)
        trials = totals - table[order[out]] + table[order[into]]
        best = distance(trials).argmin()
        if distance(trials[best]) < distance(totals):
            totals = trials[best]
            order[[out[best], into[best]]] = order[[into[best], out[best]]]
    return [frames[index] for index in np.sort(order[:count])]


def spread_evenly(items: list[T], wanted: float | None) -> list[T]:
    """A subset where there are no classes to keep the shares of."""
    count = subset_size(len(items), wanted)
    return [items[n * len(items) // count] for n in range(count)]
