"""The sampler and data loader. A step's samples follow from the seed and the step alone.

So a run resumes exactly, and arms with one seed see the same images in the same order.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from rgbdet.config.options import Schedule
from rgbdet.parallel import distributed
from rgbdet.parallel.threads import prefetch_map


class SampleKey(NamedTuple):
    """One draw of the sample at `row`. `seed` decides all else that is random about it."""

    row: int
    mirror: bool
    seed: int


class TrainingSet(Protocol):
    """A run's samples, such as labelled frames or stereo pairs."""

    def __len__(self) -> int: ...
    def load(self, key: SampleKey) -> Any: ...
    def image(self, key: SampleKey) -> np.ndarray:
        """The sample's image as the network gets it, for the feature cache."""

    def batch(
        self, loaded: Sequence[Any], own: Sequence[SampleKey], step: Sequence[SampleKey]
    ) -> Any:
        """Collate the loaded samples of `own`, which are some or all of their `step`."""


def batch_sampler(count: int, schedule: Schedule, first_step: int = 0) -> Iterator[list[SampleKey]]:
    """The keys of each step over `count` samples, from `first_step` to the last."""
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
