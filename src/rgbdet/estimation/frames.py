"""Giving frames estimated depth. Each image is estimated once, ever, by each estimator."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rgbdet.data.checks.frame_stats import image_digest
from rgbdet.data.frames.frame import Frame
from rgbdet.estimation.estimator import Estimator
from rgbdet.models.devices import FRAMES_AT_ONCE
from rgbdet.parallel.allocator import keeping_freed_memory
from rgbdet.parallel.ray_cluster import map_on_cluster
from rgbdet.parallel.threads import chunks, prefetch_map
from rgbdet.progress import track
from rgbdet.storage.cache import ArrayCache, fingerprint
from rgbdet.structures import DepthMap

FRAMES_PER_TASK = 32
_estimator_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class Estimate:
    """A frame's depth source. digest: of the frame's pixels."""

    frame: Frame
    digest: str
    estimator: Estimator

    @property
    def path(self) -> Path:
        return self.frame.image.path

    @property
    def key(self) -> str:
        return fingerprint(self.estimator.identity, self.digest)

    def read(self) -> DepthMap:
        def recompute() -> np.ndarray:
            with _estimator_lock:
                return self.estimator.estimate([self.frame.load_image()[0]])[0]

        return self.estimator.as_map(ArrayCache.named("estimates").fetch(self.key, recompute))

    def attached(self) -> Frame:
        return replace(self.frame, depth=self)


def estimates(
    frames: Sequence[Frame], estimator: Estimator, cluster: str | None = None
) -> Iterator[tuple[Estimate, DepthMap]]:
    """In the frames' order. What the cache lacks is estimated in batches, and stored at once.

    cluster: the address of a Ray cluster to estimate on.
    """
    if cluster is None:
        yield from track(_estimates(frames, estimator), "estimating depth", len(frames))
        return
    cache = ArrayCache.named("estimates")
    parts = map_on_cluster(_estimate_on_worker, estimator, chunks(frames, FRAMES_PER_TASK), cluster)
    found = track(itertools.chain.from_iterable(parts), "estimating depth", len(frames))
    for (digest, values), frame in zip(found, frames, strict=True):
        source = Estimate(frame, digest, estimator)
        yield source, estimator.as_map(cache.fetch(source.key, values.copy))


def _estimate_on_worker(estimator: Estimator, frames: list[Frame]) -> list[tuple[str, np.ndarray]]:
    return [(source.digest, depth.values) for source, depth in _estimates(frames, estimator)]


def _estimates(
    frames: Sequence[Frame], estimator: Estimator
) -> Iterator[tuple[Estimate, DepthMap]]:
    cache, batch_size = ArrayCache.named("estimates"), FRAMES_AT_ONCE[estimator.device.type]
    estimator.identity  # noqa: B018  Computed here, and not by several threads at once.

    def look_up(frame: Frame) -> tuple[Estimate, np.ndarray, np.ndarray | None]:
        image = frame.load_image()[0]
        source = Estimate(frame, image_digest(image), estimator)
        return source, image, cache.get(source.key)

    found = prefetch_map(look_up, frames)
    with keeping_freed_memory():
        for _, alike in itertools.groupby(found, lambda entry: entry[1].shape):
            for chunk in chunks(alike, batch_size):
                missing = [image for _, image, values in chunk if values is None]
                fresh = iter(estimator.estimate(missing) if missing else ())
                for source, _, values in chunk:
                    if values is None:
                        cache.put(source.key, values := next(fresh))
                    yield source, estimator.as_map(values)
