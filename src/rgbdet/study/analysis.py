"""From the runs' saved results to each arm's AP, gain and verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rgbdet.base.progress import track
from rgbdet.data.frame import Frame
from rgbdet.evaluation.results import RESULTS_FILE, from_results, read_results
from rgbdet.evaluation.scores import match
from rgbdet.inference.run import read_run
from rgbdet.structures import Detections
from rgbdet.study.design import Arm
from rgbdet.study.record import ArmResult
from rgbdet.study.statistics import judge, resampled_ap
from rgbdet.training.train import describe


def saved_detections(run: Path, frames: Sequence[Frame]) -> list[Detections]:
    assert frames[0].truth is not None
    path = run / RESULTS_FILE
    return from_results(read_results(path), frames, frames[0].truth.classes, path)


def analyse(
    folder: Path, runs: dict[str, list[str]], arms: list[Arm], frames: list[Frame]
) -> list[ArmResult]:
    """`runs` holds each arm's folders below `folder`; `frames` are the scored ones."""
    results, resampled = [], {}
    comparisons = sum(arm.baseline is not None for arm in arms)
    for arm in track(arms, "resampling"):
        result, resampled[arm.name] = _measure(arm, folder, runs[arm.name], frames)
        if arm.baseline:
            gain = judge(resampled[arm.baseline], resampled[arm.name], len(frames), comparisons)
            result = replace(result, **vars(gain))
        results.append(result)
    return results


def _measure(
    arm: Arm, folder: Path, runs: list[str], frames: list[Frame]
) -> tuple[ArmResult, np.ndarray]:
    curves, per_class = [], []
    for name in runs:
        matches = match(frames, saved_detections(folder / name, frames), arm.metric)
        curves.append(resampled_ap(matches, len(frames)))
        per_class.append(matches.class_ap(np.ones((1, len(frames)), np.uint8))[0])
    records = [read_run(folder / name) for name in runs]
    first, table = records[0], np.array(curves)

    def mean(values: Sequence[float | None]) -> float | None:
        value = float(np.mean(np.array(values, float)))
        return None if np.isnan(value) else value

    scores: dict[str, dict[str, float | None]] = {
        shape: {
            key: mean([run.metrics[shape][key] for run in records]) for key in first.metrics[shape]
        }
        for shape in ("box", "mask")
        if shape in first.metrics
    }
    classes = {
        c.name: mean(column)
        for c, column in zip(first.classes, np.transpose(per_class), strict=True)
    }
    result = ArmResult(
        arm.name,
        arm.row,
        arm.column,
        arm.baseline,
        arm.metric,
        describe(first.recipe),
        runs,
        float(table[:, 0].mean()),
        table[:, 0].tolist(),
        classes,
        scores,
        float(np.mean([run.seconds for run in records])),
    )
    return result, table
