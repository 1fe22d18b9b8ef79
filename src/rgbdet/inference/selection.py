"""Which of a frame's detections `predict` returns."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from rgbdet.base.errors import RgbdetError, suggest
from rgbdet.config.options import build
from rgbdet.config.predicting import PredictOptions
from rgbdet.inference.prediction import Prediction
from rgbdet.structures import Category, Detections
from rgbdet.structures.masks import Patch

SAME_MASK, SAME_BOX = 0.5, 0.7
"""The IoU above which two detections are one object."""


def box_iou(a: np.ndarray, b: np.ndarray, crowd: np.ndarray | None = None) -> np.ndarray:
    """(N, M), of (N, 4) and (M, 4) boxes. Against a `crowd` (M,), the share of `a` inside it."""
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = np.maximum(sides, 0).prod(2)
    own, other = ((boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (a, b))
    union = own[:, None] + other - shared
    union = union if crowd is None else np.where(crowd, own[:, None], union)
    return shared / np.maximum(union, 1e-9)


def _shared_pixels(a: Patch, b: Patch) -> int:
    (top, bottom), (left, right) = (
        (max(p.start, q.start), min(p.stop, q.stop))
        for p, q in zip(a.window, b.window, strict=True)
    )
    if top >= bottom or left >= right:
        return 0
    own, other = (
        p.pixels[top - p.top : bottom - p.top, left - p.left : right - p.left] for p in (a, b)
    )
    return int(np.count_nonzero(own & other))


def best_labels(found: Detections) -> np.ndarray:
    """(N,) bool: false for an object that is also found, more surely, under another label."""
    overlaps = box_iou(found.boxes, found.boxes) * (found.labels[:, None] != found.labels)
    patch = cache(found.masks.patch) if found.masks else None

    def same(a: int, b: int) -> bool:
        if patch is None:
            return overlaps[a, b] > SAME_BOX
        small, large = sorted(int(np.count_nonzero(patch(row).pixels)) for row in (a, b))
        shared = _shared_pixels(patch(a), patch(b))
        # Two crossed pens have one box, but share few pixels.
        return shared > SAME_MASK * (small + large - shared) or (
            overlaps[a, b] > SAME_BOX and shared >= SAME_MASK * small
        )

    kept, near = np.zeros(len(found), bool), overlaps > 0.2
    for row in np.argsort(-found.scores, kind="stable").tolist():
        kept[row] = not any(same(row, other) for other in (near[row] & kept).nonzero()[0].tolist())
    return kept


@dataclass(frozen=True)
class Filter:
    """labels: those to keep, or None for all. distances: the least and greatest, in metres."""

    labels: tuple[int, ...] | None = None
    distances: tuple[float, float] | None = None

    @classmethod
    def of(
        cls,
        known: tuple[Category, ...],
        classes: str | Iterable[str] | None = None,
        min_distance: float | None = None,
        max_distance: float | None = None,
    ) -> Filter:
        labels, names = None, [category.name for category in known]
        if isinstance(classes, str):
            classes = [classes] if classes in names else [n.strip() for n in classes.split(",")]
        if classes is not None:
            wanted = list(map(str, classes))
            for name in wanted:
                if name not in names:
                    cause = f"the model has no class {name!r}"
                    raise RgbdetError("--classes", cause, suggest(name, names))
            labels = tuple(label for label, name in enumerate(names) if name in wanted)
        if min_distance is None and max_distance is None:
            return cls(labels)
        limits = {"min_distance": min_distance, "max_distance": max_distance}
        given = build(PredictOptions, {k: v and float(v) for k, v in limits.items()})
        near, far = given.min_distance or 0.0, given.max_distance or math.inf
        if near > far:
            cause = f"{near:g} m is beyond --max-distance, {far:g} m"
            raise RgbdetError("--min-distance", cause, "Swap them.")
        return cls(labels, (near, far))

    def apply(self, found: Prediction) -> Prediction:
        """An object of unknown distance is in no range."""
        kept = np.ones(len(found), bool)
        if self.labels is not None:
            kept &= np.isin(found.labels, self.labels)
        if self.distances is not None:
            if found.depth is None or found.depth.kind != "metres":
                raise RgbdetError(
                    found.source.name if found.source else "image",
                    "it has no depth in metres, so no distance is known",
                    "Give depth, or leave out --min-distance and --max-distance.",
                )
            assert found.distances is not None
            kept &= (found.distances >= self.distances[0]) & (found.distances <= self.distances[1])
        return found if kept.all() else found[kept]
