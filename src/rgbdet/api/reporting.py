"""Verdicts and reports from what is already there: `compare --results` and `report`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import msgspec

from rgbdet.api.options import PathArg, given_for
from rgbdet.base.cache import fingerprint
from rgbdet.base.errors import RgbdetError
from rgbdet.base.outputs import claim, first_free
from rgbdet.base.progress import track
from rgbdet.config.options import DataOptions, Runtime, ScoreOptions, StudyOptions, build, flag
from rgbdet.data.dataset import open_dataset
from rgbdet.data.frame import Frame
from rgbdet.evaluation.evaluate import evaluate_file
from rgbdet.study import wording
from rgbdet.study.entries import Entry, Seed, results_arms
from rgbdet.study.outside import facts_of, judge_results
from rgbdet.study.record import REPORT_FILE, Study, read_study
from rgbdet.study.report import write_report
from rgbdet.study.scenes import class_groups


def report(study: PathArg) -> dict[str, Any]:
    """Write a stored study's report and tables again, and give what `compare` gave."""
    write_report(folder := Path(study))
    return document_of(read_study(folder), folder)


def compare_results(data: PathArg, out: PathArg | None, options: dict[str, Any]) -> dict[str, Any]:
    wanted, reading = build(StudyOptions, options), build(DataOptions, options)
    used = {
        "results",
        "metric",
        "groups",
        *given_for(DataOptions, options),
        *given_for(Runtime, options),
    }
    if idle := [name for name, value in options.items() if value is not None and name not in used]:
        raise RgbdetError(flag(idle[0]), "with --results nothing is trained", "Leave it out.")
    arms = results_arms(wanted.results or (), wanted.metric or "coco")
    dataset = open_dataset(data, reading)
    groups = class_groups(dataset.classes, {}, wanted.groups)

    scores, frames = {}, list[Frame]()
    for path in track([path for _, files in arms for path in files], "scoring"):
        evaluation = evaluate_file(path, dataset, reading, ScoreOptions().voc_iou)
        if frames and evaluation.frames != frames:
            cause = f"it was made for other frames than {arms[0][1][0]}"
            raise RgbdetError(path, cause, "Give results of one split.")
        if wanted.metric == "mask" and "mask" not in evaluation.scores:
            raise RgbdetError(path, "it or the data has no masks", "Use --metric coco.")
        scores[path], frames = evaluation.scores, evaluation.frames
    entries = [
        Entry(arm, [Seed(path, scores[path]) for path in files], list(map(str, files)))
        for arm, files in arms
    ]
    facts = facts_of(dataset, frames)
    job = fingerprint("compare results", [(e.arm, [s.scores for s in e.seeds]) for e in entries])
    with claim(out or first_free("compare", job), job) as folder:
        judge_results(folder, dataset, frames, facts, entries, groups)
        return document_of(read_study(folder), folder)


def document_of(study: Study, folder: Path) -> dict[str, Any]:
    arms = msgspec.json.decode(msgspec.json.encode(study.arms))
    for arm in arms:
        del arm["details"]
        arm["runs"] = [str(folder / run) if arm["recipe"] else run for run in arm["runs"]]
    best = wording.best_arm(study)
    return {
        "answer": wording.answer(study),
        "caveats": wording.caveats(study),
        "price": wording.price(study),
        "arms": arms,
        "model": str(folder / best.runs[0]) if best.recipe else None,
        "report": str(folder / REPORT_FILE),
        "data": msgspec.to_builtins(study.data),
    }
