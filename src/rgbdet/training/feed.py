"""What each step of a run shows. It follows from the seed and the step alone.

So a run resumes exactly, and arms with one seed see the same frames in the same order.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from rgbdet.base import team
from rgbdet.base.threads import map_ahead
from rgbdet.config.options import Recipe, Schedule
from rgbdet.data import augment
from rgbdet.data.batches import View, Viewer
from rgbdet.data.facts import Facts
from rgbdet.data.frame import Frame
from rgbdet.data.shrunk import small_depth, small_picture
from rgbdet.depth.faults import FAULTS, spoiled
from rgbdet.structures import Sample
from rgbdet.structures.batch import Batch


class Draw(NamedTuple):
    """One showing of the item at `row`. `seed` decides all else that is random about it."""

    row: int
    mirror: bool
    seed: int


class Feed(Protocol):
    """The items of a run, such as labelled frames or stereo pairs."""

    def __len__(self) -> int: ...
    def load(self, draw: Draw) -> Any: ...
    def picture(self, draw: Draw) -> np.ndarray:
        """The item's picture as the network gets it, where mirroring is all that varies."""

    def batch(self, loaded: Sequence[Any], own: Sequence[Draw], step: Sequence[Draw]) -> Any:
        """The loaded items of the draws `own`, which are some or all of their `step`."""


def draws(count: int, schedule: Schedule, first_step: int = 0) -> Iterator[list[Draw]]:
    """What each step shows of `count` items, from `first_step` to the last."""
    assert schedule.steps is not None
    per_epoch = math.ceil(count / schedule.batch_size)
    sides = np.random.default_rng(schedule.seed).integers(2, size=count)
    for epoch in range(first_step // per_epoch, math.ceil(schedule.steps / per_epoch)):
        random = np.random.default_rng([schedule.seed, epoch + 1])
        order, seeds = random.permutation(count), random.integers(2**62, size=count)
        for step, rows in enumerate(np.array_split(order, per_epoch), epoch * per_epoch):
            if first_step <= step < schedule.steps:
                yield [Draw(int(n), bool((sides[n] + epoch) % 2), int(seeds[n])) for n in rows]


def loaded_steps(
    feed: Feed, steps: Iterator[list[Draw]], ahead: int
) -> Iterator[tuple[list[Draw], list[Any]]]:
    """Each step, with this process's share of it loaded."""
    steps, again = itertools.tee(steps)
    items = map_ahead(feed.load, itertools.chain.from_iterable(map(team.own, again)), ahead)
    for step in steps:
        yield step, list(itertools.islice(items, len(team.own(step))))


@dataclass(frozen=True)
class LabelledFrames:
    """A detector's feed."""

    frames: list[Frame]
    facts: Mapping[Frame, Facts]
    viewer: Viewer
    recipe: Recipe

    def __len__(self) -> int:
        return len(self.frames)

    def _sample(self, draw: Draw, with_depth: bool) -> Sample:
        frame, encoder = self.frames[draw.row], self.viewer.encoder
        facts, zoom = self.facts[frame], 1 if self.recipe.augment == "mirror" else augment.ZOOMS[1]
        image = small_picture(frame, facts, self.viewer.zoomed(zoom).input_size(facts.size))
        depth = small_depth(frame, facts, encoder.short_side) if encoder and with_depth else None
        return Sample(image, depth, frame.truth, frame.name, shrunk_from=facts.size)

    def picture(self, draw: Draw) -> np.ndarray:
        return self.viewer.view(self._sample(draw, False), draw.mirror).image

    def load(self, draw: Draw) -> View:
        # Depth has a generator of its own, so that an RGB twin sees the very same pictures.
        random, for_depth = np.random.default_rng(draw.seed).spawn(2)
        viewer, recipe = self.viewer, self.recipe
        sample = self._sample(draw, for_depth.random() >= recipe.depth_dropout)
        if sample.depth and for_depth.random() < recipe.depth_faults:
            fault = list(FAULTS.values())[for_depth.integers(len(FAULTS))]
            depth = spoiled(
                sample.depth, fault, for_depth, sample.size, for_depth.uniform(0.3, 1.2)
            )
            sample, viewer = replace(sample, depth=depth), replace(viewer, cache=None)
        if recipe.augment == "mirror":
            return viewer.view(sample, draw.mirror, labelled=True)
        view = viewer.view(sample, draw.mirror, labelled=True, zoom=augment.draw_zoom(random))
        view = augment.cropped(view, viewer.input_size(sample.size), random)
        return view._replace(image=augment.recoloured(view.image, random))

    def batch(self, loaded: Sequence[View], own: Sequence[Draw], step: Sequence[Draw]) -> Batch:
        sizes = [self.viewer.input_size(s) for d in step if (s := self.frames[d.row].size)]
        return replace(self.viewer.batch(loaded, sizes), seeds=[draw.seed for draw in own])
