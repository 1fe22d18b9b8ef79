"""Verdicts and reports from what is already there: `compare --results` and `report`."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import msgspec

from rgbdet.api.options import given_for
from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DataOptions, Runtime, ScoreOptions, StudyOptions, build, flag
from rgbdet.data.checks.frame_stats import FrameStats
from rgbdet.data.checks.inspection import QUICK_ALIGNMENT, inspect, summarise_depth
from rgbdet.data.dataset import Dataset, open_dataset
from rgbdet.data.frames.frame import Frame
from rgbdet.evaluation.evaluate import Evaluation, evaluate_file
from rgbdet.evaluation.plausibility import are_copies
from rgbdet.evaluation.results import from_results
from rgbdet.evaluation.scores import has_objects, in_id_order
from rgbdet.progress import track
from rgbdet.storage.hashing import fingerprint
from rgbdet.storage.manifest import MARKER
from rgbdet.storage.outputs import claim
from rgbdet.structures import Detections
from rgbdet.study.analysis.eval_set import EvalSet, class_groups
from rgbdet.study.analysis.runs import Runs, near_duplicates, score_run
from rgbdet.study.analysis.verdicts import featured_arms, judge_arms
from rgbdet.study.design.arms import Arm, results_arms
from rgbdet.study.record import REPORT_FILE, DataSummary, Source, Study, read_study
from rgbdet.study.report import findings
from rgbdet.study.report.page import write_report
from rgbdet.study.report.saving import save_study
from rgbdet.types.generated import PathArg
from rgbdet.types.results import CompareResult


def report(study: PathArg) -> CompareResult:
    """Write a stored study's report and tables again, and give what `compare` gave."""
    stored = read_study(folder := Path(study))
    (folder / MARKER).touch()  # A copy may lack it, and only marked folders keep changed files.
    write_report(folder)
    return document_of(stored, folder)


def compare_results(
    data: PathArg, out: PathArg | None, options: Mapping[str, Any]
) -> CompareResult:
    wanted, reading = build(StudyOptions, options), build(DataOptions, options)
    used = {"results", "metric", "groups"}
    used.update(given_for(DataOptions, options), given_for(Runtime, options))
    if idle := [name for name, value in options.items() if value is not None and name not in used]:
        raise RgbdetError(flag(idle[0]), "with --results nothing is trained", "Leave it out.")
    arms = results_arms(wanted.results or (), wanted.metric or "coco")
    dataset = open_dataset(data, reading)
    groups = class_groups(dataset.classes, {}, wanted.groups)

    scores, found, frames = {}, dict[str, list[Detections]](), list[Frame]()
    for name in track([name for arm in arms for name in arm.runs], "reading results"):
        evaluation = evaluate_file(Path(name), dataset, reading, ScoreOptions().voc_iou)
        if frames and evaluation.frames != frames:
            cause = f"it was made for other frames than {arms[0].runs[0]}"
            raise RgbdetError(name, cause, "Give results of one split.")
        if wanted.metric == "mask" and "mask" not in evaluation.scores:
            raise RgbdetError(name, "it or the data has no masks", "Use --metric coco.")
        scores[name], frames = evaluation.scores, evaluation.frames
        found[name] = _detections(evaluation, dataset)
        if not any(found[name]):
            raise RgbdetError(name, "it has no result on these frames", "Run the detector again.")
    for arm in arms:
        for first, second in itertools.combinations(arm.runs, 2):
            if are_copies(found[first], found[second]):
                cause = f"it has the same results as {first}, so the two are one seed twice"
                raise RgbdetError(second, cause, "Give each arm one file for each training run.")

    eval_set = _eval_set(dataset, frames, None, groups)
    duplicates = near_duplicates(scores.values())
    runs = {
        arm.name: [
            score_run(eval_set, found[n], scores[n], arm.metric, duplicates) for n in arm.runs
        ]
        for arm in track(arms, "scoring")
    }
    # Results files count by their scores, so that they may move.
    contents = [(replace(arm, runs=[]), [scores[n] for n in arm.runs]) for arm in arms]
    job = fingerprint("compare results", contents)
    with claim(out, job, "compare") as folder:
        _judge_and_save(folder, "Does depth help?", dataset, eval_set, arms, runs)
        return document_of(read_study(folder), folder)


def report_on_model(
    folder: Path, dataset: Dataset, evaluation: Evaluation, model: str, threshold: float | None
) -> None:
    """The report of `evaluate --out`: a study of one arm. The caller claims the folder."""
    groups, name = class_groups(dataset.classes, {}, None), Path(model).resolve().name
    eval_set = _eval_set(dataset, evaluation.frames, evaluation.stats, groups)
    found, scores = _detections(evaluation, dataset), evaluation.scores
    run = score_run(eval_set, found, scores, "coco", near_duplicates([scores]), threshold)
    arm = Arm(name, "", name, None, {}, "coco", runs=[model])
    _judge_and_save(folder, "How good is this model?", dataset, eval_set, [arm], {name: [run]})


def _detections(evaluation: Evaluation, dataset: Dataset) -> list[Detections]:
    return from_results(evaluation.results, in_id_order(evaluation.frames), dataset.classes, "")


def _eval_set(
    dataset: Dataset,
    frames: list[Frame],
    stats: dict[Frame, FrameStats] | None,
    groups: dict[str, list[int]],
) -> EvalSet:
    if not has_objects(frames):
        cause = "the scored frames have no objects"
        raise RgbdetError(dataset.root, cause, "Score another --split.")
    if not stats and all(frame.image.path.is_file() for frame in frames):
        stats = inspect({"scored": frames}, dataset.problems, dataset.notes, QUICK_ALIGNMENT)
        dataset.problems.raise_or_warn()
    if not stats:
        dataset.notes.append("the images are absent, so each frame counts as its own recording")
    depth = summarise_depth(list(stats.values())) if stats else None
    source: Source = "estimated" if depth and depth.estimated else "sensor"
    return EvalSet(frames, stats, {source: frames} if depth else {}, groups)


def _judge_and_save(
    folder: Path, title: str, dataset: Dataset, eval_set: EvalSet, arms: list[Arm], runs: Runs
) -> None:
    results, split = judge_arms(eval_set, arms, runs), runs[arms[0].name][0].scores["split"]
    stats = eval_set.stats if "sensor" in eval_set.sources else None
    summary = DataSummary(
        dataset.root.resolve().name, dataset.format, 0, split, len(eval_set.frames),
        eval_set.objects, str(summarise_depth(list(stats.values()))) if stats else "", False,
        dataset.notes, eval_set.bootstrap.recordings, not eval_set.bootstrap.enough,
    )  # fmt: skip
    shown = (featured_arms(results) or results)[0]
    save_study(folder, Study(title, summary, results), eval_set, runs, shown)


def document_of(study: Study, folder: Path) -> CompareResult:
    # Through `asdict`, since msgspec leaves out the fields that an older study did not store.
    arms = msgspec.json.decode(msgspec.json.encode(list(map(asdict, study.arms))))
    for arm in arms:
        del arm["details"]
        arm["runs"] = [str(folder / run) if arm["recipe"] else run for run in arm["runs"]]
    document: CompareResult = {
        "answer": findings.answer(study),
        "caveats": findings.caveats(study),
        "advice": findings.advice(study),
        "price": findings.price(study),
        "arms": arms,
        "model": study.model and str(folder / study.model),
        "report": str(folder / REPORT_FILE),
        "data": msgspec.to_builtins(asdict(study.data)),
    }
    if study.near_duplicates:
        document["near_duplicates"] = msgspec.to_builtins(study.near_duplicates)
    if study.max_detections:
        document["max_detections"] = study.max_detections
    return document
