"""Saving a judged study: its examples, study.json and the report."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from rgbdet.evaluation.coco import COCO_LIMIT, detection_limit
from rgbdet.storage.files import write_json
from rgbdet.study.analysis.eval_set import EvalSet
from rgbdet.study.analysis.runs import Runs
from rgbdet.study.analysis.verdicts import without_near_duplicates
from rgbdet.study.record import STUDY_FILE, ArmResult, Study
from rgbdet.study.report.examples import save_composed, save_examples
from rgbdet.study.report.page import write_report


def save_study(folder: Path, study: Study, eval_set: EvalSet, runs: Runs, shown: ArmResult) -> None:
    """The examples show the first seed of `shown`, beside that of its baseline."""
    if eval_set.stats is not None:
        found = {name: runs[name][0].confident for name in (shown.baseline, shown.name) if name}
        frames = eval_set.sources.get(shown.depth or "", eval_set.frames)
        study = replace(study, examples=save_examples(folder, frames, found))
    limit = detection_limit(eval_set.truth)
    study = replace(
        study,
        heatmaps=list(eval_set.heatmaps()),
        composed=save_composed(folder, shown.runs[0]) if shown.recipe else None,
        near_duplicates=without_near_duplicates(study.arms, runs),
        max_detections=limit if limit > COCO_LIMIT else None,
    )
    write_json(folder / STUDY_FILE, study)
    write_report(folder)
