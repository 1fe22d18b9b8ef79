"""From saved results to each arm's AP, gain and verdict, and where the gain comes from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rgbdet.base.progress import track
from rgbdet.evaluation.calibration import judged
from rgbdet.evaluation.coco import CocoScores
from rgbdet.evaluation.matches import mean_over_classes
from rgbdet.evaluation.results import from_results, read_results
from rgbdet.evaluation.scores import match
from rgbdet.structures import Detections
from rgbdet.study.entries import Entry, Seed
from rgbdet.study.record import ArmResult, Details, Slice
from rgbdet.study.scenes import Scenes

SLICE_RESAMPLES = 200
RECALLS = np.linspace(0, 1, 51)

Key = tuple[str, str, int]
"""A slice: what it goes by, its name, and its objects."""


@dataclass(frozen=True)
class Measured:
    """One results file. Each AP is (1 + resamples,). sure: its detections above the threshold."""

    ap: np.ndarray
    slices: dict[Key, np.ndarray]
    precisions: np.ndarray
    errors: dict[str, float]
    confusion: np.ndarray
    sure: list[Detections]


class Analysis:
    """Each file is measured once, however often the arms are judged."""

    def __init__(self, scenes: Scenes) -> None:
        self.scenes, self._measured = scenes, dict[tuple[Path, str], Measured]()

    def results(self, entries: list[Entry]) -> list[ArmResult]:
        seeds = [(entry, seed) for entry in entries for seed in entry.seeds]
        for entry, seed in track(seeds, "resampling"):
            self.measured(seed, entry.arm.metric)
        runs = {
            e.arm.name: [self.measured(seed, e.arm.metric) for seed in e.seeds] for e in entries
        }
        aps = {name: np.stack([run.ap for run in own]) for name, own in runs.items()}
        compared = sum(entry.arm.is_compared for entry in entries)
        results = []
        for entry in entries:
            arm = entry.arm
            result = self._result(entry, runs[arm.name], runs.get(arm.baseline or ""))
            if arm.baseline:
                gain, beyond = self.scenes.resampling.verdict(
                    aps[arm.baseline], aps[arm.name], aps.get(arm.control or ""), compared
                )
                result = replace(result, **vars(gain))
                if beyond is not None:
                    result = replace(result, control=arm.control, gain_over_control=beyond.gain)
            results.append(result)
        return results

    def measured(self, seed: Seed, metric: str) -> Measured:
        if (seed.file, metric) not in self._measured:
            self._measured[seed.file, metric] = self._measure(seed, metric)
        return self._measured[seed.file, metric]

    def _measure(self, seed: Seed, metric: str) -> Measured:
        scenes, known = self.scenes, {str(category.id) for category in self.scenes.classes}
        results = [r for r in read_results(seed.file) if str(r.category_id) in known]
        found = from_results(results, scenes.frames, scenes.classes, seed.file)
        boxes = CocoScores(scenes.truth, found, scenes.sizes, "box")
        matches = boxes.matches()
        matches = matches if metric == "coco" else match(scenes.frames, found, metric)

        table, counts = scenes.resampling.class_ap(matches), np.array([*scenes.objects.values()])
        sets = [("group", name, own) for name, own in scenes.groups.items()]
        sets += [("class", category.name, [n]) for n, category in enumerate(scenes.classes)]
        slices = {(by, name, int(counts[own].sum())): table[:, own] for by, name, own in sets}
        for part in scenes.parts(found):
            slices[part.by, part.name, int(part.objects.sum())] = scenes.resampling.class_ap(
                matches.within(part.objects, part.found), SLICE_RESAMPLES
            )
        means = {key: mean_over_classes(own) for key, own in slices.items()}
        threshold = seed.threshold or _best_threshold(found, scenes.truth)
        return Measured(
            np.nan_to_num(mean_over_classes(table)),
            {key: own for key, own in means.items() if not np.isnan(own[0])},
            matches.precisions(RECALLS),
            boxes.errors(),
            boxes.confusion(threshold),
            [own[own.scores >= threshold] for own in found],
        )

    def _result(self, entry: Entry, runs: list[Measured], base: list[Measured] | None) -> ArmResult:
        arm, first, slices = entry.arm, entry.seeds[0].scores, list(self._slices(runs, base))
        confusion = np.mean([run.confusion for run in runs], 0).round(2)
        details = Details(
            slices,
            np.mean([run.precisions for run in runs], 0).round(2).tolist(),
            entry.losses,
            {name: float(np.mean([run.errors[name] for run in runs])) for name in runs[0].errors},
            [(int(a), int(b), float(confusion[a, b])) for a, b in np.argwhere(confusion)],
        )
        scores = {
            shape: {
                key: _mean([seed.scores[shape][key] for seed in entry.seeds])
                for key in first[shape]
            }
            for shape in ("box", "mask")
            if all(shape in seed.scores for seed in entry.seeds)
        }
        per_class = dict.fromkeys(self.scenes.objects) | {
            s.name: s.AP for s in slices if s.by == "class"
        }
        aps = [float(run.ap[0]) for run in runs]
        return ArmResult(
            arm.name, arm.row, arm.column, arm.baseline, arm.metric, entry.recipe, entry.runs,
            float(np.mean(aps)), aps, per_class, scores, entry.seconds, arm.depth, details=details,
        )  # fmt: skip

    def _slices(self, runs: list[Measured], base: list[Measured] | None) -> Iterator[Slice]:
        def tables(own: list[Measured]) -> dict[Key, np.ndarray]:
            whole = {("all", "all objects", int(self.scenes.counted.sum())): [r.ap for r in own]}
            parts = {key: [run.slices[key] for run in own] for key in own[0].slices}
            return {key: np.stack(rows) for key, rows in (whole | parts).items()}

        against = tables(base) if base else {}
        for key, table in tables(runs).items():
            gain = self.scenes.resampling.judge(against.get(key, np.zeros_like(table)), table)
            ap, (low, high) = float(table[:, 0].mean()), gain.interval
            interval = gain.interval if base else (max(low, 0.0), min(high, 100.0))
            yield Slice(*key, ap, gain.gain if base else None, interval)


def _mean(values: Sequence[float | None]) -> float | None:
    value = float(np.mean(np.array(values, float)))
    return None if np.isnan(value) else value


def _best_threshold(found: Sequence[Detections], truth: Sequence[Detections]) -> float:
    """By F1 on the scored frames. It serves pictures and confusions alone, and no AP."""
    scores, hit, objects = judged(found, truth)
    f1 = hit.cumsum() / (np.arange(1, len(hit) + 1) + objects)
    return float(scores[f1.argmax()]) if len(scores) else 1.0
