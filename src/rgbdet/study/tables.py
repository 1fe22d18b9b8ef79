"""A study's figures as plain tables, whose first row is the header."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rgbdet.evaluation.scores import METRIC_NAMES
from rgbdet.study import wording
from rgbdet.study.record import AS_IT_IS, ArmResult, Study

Table = list[list[Any]]
COCO_KEYS = "AP", "AP50", "AP75", "APs", "APm", "APl"


def main_table(study: Study) -> Table:
    """For a paper."""

    def row(arm: ArmResult) -> list[Any]:
        gain = [f"{arm.gain:+.1f}", wording.interval(arm.interval), arm.verdict]
        return [arm.name, METRIC_NAMES[arm.metric], arm.AP, *(gain if arm.baseline else [None] * 3)]

    return [["Arm", "Metric", "AP", "Gain", "95% interval", "Verdict"], *map(row, study.arms)]


def confusion_change(study: Study, arm: ArmResult) -> dict[tuple[int, int], float]:
    """The arm's confusion counts less its baseline's, if it has one."""
    cells = {(true, found): count for true, found, count in arm.details.confusion}
    for true, found, count in study.arm(arm.baseline).details.confusion if arm.baseline else ():
        cells[true, found] = cells.get((true, found), 0.0) - count
    return {cell: round(count, 2) for cell, count in sorted(cells.items()) if round(count, 2)}


def stress_rows(study: Study, arm: ArmResult) -> Iterator[list[Any]]:
    """A fault, the arm's AP, its baseline's, and the gain. A sensor's faults leave RGB as it is."""
    base = study.arm(arm.baseline).details.stress if arm.baseline else {}
    for fault, ap in arm.details.stress.items() if base else ():
        against = base.get(fault, base[AS_IT_IS])
        yield [fault, ap, against, None if ap is None or against is None else ap - against]


def all_tables(study: Study) -> dict[str, Table]:
    classes, arms = list(study.data.objects), study.arms
    tables: dict[str, Table] = {
        "arms": [
            ["arm", "metric", "AP", "gain", "low", "high", "verdict", "seeds", "ms a frame"],
            *(
                [
                    a.name,
                    a.metric,
                    a.AP,
                    *([a.gain, *a.interval] if a.baseline else [None] * 3),
                    a.verdict,
                    len(a.runs),
                    a.milliseconds,
                ]
                for a in arms
            ),
        ],
        "seeds": [
            ["arm", "run", "AP"],
            *([a.name, *own] for a in arms for own in zip(a.runs, a.seed_AP, strict=True)),
        ],
        "coco": [
            ["arm", "scored on", *COCO_KEYS],
            *(
                [a.name, shape, *map(own.get, COCO_KEYS)]
                for a in arms
                for shape, own in a.scores.items()
            ),
        ],
        "slices": [
            ["arm", "by", "slice", "objects", "AP", "gain", "low", "high"],
            *(
                [a.name, s.by, s.name, s.objects, s.AP, s.gain, *(s.interval or (None, None))]
                for a in arms
                for s in a.details.slices
            ),
        ],
        "errors": [
            ["arm", "error", "AP50 lost"],
            *([a.name, *own] for a in arms for own in a.details.errors.items()),
        ],
        "confusion": [
            ["arm", "true", "found as", "count, less the baseline's"],
            *(
                [a.name, [*classes, "(background)"][true], [*classes, "(missed)"][found], count]
                for a in arms
                for (true, found), count in confusion_change(study, a).items()
            ),
        ],
        "faults": [
            ["arm", "fault", "AP", "baseline AP", "gain"],
            *([a.name, *row] for a in arms for row in stress_rows(study, a)),
        ],
        "precision-recall": [
            ["arm", "recall", "precision"],
            *([a.name, *point] for a in arms for point in recall_curve(a)),
        ],
        "losses": [
            ["arm", "step", "loss"],
            *([a.name, *point] for a in arms for point in a.details.losses),
        ],
        "depth-by-size": [
            ["source", "class", "depth from", "side from (px)", "objects"],
            *_heat_rows(study),
        ],
        "published": [
            ["source", "row", "column", "AP"],
            *(
                [p.source, row, *cell]
                for p in study.published
                for row, own in p.figures.items()
                for cell in own.items()
            ),
        ],
    }
    return {name: table for name, table in tables.items() if len(table) > 1}


def recall_curve(arm: ArmResult) -> list[tuple[float, float]]:
    precisions = arm.details.precisions
    return list(zip(np.linspace(0, 100, len(precisions)).tolist(), precisions, strict=True))


def _heat_rows(study: Study) -> Iterator[list[Any]]:
    for heat in study.heat:
        for name, counts in heat.counts.items():
            depths, sides = (
                np.geomspace(*e, len(counts) + 1).tolist() for e in (heat.depths, heat.sides)
            )
            for (row, column), count in np.ndenumerate(counts):
                yield [heat.source, name, depths[row], sides[column], int(count)]
