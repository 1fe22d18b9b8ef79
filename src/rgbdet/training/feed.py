"""The batches of a training run. Each follows from the seed and its step alone.

So a run resumes exactly, and arms with one seed see the same frames in the same order.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rgbdet.base.threads import map_ahead
from rgbdet.config.options import Recipe
from rgbdet.data.batches import View, Viewer
from rgbdet.data.frame import Frame
from rgbdet.structures.batch import Batch


class Draw(NamedTuple):
    frame: Frame
    mirror: bool
    with_depth: bool


def draws(frames: list[Frame], recipe: Recipe, first_step: int = 0) -> Iterator[list[Draw]]:
    """What each step shows, from `first_step` to the last."""
    assert recipe.steps is not None
    per_epoch = math.ceil(len(frames) / recipe.batch_size)
    sides = np.random.default_rng(recipe.seed).integers(2, size=len(frames))
    for epoch in range(first_step // per_epoch, math.ceil(recipe.steps / per_epoch)):
        random = np.random.default_rng([recipe.seed, epoch + 1])
        order, chance = random.permutation(len(frames)), random.random(len(frames))
        for step, rows in enumerate(np.array_split(order, per_epoch), epoch * per_epoch):
            if first_step <= step < recipe.steps:
                yield [
                    Draw(
                        frames[row],
                        bool((sides[row] + epoch) % 2),
                        chance[row] >= recipe.depth_dropout,
                    )
                    for row in rows
                ]


def batches(viewer: Viewer, steps: Iterator[list[Draw]], ahead: int) -> Iterator[Batch]:
    def load(draw: Draw) -> View:
        sample = draw.frame.load(draw.with_depth and viewer.encoder is not None)
        return viewer.view(sample, draw.mirror, labelled=True)

    steps, again = itertools.tee(steps)
    views = map_ahead(load, itertools.chain.from_iterable(again), ahead)
    for step in steps:
        yield viewer.batch(list(itertools.islice(views, len(step))))
