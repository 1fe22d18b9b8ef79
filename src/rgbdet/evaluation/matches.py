"""Which detections hit, in a form that gives AP quickly for any weighting of the images."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

COCO_RECALLS = np.linspace(0, 1, 101)
VOC07_RECALLS = np.arange(11) / 10


@dataclass(frozen=True)
class ClassMatches:
    """One class's detections, best first, matched at T IoU thresholds.

    Rows count through the detections, or the true objects, of all images in their order.
    """

    images: np.ndarray  # (D,) each detection's image
    hit: np.ndarray  # (T, D) bool
    ignored: np.ndarray  # (T, D) bool: on a crowd or a difficult object, so neither hit nor miss
    objects: np.ndarray  # (G,) each true object's image
    rows: np.ndarray  # (D,)
    matched: np.ndarray  # (T, D) at a hit, the row of its object
    object_rows: np.ndarray  # (G,)

    def within(self, objects: np.ndarray, found: np.ndarray) -> ClassMatches:
        counts = np.where(self.hit, objects[self.matched], found[self.rows]) & ~self.ignored
        kept, wanted = counts.any(0), objects[self.object_rows]
        return ClassMatches(
            self.images[kept],
            (self.hit & counts)[:, kept],
            ~counts[:, kept],
            self.objects[wanted],
            self.rows[kept],
            self.matched[:, kept],
            self.object_rows[wanted],
        )

    def precisions(self, recalls: np.ndarray) -> np.ndarray:
        """The best precision at each recall or beyond, at the first IoU threshold."""
        hits = self.hit[0, ~self.ignored[0]].cumsum()
        envelope = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
        return np.append(envelope, 0)[np.searchsorted(hits / len(self.objects), recalls)]


@dataclass(frozen=True)
class Matches:
    """recalls: where the precision curve is read; None for the area under all of it."""

    classes: list[ClassMatches]
    recalls: np.ndarray | None

    def class_ap(self, weights: np.ndarray) -> np.ndarray:
        """(R, classes) in percent, counting image i `weights[r, i]` times. NaN without objects."""
        return 100 * np.stack([_ap(own, weights, self.recalls) for own in self.classes], 1)

    def ap(self, weights: np.ndarray) -> np.ndarray:
        """(R,) means over the classes that have objects."""
        return mean_over_classes(self.class_ap(weights))

    def within(self, objects: np.ndarray, found: np.ndarray) -> Matches:
        """Of the objects flagged by row. A false detection counts if it is flagged in `found`."""
        return Matches([own.within(objects, found) for own in self.classes], self.recalls)

    def precisions(self, recalls: np.ndarray) -> np.ndarray:
        """In percent, as a mean over the classes that have objects."""
        return 100 * np.mean([c.precisions(recalls) for c in self.classes if len(c.objects)], 0)


def mean_over_classes(table: np.ndarray) -> np.ndarray:
    """(R,) from `class_ap`. NaN where no class has an object."""
    counts = (~np.isnan(table)).sum(1)
    return np.nansum(table, 1) / np.where(counts, counts, np.nan)


def _ap(matches: ClassMatches, weights: np.ndarray, recalls: np.ndarray | None) -> np.ndarray:
    objects = weights[:, matches.objects].sum(1)
    total = np.zeros(len(weights))
    # Precision only matters at hits, so most detections are needed just once, for their rank.
    notable = np.flatnonzero((matches.hit | matches.ignored).any(0))
    if len(notable):
        own = weights[:, matches.images[: notable[-1] + 1]]
        rank, own = own.cumsum(1, dtype=np.int32)[:, notable], own[:, notable]
    for hit, ignored in zip(matches.hit[:, notable], matches.ignored[:, notable], strict=True):
        if not hit.any():
            continue
        hits = own[:, hit].cumsum(1)
        counted = (
            rank[:, hit] - (own * ignored).cumsum(1)[:, hit] if ignored.any() else rank[:, hit]
        )
        envelope = np.maximum.accumulate((hits / counted.clip(1))[:, ::-1], 1)[:, ::-1]
        reached = hits / objects.clip(1)[:, None]
        if recalls is not None:
            reached = np.searchsorted(recalls, reached, "right") / len(recalls)
        total += (envelope * np.diff(reached, prepend=0)).sum(1)
    return np.where(objects > 0, total / len(matches.hit), np.nan)
