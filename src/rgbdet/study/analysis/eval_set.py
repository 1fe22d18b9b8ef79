"""The scored frames, and the ways in which their objects are sliced."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rgbdet.base.errors import RgbdetError, suggest
from rgbdet.data.checks.frame_stats import FrameStats
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.folds import recordings_in_any_order
from rgbdet.evaluation.scores import in_id_order, truth_of
from rgbdet.parallel.threads import prefetch_map
from rgbdet.progress import track
from rgbdet.structures import Category, Detections
from rgbdet.study.analysis.bootstrap import Bootstrap
from rgbdet.study.record import Heatmap, Source

THUMBNAIL, HEAT_BINS = 48, 6
MIDDLE = np.array([0.3, 0.5, 0.7])
INDOOR_SIX = "bottle", "chair", "diningtable", "pottedplant", "sofa", "tvmonitor"
THIRDS = {
    "size": ("small", "medium", "large"),
    "distance": ("near", "middle", "far"),
    "brightness": ("dark", "middle", "bright"),
}


class SliceMask(NamedTuple):
    """Which true objects and which detections belong to a slice, by row."""

    by: str
    name: str
    objects: np.ndarray
    found: np.ndarray


def class_groups(
    classes: Sequence[Category], named: Mapping[str, list[str]], given: Sequence[str] | None
) -> dict[str, list[int]]:
    """Positions in `classes`. named: a study file's, left out where the data lacks a class."""
    names = [category.name for category in classes]
    groups = {"VOC's indoor six": list(INDOOR_SIX), **named}
    groups = {title: own for title, own in groups.items() if set(own) <= set(names)}
    for text in given or ():
        title, _, members = text.partition("=")
        groups[title] = [name.strip() for name in members.split(",")]
        if unknown := [name for name in groups[title] if name not in names]:
            cure = f"Write NAME=CLASS,CLASS. {suggest(unknown[0], names)}"
            raise RgbdetError("--groups", f"the data has no class {unknown[0]!r}", cure)
    return {title: sorted(set(map(names.index, own))) for title, own in groups.items()}


class EvalSet:
    """The scored frames.

    stats: None where the image files are absent. sources: the frames with each kind of depth.
    folds: the frames that each fold scores, if they are cross-validated.
    """

    def __init__(
        self,
        frames: list[Frame],
        stats: dict[Frame, FrameStats] | None,
        sources: Mapping[Source, list[Frame]],
        groups: dict[str, list[int]],
        folds: Sequence[list[Frame]] = (),
    ) -> None:
        self.frames, self.stats, self.groups = in_id_order(frames), stats, groups
        self.sources = {str(name): in_id_order(own) for name, own in sources.items()}
        self.truth, self.sizes = truth_of(self.frames)
        self.classes = self.truth[0].classes
        self.counted = ~np.concatenate([objects.ignored for objects in self.truth])
        self.labels = np.concatenate([objects.labels for objects in self.truth])
        self.bootstrap = Bootstrap(
            recordings_in_any_order(self.frames, stats) if stats else np.arange(len(frames))
        )
        self.folds = [np.array([f in own for f in self.frames]) for own in map(set, folds)]

    @property
    def objects(self) -> dict[str, int]:
        counts = Counter(self.labels[self.counted].tolist())
        return {category.name: counts[n] for n, category in enumerate(self.classes)}

    @cached_property
    def _depths(self) -> dict[str, tuple[np.ndarray, str]]:
        """For each source, (frames, THUMBNAIL, THUMBNAIL) with NaN at holes, and its unit."""

        def small(pair: tuple[Frame, FrameStats]) -> tuple[np.ndarray, str | None]:
            if (depth := pair[1].depth_of(pair[0])) is None:
                return np.zeros((THUMBNAIL, THUMBNAIL), np.float32), None
            unit = "m" if depth.kind == "metres" else "(relative)"
            return depth.at((THUMBNAIL, THUMBNAIL)).values, unit

        stats = [self.stats[frame] for frame in self.frames] if self.stats else []
        depths = {}
        for name, frames in self.sources.items():
            read = prefetch_map(small, zip(frames, stats, strict=True))
            maps, units = zip(*track(read, "reading depth", len(frames)), strict=True)
            if unit := next(filter(None, units), None):
                depths[name] = np.where((stack := np.stack(maps)) > 0, stack, np.nan), unit
        return depths

    def _measures(self, objects: Sequence[Detections]) -> dict[str, np.ndarray]:
        """By row: a box's side, its frame's brightness, and its depth by each source."""
        boxes = np.concatenate([own.boxes for own in objects])
        images = np.arange(len(objects)).repeat(list(map(len, objects)))
        measures = {"size": np.sqrt((boxes[:, 2:] - boxes[:, :2]).clip(0).prod(1))}
        if self.stats is not None:
            means = [self.stats[frame].thumbnail.mean() / 2.55 for frame in self.frames]
            measures["brightness"] = np.array(means)[images]
        shares = boxes / np.tile(np.array(self.sizes)[images, ::-1], 2)
        at = shares[:, :2, None] + (shares[:, 2:] - shares[:, :2])[..., None] * MIDDLE
        x, y = (at * THUMBNAIL).astype(int).clip(0, THUMBNAIL - 1).swapaxes(0, 1)
        for name, (maps, _) in self._depths.items():
            # The median of the known ones among nine points. NaN sorts last.
            points = np.sort(maps[images[:, None, None], y[:, :, None], x[:, None]].reshape(-1, 9))
            measures[name] = points[np.arange(len(points)), (~np.isnan(points)).sum(1) // 2]
        return measures

    @cached_property
    def _true_measures(self) -> dict[str, np.ndarray]:
        return self._measures(self.truth)

    def slices(self, found: Sequence[Detections]) -> Iterator[SliceMask]:
        """Thirds of the true objects, by size, distance and brightness."""
        measures = self._measures(found)
        ways = [("size", "size", " px"), ("brightness", "brightness", "%")]
        ways[1:1] = [("distance", name, f" {unit}") for name, (_, unit) in self._depths.items()][:1]
        for by, key, unit in (way for way in ways if way[1] in measures):
            true = np.where(self.counted, self._true_measures[key], np.nan)
            if np.isnan(true).all():
                continue
            low, high = np.nanquantile(true, (1 / 3, 2 / 3))
            spans = f"under {low:.3g}", f"{low:.3g} to {high:.3g}", f"from {high:.3g}"
            ends = -np.inf, low, high, np.inf
            for word, span, start, end in zip(THIRDS[by], spans, ends, ends[1:], strict=False):
                flags = [(values >= start) & (values < end) for values in (true, measures[key])]
                if flags[0].any():
                    yield SliceMask(by, f"{word}: {span}{unit}", *flags)

    def heatmaps(self) -> Iterator[Heatmap]:
        """Sources in metres share their bins, so that they can be compared."""
        measures, scales = self._true_measures, dict[str, np.ndarray]()

        def edges(values: np.ndarray) -> np.ndarray:
            low, high = np.quantile(values, (0.02, 0.98))
            return np.geomspace(low, max(high, 1.01 * low), HEAT_BINS + 1)

        sides = edges(measures["size"][self.counted])
        columns = np.digitize(measures["size"], sides[1:-1])
        for name, (_, unit) in self._depths.items():
            if not (known := self.counted & ~np.isnan(measures[name])).any():
                continue
            depths = scales.setdefault("m" if unit == "m" else name, edges(measures[name][known]))
            rows = np.digitize(measures[name], depths[1:-1])
            counts = np.zeros((len(self.classes), HEAT_BINS, HEAT_BINS), int)
            np.add.at(counts, (self.labels[known], rows[known], columns[known]), 1)
            tables = {
                c.name: own.tolist()
                for c, own in zip(self.classes, counts, strict=True)
                if own.any()
            }
            ends = ((float(own[0]), float(own[-1])) for own in (depths, sides))
            yield Heatmap(name, unit, next(ends), next(ends), tables)
