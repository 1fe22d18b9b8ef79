"""A dataset that has passed the quick checks and is split for training."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DataOptions, Selection
from rgbdet.config.presets import Shape
from rgbdet.data.checks.frame_stats import FrameStats, signatures_of
from rgbdet.data.checks.inspection import QUICK_ALIGNMENT, DepthSummary, inspect, summarise_depth
from rgbdet.data.dataset import Dataset
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.old_splits import old_recordings
from rgbdet.data.splitting.signature import Signature
from rgbdet.data.splitting.splits import (
    Grouping,
    recordings,
    scored_split,
    seeded_split,
    training_splits,
)
from rgbdet.data.splitting.subset import stratified_subset
from rgbdet.progress import note
from rgbdet.storage.cache import fingerprint
from rgbdet.structures import Category


@dataclass(frozen=True, eq=False)
class TrainingData:
    """`scored` is never trained on, and nothing is chosen by it. `seeded`: the split is ours.

    left_out: that split's training frames that `--subset` dropped.
    grouping: what counts as one recording, in that split and in the one for calibration.
    originals: where frames were given other depth, the frame that each one replaces.
    lender: for a control, whose frames have each other's depth, the data that it was made from.
    trained_before: the frames that the starting weights were trained on.
    """

    root: Path
    format: str
    notes: list[str]
    options: DataOptions
    classes: tuple[Category, ...]
    train: list[Frame]
    scored: list[Frame]
    scored_name: str
    seeded: bool
    stats: dict[Frame, FrameStats]
    left_out: list[Frame] = field(default_factory=list)
    grouping: Grouping = recordings
    originals: dict[Frame, Frame] = field(default_factory=dict)
    lender: TrainingData | None = None
    trained_before: tuple[Signature, ...] = ()

    @cached_property
    def depth(self) -> DepthSummary | None:
        """Of the training frames."""
        return summarise_depth([self.stats[frame] for frame in self.train])

    @cached_property
    def variety(self) -> float:
        """One less the mean correlation of two training images: 0 if all show one view."""
        rows = np.stack([self.stats[frame].thumbnail.mean(2).ravel() for frame in self.train])
        rows -= rows.mean(1, keepdims=True)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-6)
        return float(1 - np.square(rows.mean(0)).sum())

    @cached_property
    def trained_signatures(self) -> tuple[Signature, ...]:
        """Of all the frames that a model will have learned from."""
        own = signatures_of(self.train, self.stats)
        digests = {signature.digest for signature in own}
        return own + tuple(s for s in self.trained_before if s.digest not in digests)

    def with_depth(self, frames: list[Frame]) -> list[Frame]:
        return [frame for frame in frames if self.stats[frame].depth]

    @cached_property
    def digest(self) -> str:
        """Changes with any pixel, depth value, label or the split, but not if the data moves."""

        def of(frame: Frame) -> str:
            stats, truth = self.stats[frame], frame.truth
            assert truth is not None
            masks = truth.masks and truth.masks.segments
            depth = stats.depth and stats.depth.digest
            return fingerprint(
                frame.id, stats.digest, depth, truth.boxes, truth.labels, truth.ignored, masks
            )

        return fingerprint(self.classes, *map(of, self.train), "scored", *map(of, self.scored))


def has_masks(frames: list[Frame]) -> bool:
    """Whether most objects have a mask."""
    objects = [frame.truth for frame in frames if frame.truth]
    masked = sum(truth.masks.present.sum() for truth in objects if truth.masks)
    return bool(masked > sum(map(len, objects)) / 2)


def shape_of(frames: list[Frame]) -> Shape:
    objects = [(f.truth[~f.truth.ignored], min(f.size)) for f in frames if f.truth and f.size]
    sides = np.concatenate(
        [np.sqrt(own.xywh[:, 2:].prod(1)) / short for own, short in objects] or [[]]
    )
    return Shape(
        len(frames),
        int(np.median([min(frame.size) for frame in frames if frame.size])),
        max(float(np.quantile(sides, 0.2)), 1e-4) if len(sides) else 1.0,
        int(np.quantile([len(own) for own, _ in objects] or [0], 0.99)),
    )


def planned_frames(dataset: Dataset, options: DataOptions, selection: Selection) -> list[Frame]:
    """The frames that may train, before any seeded split or subset."""
    dataset.require_labels()
    if (scored := scored_split(dataset, options.split)) is None:
        return dataset.frames
    names = training_splits(dataset, selection.train_split, scored)
    return [frame for name in names for frame in dataset.splits[name]]


def prepare(
    dataset: Dataset,
    options: DataOptions,
    selection: Selection,
    was_begun: Callable[[TrainingData], bool] | None = None,
    resplit: Callable[[TrainingData], TrainingData] | None = None,
) -> TrainingData:
    """Read every frame that will be used, and stop at an error before any time is spent.

    was_begun: given the data under the seeded split of 0.3.0, whether earlier work depends on it.
    resplit: may replace the split, after everything else.
    """
    train = planned_frames(dataset, options, selection)
    name, classes = scored_split(dataset, options.split), len(dataset.classes)
    splits = {"all": train}
    if name is not None:
        splits = {
            "train": stratified_subset(train, selection.subset, classes),
            name: stratified_subset(dataset.splits[name], options.score_subset, classes),
        }
    stats = inspect(splits, dataset.problems, dataset.notes, QUICK_ALIGNMENT)
    dataset.problems.raise_or_warn()
    data = TrainingData(
        dataset.root,
        dataset.format,
        dataset.notes,
        options,
        dataset.classes,
        splits.get("train", train),
        splits[name] if name else [],
        name or "val",
        name is None,
        stats,
    )
    if data.seeded:
        old = _seeded(data, selection, old_recordings)
        data = _seeded(data, selection, recordings)
        if was_begun and (old.train, old.scored) != (data.train, data.scored) and was_begun(old):
            data = old
            data.notes.append("the split of rgbdet 0.3.0 is kept, since earlier work used it")
        data.notes.append("the data has no split to score, so a seeded one is held out as val")
    if resplit:
        data = resplit(data)
        data = _subsets(data, selection, data.train, data.scored) if data.seeded else data
    _describe(data)
    return data


def _seeded(data: TrainingData, selection: Selection, grouping: Grouping) -> TrainingData:
    data = replace(data, notes=list(data.notes), grouping=grouping)
    sides = seeded_split(data.train, data.stats, data.notes, grouping=grouping)
    return _subsets(data, selection, *sides)


def _subsets(
    data: TrainingData, selection: Selection, side: list[Frame], scored: list[Frame]
) -> TrainingData:
    train = stratified_subset(side, selection.subset, len(data.classes))
    scored = stratified_subset(scored, data.options.score_subset, len(data.classes))
    kept = set(train)
    return replace(data, train=train, scored=scored, left_out=[f for f in side if f not in kept])


def _describe(data: TrainingData) -> None:
    note(f"data: {data.root} ({data.format}), {len(data.classes)} classes")
    for split, frames in (("train", data.train), (data.scored_name, data.scored)):
        objects = sum(int((~frame.truth.ignored).sum()) for frame in frames if frame.truth)
        if not objects:
            cure = "Label more frames, or give the data train and val splits of its own."
            raise RgbdetError(data.root, f"its {split} split has no objects", cure)
        with_depth = len(data.with_depth(frames))
        note(f"  {split}: {len(frames)} frames, {objects} objects, {with_depth} with depth")
    if data.depth:
        note(f"  depth: {data.depth}")
    for line in data.notes:
        note(f"  note: {line}")
