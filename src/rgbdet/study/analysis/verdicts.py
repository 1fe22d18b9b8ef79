"""From the scored runs of each arm to its mean scores, its gain and its verdict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rgbdet.study.analysis.eval_set import EvalSet
from rgbdet.study.analysis.runs import Runs, ScoredRun, near_duplicates
from rgbdet.study.analysis.statistics import ArmAP, Comparison, GainTest
from rgbdet.study.design.arms import Arm
from rgbdet.study.record import ArmResult, Details, NearDuplicates, Slice

CURVE_POINTS = 40


def compare_arms(
    eval_set: EvalSet, arms: list[Arm], runs: Runs, sequential: bool = False
) -> dict[str, dict[str, Comparison]]:
    """For each arm with a baseline: by its own metric, and then by `mask` where that applies."""
    test = GainTest(eval_set.bootstrap, sum(arm.is_compared for arm in arms), sequential)
    comparisons: dict[str, dict[str, Comparison]] = {arm.name: {} for arm in arms if arm.baseline}
    for arm in arms:
        for metric in runs[arm.name][0].aps if arm.baseline else ():
            baseline, own, control = (
                _arm_ap(runs.get(name or "", []), metric)
                for name in (arm.baseline, arm.name, arm.control)
            )
            if baseline and own:
                comparisons[arm.name][metric] = test.compare(baseline, own, control)
    return comparisons


def _arm_ap(runs: list[ScoredRun], metric: str) -> ArmAP | None:
    if not runs or any(metric not in run.aps for run in runs):
        return None
    seeds, folds = zip(*(run.aps[metric] for run in runs), strict=True)
    return ArmAP(np.vstack(seeds), None if folds[0] is None else np.vstack(folds))


def judge_arms(
    eval_set: EvalSet, arms: list[Arm], runs: Runs, sequential: bool = False
) -> list[ArmResult]:
    comparisons, results = compare_arms(eval_set, arms, runs, sequential), []
    for arm in arms:
        result = _mean_over_seeds(eval_set, arm, runs[arm.name], runs.get(arm.baseline or ""))
        for metric, comparison in comparisons.get(arm.name, {}).items():
            gain, verdict = comparison.baseline, comparison.verdict
            if metric != arm.metric:
                result = replace(
                    result, mask_gain=gain.gain, mask_interval=gain.interval, mask_verdict=verdict
                )
                continue
            result = replace(
                result, gain=gain.gain, interval=gain.interval, verdict=verdict,
                image_noise=gain.image_noise, seed_noise=gain.seed_noise,
                detectable=gain.detectable,
            )  # fmt: skip
            if beyond := comparison.control:
                result = replace(result, control=arm.control, gain_over_control=beyond.gain)
        results.append(result)
    return results


def featured_arms(arms: list[ArmResult]) -> list[ArmResult]:
    """The best compared arm of each source of depth, best first."""
    compared = [arm for arm in arms if arm.is_compared]
    best = {arm.depth: arm for arm in sorted(compared, key=lambda arm: arm.AP)}
    return sorted(best.values(), key=lambda arm: -arm.AP)


def without_near_duplicates(arms: list[ArmResult], runs: Runs) -> NearDuplicates | None:
    if not (names := near_duplicates(run.scores for own in runs.values() for run in own)):
        return None
    means = {arm.name: _mean([run.deduplicated_ap for run in runs[arm.name]]) for arm in arms}
    aps = {name: ap for name, ap in means.items() if ap is not None}
    gains = {a.name: aps[a.name] - aps[a.baseline] for a in arms if a.baseline and a.name in aps}
    return NearDuplicates(len(names), sorted(names), aps, gains)


def _mean_over_seeds(
    eval_set: EvalSet, arm: Arm, runs: list[ScoredRun], baseline: list[ScoredRun] | None
) -> ArmResult:
    first, slices = runs[0], list(_slices(eval_set, runs, baseline))
    confusion = np.mean([run.confusion for run in runs], 0).round(2)
    log = np.mean([run.losses for run in runs], 0)
    stretches = np.array_split(log, min(CURVE_POINTS, len(log))) if len(log) else []
    details = Details(
        slices,
        np.mean([run.precisions for run in runs], 0).round(2).tolist(),
        [tuple(stretch.mean(0).round(4).tolist()) for stretch in stretches],
        {name: float(np.mean([run.errors[name] for run in runs])) for name in first.errors},
        [(int(a), int(b), float(confusion[a, b])) for a, b in np.argwhere(confusion)],
    )
    scores = {
        shape: {key: _mean([r.scores[shape].get(key) for r in runs]) for key in first.scores[shape]}
        for shape in ("box", "mask")
        if all(shape in run.scores for run in runs)
    }
    per_class = dict.fromkeys(eval_set.objects) | {s.name: s.AP for s in slices if s.by == "class"}
    aps = [float(run.aps[arm.metric].seeds[0, 0]) for run in runs]
    seconds = float(np.mean([run.seconds for run in runs]))
    return ArmResult(
        arm.name, arm.row, arm.column, arm.baseline, arm.metric, first.recipe, arm.runs,
        float(np.mean(aps)), aps, per_class, scores, seconds, arm.depth, details=details,
    )  # fmt: skip


def _slices(
    eval_set: EvalSet, runs: list[ScoredRun], baseline: list[ScoredRun] | None
) -> Iterator[Slice]:
    for key in runs[0].slices:
        table = np.stack([run.slices[key] for run in runs])
        against = ArmAP(np.stack([run.slices[key] for run in baseline])) if baseline else None
        gain = GainTest(eval_set.bootstrap).gain(against, ArmAP(table))
        ap, (low, high) = float(table[:, 0].mean()), gain.interval
        interval = gain.interval if baseline else (max(low, 0.0), min(high, 100.0))
        yield Slice(*key, ap, gain.gain if baseline else None, interval)


def _mean(values: list[float | None]) -> float | None:
    value = float(np.mean(np.array(values, float)))
    return None if np.isnan(value) else value
