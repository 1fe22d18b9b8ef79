"""Finishing a study: its examples, study.json and the report."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from rgbdet.base.files import write_json
from rgbdet.study.analysis import Analysis
from rgbdet.study.entries import Entry
from rgbdet.study.examples import save_examples
from rgbdet.study.record import STUDY_FILE, ArmResult, Study
from rgbdet.study.report import write_report


def featured(arms: list[ArmResult]) -> list[ArmResult]:
    """The best compared arm of each source of depth, best first."""
    compared = [arm for arm in arms if arm.is_compared]
    best = {arm.depth: arm for arm in sorted(compared, key=lambda arm: arm.AP)}
    return sorted(best.values(), key=lambda arm: -arm.AP)


def conclude(
    folder: Path, study: Study, analysis: Analysis, entries: list[Entry], shown: str
) -> None:
    """`shown` names the arm whose first seed is pictured, beside that of its baseline."""
    scenes, arm, examples = analysis.scenes, study.arm(shown), []
    if scenes.facts is not None:
        by_name = {entry.arm.name: entry for entry in entries}
        found = {
            name: analysis.measured(by_name[name].seeds[0], arm.metric).sure
            for name in filter(None, (arm.baseline, arm.name))
        }
        examples = save_examples(folder, scenes.sources.get(arm.depth or "", scenes.frames), found)
    data = replace(study.data, objects=scenes.objects, recordings=scenes.resampling.recordings)
    write_json(
        folder / STUDY_FILE, replace(study, data=data, examples=examples, heat=list(scenes.heat()))
    )
    write_report(folder)
