"""Scoring a model or a results file on a data set."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.base.files import read_json
from rgbdet.base.progress import note, track
from rgbdet.base.threads import map_ahead
from rgbdet.config.options import DataOptions
from rgbdet.data.class_sets import spellings
from rgbdet.data.dataset import UNSPLIT, Dataset
from rgbdet.data.facts import Facts
from rgbdet.data.frame import Frame
from rgbdet.data.inspection import QUICK_ALIGNMENT, inspect, summarise_depth
from rgbdet.data.splits import SPLIT_FILE, RecordedSplit, scored_split
from rgbdet.data.subset import keep_shares
from rgbdet.evaluation.results import Result, from_results, read_results, to_results
from rgbdet.evaluation.scores import in_id_order, score
from rgbdet.structures import Category, Detections

if TYPE_CHECKING:
    from rgbdet.inference.model import Model


class Evaluation(NamedTuple):
    scores: dict[str, Any]
    results: list[Result]
    split: RecordedSplit | None = None


def detect_all(model: Model, frames: list[Frame], classes: tuple[Category, ...]) -> list[Result]:
    """The model's results under the ids of `classes`, which are matched to its own by name."""
    own, names = [category.name for category in model.classes], [c.name for c in classes]
    matched = spellings(own, names) | {name: name for name in own if name in names}
    if not matched:
        cause = (
            f"none of its classes ({', '.join(own[:5])}) is in the data ({', '.join(names[:5])})"
        )
        raise RgbdetError(model.folder, cause, "Evaluate on data with the same class names.")
    if unknown := [name for name in names if name not in matched.values()]:
        note(f"note: the model does not know {len(unknown)} of the classes, such as {unknown[0]}")
    positions = np.array([names.index(matched[name]) if name in matched else -1 for name in own])

    samples = map_ahead(lambda frame: frame.load(model.uses_depth), frames)
    found: list[Detections] = []
    with model.caching():
        for sample in track(samples, "scoring", len(frames)):
            objects = model.detect(sample)
            objects = replace(objects, labels=positions[objects.labels], classes=classes)
            found.append(objects[objects.labels >= 0])
    return to_results(frames, found)


def score_results(
    results: list[Result], frames: list[Frame], where: str | Path, voc_iou: float = 0.5
) -> dict[str, Any]:
    frames = in_id_order(frames)
    assert frames[0].truth is not None
    return score(frames, from_results(results, frames, frames[0].truth.classes, where), voc_iou)


def evaluate_model(
    model: Model, dataset: Dataset, options: DataOptions, voc_iou: float
) -> Evaluation:
    dataset.require_labels()
    name = scored_split(dataset, options.split)
    frames = dataset.frames if name is None else dataset.splits[name]
    if name is not None:
        frames = keep_shares(frames, options.score_subset, len(dataset.classes))
    facts = inspect({"scored": frames}, dataset.problems, dataset.notes, QUICK_ALIGNMENT)
    dataset.problems.settle()
    trained = _trained_on(model, facts)
    if name is None:
        # Data without a split of its own: `val` is whatever this run did not train on.
        name = options.split or "val"
        wanted = [frame for frame in frames if (frame in trained) == (name == "train")]
        if name != UNSPLIT and (wanted or name != "train"):
            frames = wanted
        if not frames:
            cure = "Give other frames, or pass --split all to score these anyway."
            raise RgbdetError(dataset.root, "the model was trained on all of its frames", cure)
        frames = keep_shares(frames, options.score_subset, len(dataset.classes))
    if name != "train" and (seen := len(trained.intersection(frames))):
        note(f"warning: the model was trained on {seen} of these {len(frames)} frames")
    if depth := summarise_depth([facts[frame] for frame in frames]):
        note(f"depth: {depth}")
    results = detect_all(model, frames, dataset.classes)
    scores = {"split": name} | score_results(results, frames, model.folder, voc_iou)
    return Evaluation(scores, results, RecordedSplit.of([], frames, facts))


def _trained_on(model: Model, facts: dict[Frame, Facts]) -> set[Frame]:
    path = model.folder / SPLIT_FILE
    digests = set(read_json(path, RecordedSplit).train.values()) if path.is_file() else set()
    return {frame for frame, fact in facts.items() if fact.digest in digests}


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
    if strangers := covered - {str(frame.id) for frame in frames}:
        cause = f"{len(strangers)} of its image ids, such as {min(strangers)}, are not in {name}"
        raise RgbdetError(
            path, cause, "Give the data and the --split that the results were made for."
        )
    known = {str(category.id) for category in dataset.classes}
    if options.classes is None and (odd := {str(result.category_id) for result in results} - known):
        cause = f"its category id {min(odd)} is not a class of the data"
        raise RgbdetError(path, cause, "Write the data's own class ids.")
    frames = keep_shares(frames, options.score_subset, len(dataset.classes))
    results = [result for result in results if str(result.category_id) in known]
    return Evaluation({"split": name} | score_results(results, frames, path, voc_iou), results)
