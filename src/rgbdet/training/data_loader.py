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

from rgbdet.config.options import Recipe, Schedule
from rgbdet.data.checks.frame_stats import FrameStats
from rgbdet.data.frames.frame import Frame
from rgbdet.data.loading import augment
from rgbdet.data.loading.downscaled import downscaled_depth, downscaled_image
from rgbdet.data.loading.preprocess import ModelInput, Preprocessor
from rgbdet.depth.faults import FAULTS, with_fault
from rgbdet.parallel import distributed
from rgbdet.parallel.threads import prefetch_map
from rgbdet.structures import Sample
from rgbdet.structures.batch import Batch


class SampleKey(NamedTuple):
    """One showing of the item at `row`. `seed` decides all else that is random about it."""

    row: int
    mirror: bool
    seed: int


class TrainingSet(Protocol):
    """The items of a run, such as labelled frames or stereo pairs."""

    def __len__(self) -> int: ...
    def load(self, key: SampleKey) -> Any: ...
    def picture(self, key: SampleKey) -> np.ndarray:
        """The item's picture as the network gets it, where mirroring is all that varies."""

    def batch(
        self, loaded: Sequence[Any], own: Sequence[SampleKey], step: Sequence[SampleKey]
    ) -> Any:
        """The loaded items of the draws `own`, which are some or all of their `step`."""


def batch_sampler(count: int, schedule: Schedule, first_step: int = 0) -> Iterator[list[SampleKey]]:
    """What each step shows of `count` items, from `first_step` to the last."""
    assert schedule.steps is not None
    per_epoch = math.ceil(count / schedule.batch_size)
    sides = np.random.default_rng(schedule.seed).integers(2, size=count)
    for epoch in range(first_step // per_epoch, math.ceil(schedule.steps / per_epoch)):
        random = np.random.default_rng([schedule.seed, epoch + 1])
        order, seeds = random.permutation(count), random.integers(2**62, size=count)
        for step, rows in enumerate(np.array_split(order, per_epoch), epoch * per_epoch):
            if first_step <= step < schedule.steps:
                yield [SampleKey(int(n), bool((sides[n] + epoch) % 2), int(seeds[n])) for n in rows]


def data_loader(
    training_set: TrainingSet, steps: Iterator[list[SampleKey]], ahead: int
) -> Iterator[tuple[list[SampleKey], list[Any]]]:
    """Each step, with this process's share of it loaded."""
    steps, again = itertools.tee(steps)
    items = prefetch_map(
        training_set.load, itertools.chain.from_iterable(map(distributed.shard, again)), ahead
    )
    for step in steps:
        yield step, list(itertools.islice(items, len(distributed.shard(step))))


@dataclass(frozen=True)
class DetectionSet:
    """A detector's feed."""

    frames: list[Frame]
    stats: Mapping[Frame, FrameStats]
    preprocessor: Preprocessor
    recipe: Recipe

    def __len__(self) -> int:
        return len(self.frames)

    def _sample(self, key: SampleKey, with_depth: bool) -> Sample:
        frame, encoder = self.frames[key.row], self.preprocessor.encoder
        stats, zoom = self.stats[frame], 1 if self.recipe.augment == "mirror" else augment.ZOOMS[1]
        image = downscaled_image(
            frame, stats, self.preprocessor.zoomed(zoom).input_size(stats.size)
        )
        depth = (
            downscaled_depth(frame, stats, encoder.short_side) if encoder and with_depth else None
        )
        return Sample(image, depth, frame.truth, frame.name, original_size=stats.size)

    def picture(self, key: SampleKey) -> np.ndarray:
        return self.preprocessor.view(self._sample(key, False), key.mirror).image

    def load(self, key: SampleKey) -> ModelInput:
        # Depth has a generator of its own, so that an RGB twin sees the very same pictures.
        random, for_depth = np.random.default_rng(key.seed).spawn(2)
        preprocessor, recipe = self.preprocessor, self.recipe
        sample = self._sample(key, for_depth.random() >= recipe.depth_dropout)
        if sample.depth and for_depth.random() < recipe.depth_faults:
            fault = list(FAULTS.values())[for_depth.integers(len(FAULTS))]
            depth = with_fault(
                sample.depth, fault, for_depth, sample.size, for_depth.uniform(0.3, 1.2)
            )
            sample, preprocessor = replace(sample, depth=depth), replace(preprocessor, cache=None)
        if recipe.augment == "mirror":
            return preprocessor.view(sample, key.mirror, labelled=True)
        view = preprocessor.view(sample, key.mirror, labelled=True, zoom=augment.draw_zoom(random))
        view = augment.cropped(view, preprocessor.input_size(sample.size), random)
        return view._replace(image=augment.recoloured(view.image, random))

    def batch(
        self, loaded: Sequence[ModelInput], own: Sequence[SampleKey], step: Sequence[SampleKey]
    ) -> Batch:
        sizes = [self.preprocessor.input_size(s) for d in step if (s := self.frames[d.row].size)]
        return replace(self.preprocessor.batch(loaded, sizes), seeds=[key.seed for key in own])
