"""Scoring a model or a results file on a dataset."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.base.garbage import without_garbage_collection
from rgbdet.config.options import DataOptions
from rgbdet.data.checks.frame_stats import FrameStats, signatures_of
from rgbdet.data.checks.inspection import QUICK_ALIGNMENT, inspect, summarise_depth
from rgbdet.data.dataset import UNSPLIT, Dataset
from rgbdet.data.frames.frame import Frame
from rgbdet.data.labels.named_classes import spellings
from rgbdet.data.splitting.duplicates import copy_sources
from rgbdet.data.splitting.splits import SPLIT_FILE, RecordedSplit, refuse_seen, scored_split
from rgbdet.data.splitting.subset import stratified_subset
from rgbdet.evaluation.leakage import (
    leaked_across_splits,
    leaked_frames,
    read_signatures,
    split_by_provenance,
    with_thumbnails,
)
from rgbdet.evaluation.results import Result, from_results, read_results, to_results
from rgbdet.evaluation.scores import has_objects, in_id_order, score
from rgbdet.inference.predictor import Predictor
from rgbdet.parallel import distributed
from rgbdet.parallel.threads import prefetch_map
from rgbdet.progress import note, track
from rgbdet.storage.files import read_json
from rgbdet.structures import Category


class Evaluation(NamedTuple):
    scores: dict[str, Any]
    results: list[Result]
    frames: list[Frame]
    stats: dict[Frame, FrameStats] | None = None
    split: RecordedSplit | None = None


def match_classes(own: list[str], names: list[str]) -> dict[str, str]:
    """Which of `names` each of a model's classes is: the same name, else another spelling."""
    return spellings(own, names) | {name: name for name in own if name in names}


def detect_all(
    model: Predictor,
    frames: list[Frame],
    classes: tuple[Category, ...],
    masks: bool = True,
    label: str = "scoring",
) -> list[Result]:
    """The model's results under the ids of `classes`, which are matched to its own by name.

    In distributed training, each process detects in its shard, and all get every result.
    """
    own, names = [category.name for category in model.classes], [c.name for c in classes]
    if not (matched := match_classes(own, names)):
        cause = (
            f"none of its classes ({', '.join(own[:5])}) is in the data ({', '.join(names[:5])})"
        )
        raise RgbdetError(model.folder, cause, "Evaluate on data with the same class names.")
    if unknown := [name for name in names if name not in matched.values()]:
        note(f"note: the model does not know {len(unknown)} of the classes, such as {unknown[0]}")
    positions = np.array([names.index(matched[name]) if name in matched else -1 for name in own])

    mine = distributed.shard(frames)
    samples = prefetch_map(lambda frame: frame.load(model.uses_depth), mine)
    results: list[Result] = []
    with model.caching():
        for sample, frame in zip(track(samples, label, len(mine)), mine, strict=True):
            objects = model.detect(sample, masks=masks)
            objects = replace(objects, labels=positions[objects.labels], classes=classes)
            results += to_results(frame, objects[objects.labels >= 0])
    return [result for share in distributed.gather(results, list[Result]) for result in share]


@without_garbage_collection()
def score_results(
    results: list[Result],
    frames: list[Frame],
    where: str | Path,
    voc_iou: float = 0.5,
    leaked: Collection[Frame] = (),
) -> dict[str, Any]:
    """leaked: the frames with a near duplicate in training. The rest are also scored alone."""
    frames, leaked = in_id_order(frames), set(leaked)
    assert frames[0].truth is not None
    found = from_results(results, frames, frames[0].truth.classes, where)
    scores = score(frames, found, voc_iou)
    if leaked:
        kept = [frame not in leaked for frame in frames]
        rest = list(compress(frames, kept))
        rest_found = list(compress(found, kept))
        scores["near_duplicates"] = {
            "images": len(leaked),
            "names": [frame.name for frame in frames if frame in leaked],
            "scores": score(rest, rest_found, voc_iou) if has_objects(rest) else None,
        }
    return scores


def evaluate_model(
    model: Predictor, dataset: Dataset, options: DataOptions, voc_iou: float
) -> Evaluation:
    dataset.require_labels()
    name = scored_split(dataset, options.split)
    frames = dataset.frames if name is None else dataset.splits[name]
    if name is not None:
        frames = stratified_subset(frames, options.score_subset, len(dataset.classes))
    stats = inspect({"scored": frames}, dataset.problems, dataset.notes, QUICK_ALIGNMENT)
    dataset.problems.raise_or_warn()
    known, available = model.provenance, signatures_of(frames, stats)
    if name is None:
        # Data without a split of its own: `val` is whatever is new to this model.
        name = options.split or "val"
        if name != UNSPLIT:
            trained, unseen = split_by_provenance(frames, stats, known)
            frames = (trained or frames) if name == "train" else unseen
        if not frames:
            cure = "Give other frames, or pass --split all to score these anyway."
            raise RgbdetError(dataset.root, "the model was trained on all of its frames", cure)
        frames = stratified_subset(frames, options.score_subset, len(dataset.classes))
    elif name != "train" and not all(signature.thumbnail for signature in known.train):
        available += tuple(read_signatures(tuple(dataset.splits.get("train", ()))).values())
    leaked = []
    if name != "train":
        if seen := int((copy_sources(signatures_of(frames, stats), known.train) >= 0).sum()):
            note(f"warning: the model was trained on {seen} of these {len(frames)} frames")
        leaked = leaked_frames(frames, stats, with_thumbnails(known.train, available))
    own = _with_own_depth(model, frames, stats, options.depth == "none")
    results = detect_all(model, own, dataset.classes)
    scores = {"split": name} | score_results(results, frames, model.folder, voc_iou, leaked)
    own_stats = {new: stats[frame] for new, frame in zip(own, frames, strict=True)}
    return Evaluation(scores, results, own, own_stats, RecordedSplit.of([], frames, stats))


def _with_own_depth(
    model: Predictor, frames: list[Frame], stats: dict[Frame, FrameStats], withheld: bool
) -> list[Frame]:
    """The frames with estimated depth, for a model that estimates it."""
    if model.estimator and (withheld or not model.uses_depth):
        return frames
    digests = {frame.name: stats[frame].digest for frame in frames}
    refuse_seen(f"the estimator of {model.folder}", model.estimator_trained_on, digests)
    if (estimator := model.estimator) is None:
        if depth := summarise_depth([stats[frame] for frame in frames]):
            note(f"depth: {depth}")
        return frames
    from rgbdet.estimation.frames import estimates

    return [source.attached() for source, _ in estimates(frames, estimator)]


def evaluate_file(path: Path, dataset: Dataset, options: DataOptions, voc_iou: float) -> Evaluation:
    results = read_results(path)
    dataset.require_labels()
    name = scored_split(dataset, options.split)
    frames = dataset.frames if name is None else dataset.splits[name]
    covered = {str(result.image_id) for result in results}
    # Our own results may cover a seeded split or a subset, which is then recorded beside them.
    if (recorded := path.with_name(SPLIT_FILE)).is_file():
        scored = read_json(recorded, RecordedSplit).scored
        own = [frame for frame in frames if frame.name in scored]
        frames = own if own and covered <= {str(frame.id) for frame in own} else frames
    name = name or next(iter(dataset.splits))
    if unknown := covered - {str(frame.id) for frame in frames}:
        cause = f"{len(unknown)} of its image ids, such as {min(unknown)}, are not in {name}"
        cure = "Give the data and the --split that the results were made for."
        raise RgbdetError(path, cause, cure)
    known = {str(category.id) for category in dataset.classes}
    if options.classes is None and (odd := {str(result.category_id) for result in results} - known):
        cause = f"its category id {min(odd)} is not a class of the data"
        raise RgbdetError(path, cause, "Write the data's own class ids.")
    frames = stratified_subset(frames, options.score_subset, len(dataset.classes))
    results = [result for result in results if str(result.category_id) in known]
    leaked = [] if name == "train" else leaked_across_splits(dataset, frames)
    scores = {"split": name} | score_results(results, frames, path, voc_iou, leaked)
    return Evaluation(scores, results, frames)
