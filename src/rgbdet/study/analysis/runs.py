"""Scoring the saved predictions of one seed: overall, on each resample, and by slice."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rgbdet.evaluation.calibration import ranked_hits
from rgbdet.evaluation.coco import CocoScores
from rgbdet.evaluation.matches import Matches, mean_over_classes
from rgbdet.evaluation.results import RESULTS_FILE, from_results, read_results
from rgbdet.evaluation.scores import match, score
from rgbdet.inference.run import describe, read_run
from rgbdet.parallel.threads import chunks
from rgbdet.progress import track
from rgbdet.structures import Detections
from rgbdet.study.analysis.eval_set import EvalSet
from rgbdet.study.analysis.statistics import ArmAP
from rgbdet.study.design.arms import Arm
from rgbdet.training.log import read_log

SLICE_RESAMPLES = 200
RECALLS = np.linspace(0, 1, 51)

SliceKey = tuple[str, str, int]
"""What a slice is cut by, its name, and its number of objects."""


@dataclass(frozen=True)
class ScoredRun:
    """One seed of an arm. The last three fields are empty unless the study trained it.

    scores: as `evaluate` gives them. aps: by the arm's metric, and by `mask` if it has masks.
    slices: each (1 + resamples,).
    deduplicated_ap: without the near duplicates of training frames; NaN if no object is left.
    confident: its detections above the score threshold.
    """

    scores: dict[str, Any]
    aps: dict[str, ArmAP]
    deduplicated_ap: float
    slices: dict[SliceKey, np.ndarray]
    precisions: np.ndarray
    errors: dict[str, float]
    confusion: np.ndarray
    confident: list[Detections]
    recipe: str = ""
    seconds: float = 0.0
    losses: list[tuple[float, float]] = field(default_factory=list)


Runs = Mapping[str, list[ScoredRun]]
"""By the name of their arm."""


def near_duplicates(scores: Iterable[dict[str, Any]]) -> set[str]:
    """The scored frames that any of these scores names as a near duplicate of a training frame."""
    return {name for own in scores for name in own.get("near_duplicates", {}).get("names", ())}


def score_arms(
    eval_set: EvalSet, arms: list[Arm], study: Path, known: Runs | None = None
) -> dict[str, list[ScoredRun]]:
    """The trained seeds of each arm, by its name. known: the first seeds, if already scored."""
    scored = {arm.name: list((known or {}).get(arm.name, ())) for arm in arms}
    pending = [
        (arm, [study / name for name in names])
        for arm in arms
        for names in list(chunks(arm.runs, len(eval_set.folds) or 1))[len(scored[arm.name]) :]
    ]
    runs = (read_run(study / name) for arm in arms for name in arm.runs)
    duplicates = near_duplicates(run.metrics for run in runs)
    for arm, folders in track(pending, "scoring"):
        scored[arm.name].append(_score_seed(eval_set, folders, arm.metric, duplicates))
    return scored


def _score_seed(
    eval_set: EvalSet, folders: list[Path], metric: str, duplicates: set[str]
) -> ScoredRun:
    """folders: one run, or one for each fold. The folds' predictions are scored together."""
    runs = list(map(read_run, folders))
    results = [result for folder in folders for result in read_results(folder / RESULTS_FILE)]
    found = from_results(results, eval_set.frames, eval_set.classes, folders[0])
    scores = runs[0].metrics
    if len(runs) > 1:
        scores = score(eval_set.frames, found) | {"near_duplicates": {"names": sorted(duplicates)}}
    threshold, seconds = np.mean([(run.threshold, run.seconds) for run in runs], 0).tolist()
    own = score_run(eval_set, found, scores, metric, duplicates, threshold)
    losses = [(row["step"], row["loss"]) for row in read_log(folders[0])]
    return replace(own, recipe=describe(runs[0].recipe), seconds=seconds, losses=losses)


def score_run(
    eval_set: EvalSet,
    found: list[Detections],
    scores: dict[str, Any],
    metric: str,
    duplicates: set[str],
    threshold: float | None = None,
) -> ScoredRun:
    boxes = CocoScores(eval_set.truth, found, eval_set.sizes, "box")
    matches = boxes.matches()
    matches = matches if metric == "coco" else match(eval_set.frames, found, metric)

    table, counts = eval_set.bootstrap.class_ap(matches), np.array([*eval_set.objects.values()])
    sets = [("all", "all objects", list(range(len(counts))))]
    sets += [("group", name, own) for name, own in eval_set.groups.items()]
    sets += [("class", category.name, [n]) for n, category in enumerate(eval_set.classes)]
    slices = {(by, name, int(counts[own].sum())): table[:, own] for by, name, own in sets}
    for part in eval_set.slices(found):
        slices[part.by, part.name, int(part.objects.sum())] = eval_set.bootstrap.class_ap(
            matches.within(part.objects, part.found), SLICE_RESAMPLES
        )
    means = {key: mean_over_classes(own) for key, own in slices.items()}
    whole = next(iter(means))
    means[whole] = np.nan_to_num(means[whole])
    kept = np.array([[frame.name not in duplicates for frame in eval_set.frames]], np.uint8)
    threshold = threshold or _best_threshold(found, eval_set.truth)
    aps = {metric: _with_folds(eval_set, matches, means[whole])}
    if "mask" in scores and metric != "mask":
        masks = match(eval_set.frames, found, "mask")
        overall = np.nan_to_num(mean_over_classes(eval_set.bootstrap.class_ap(masks)))
        aps["mask"] = _with_folds(eval_set, masks, overall)
    return ScoredRun(
        scores,
        aps,
        float(matches.ap(kept)[0]),
        {key: own for key, own in means.items() if not np.isnan(own[0])},
        matches.precisions(RECALLS),
        boxes.errors(),
        boxes.confusion(threshold),
        [own[own.scores >= threshold] for own in found],
    )


def _with_folds(eval_set: EvalSet, matches: Matches, overall: np.ndarray) -> ArmAP:
    tables = (eval_set.bootstrap.class_ap(matches, only=fold) for fold in eval_set.folds)
    folds = np.stack(list(map(mean_over_classes, tables))) if eval_set.folds else None
    return ArmAP(overall[None], folds)


def _best_threshold(found: Sequence[Detections], truth: Sequence[Detections]) -> float:
    """By F1 on the scored frames. Only examples and confusions use it, and no AP."""
    scores, hit, objects = ranked_hits(found, truth)
    f1 = hit.cumsum() / (np.arange(1, len(hit) + 1) + objects)
    return float(scores[f1.argmax()]) if len(scores) else 1.0
