"""A study's figures as plain tables, whose first row is the header."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rgbdet.evaluation.scores import METRIC_NAMES
from rgbdet.study.record import NO_FAULT, ArmResult, Study
from rgbdet.study.report import findings

Table = list[Any]
COCO_KEYS = "AP", "AP50", "AP75", "APs", "APm", "APl"


def main_table(study: Study) -> Table:
    """For a paper."""

    def row(arm: ArmResult) -> list[Any]:
        gain = [f"{arm.gain:+.1f}", findings.interval(arm.interval), arm.verdict]
        return [arm.name, METRIC_NAMES[arm.metric], arm.AP, *(gain if arm.baseline else [None] * 3)]

    return [["Arm", "Metric", "AP", "Gain", "95% interval", "Verdict"], *map(row, study.arms)]


def confusion_change(study: Study, arm: ArmResult) -> dict[tuple[int, int], float]:
    """The arm's confusion counts less its baseline's, if it has one."""
    cells = {(true, found): count for true, found, count in arm.details.confusion}
    for true, found, count in study.arm(arm.baseline).details.confusion if arm.baseline else ():
        cells[true, found] = cells.get((true, found), 0.0) - count
    return {cell: round(count, 2) for cell, count in sorted(cells.items()) if round(count, 2)}


def robustness_rows(study: Study, arm: ArmResult) -> Iterator[list[Any]]:
    """A fault, the arm's AP, its baseline's, and the gain. A sensor's faults leave RGB as it is."""
    base = study.arm(arm.baseline).details.robustness if arm.baseline else {}
    for fault, ap in arm.details.robustness.items() if base else ():
        against = base.get(fault, base[NO_FAULT])
        yield [fault, ap, against, None if ap is None or against is None else ap - against]


def _arm_tables(study: Study, arm: ArmResult) -> dict[str, Table]:
    """This arm's part of each table that has an arm in its first column, under the header."""
    classes, own = list(study.data.objects), arm.details
    mask = arm.mask_interval and [arm.mask_gain, *arm.mask_interval, arm.mask_verdict]
    gain = [arm.gain, *arm.interval] if arm.baseline else [None] * 3
    confusions = (
        [[*classes, "(background)"][true], [*classes, "(missed)"][found], count]
        for (true, found), count in confusion_change(study, arm).items()
    )
    return {
        "arms": [
            ["metric", "AP", "gain", "low", "high", "verdict", "seeds", "ms a frame"],
            [arm.metric, arm.AP, *gain, arm.verdict, len(arm.seed_AP), arm.milliseconds],
        ],
        "masks": [["gain", "low", "high", "verdict"], *filter(None, [mask])],
        # A cross-validated seed is named by the run of its first fold.
        "seeds": [["run", "AP"], *zip(arm.runs[:: study.data.folds], arm.seed_AP, strict=True)],
        "coco": [
            ["scored on", *coco_keys(study)],
            *([shape, *map(s.get, coco_keys(study))] for shape, s in arm.scores.items()),
        ],
        "slices": [
            ["by", "slice", "objects", "AP", "gain", "low", "high"],
            *(
                [s.by, s.name, s.objects, s.AP, s.gain, *(s.interval or [None] * 2)]
                for s in own.slices
            ),
        ],
        "errors": [["error", "AP50 lost"], *own.errors.items()],
        "confusion": [["true", "found as", "count, less the baseline's"], *confusions],
        "faults": [["fault", "AP", "baseline AP", "gain"], *robustness_rows(study, arm)],
        "precision-recall": [["recall", "precision"], *recall_curve(arm)],
        "losses": [["step", "loss"], *own.losses],
    }


def all_tables(study: Study) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    for arm in study.arms:
        for name, (header, *rows) in _arm_tables(study, arm).items():
            tables.setdefault(name, [["arm", *header]]).extend([arm.name, *row] for row in rows)
    if rest := study.near_duplicates:
        rows = [[name, ap, rest.gain.get(name)] for name, ap in rest.AP.items()]
        tables["without-near-duplicates"] = [["arm", "AP", "gain"], *rows]
    header = ["source", "class", "depth from", "side from (px)", "objects"]
    tables["depth-by-size"] = [header, *_heat_rows(study)]
    tables["published"] = [["source", "row", "column", "AP"]] + [
        [paper.source, row, *cell]
        for paper in study.published
        for row, cells in paper.figures.items()
        for cell in cells.items()
    ]
    return {name: table for name, table in tables.items() if len(table) > 1}


def coco_keys(study: Study) -> tuple[str, ...]:
    return (*COCO_KEYS, "AP_at_100") if study.max_detections else COCO_KEYS


def recall_curve(arm: ArmResult) -> list[tuple[float, float]]:
    precisions = arm.details.precisions
    return list(zip(np.linspace(0, 100, len(precisions)).tolist(), precisions, strict=True))


def _heat_rows(study: Study) -> Iterator[list[Any]]:
    for heat in study.heatmaps:
        for name, counts in heat.counts.items():
            depths, sides = (
                np.geomspace(*e, len(counts) + 1).tolist() for e in (heat.depths, heat.sides)
            )
            for (row, column), count in np.ndenumerate(counts):
                yield [heat.source, name, depths[row], sides[column], int(count)]
