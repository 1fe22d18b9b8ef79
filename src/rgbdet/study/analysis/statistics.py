"""Is a gain real? An interval that covers the variance over test images and over training runs.

`tests/test_verdict.py` simulates the error rates.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from rgbdet.study.analysis.bootstrap import Bootstrap
from rgbdet.study.record import Verdict

ERROR_RATE, POWER = 0.05, 0.8
FEWEST_SEEDS, MOST_SEEDS = 2, 5
SEQUENTIAL_SHARES = {2: 0.3, 3: 0.2, 4: 0.3, 5: 0.5}
"""By the number of seeds, the share of the error rate at which the seeds' variance is judged.

Every look has the same test images, so their margin needs far less correction than the seeds'.
"""
SEQUENTIAL_IMAGE_SHARE = 0.8
PAIRED_SHARE = 0.1
LEARNED_AP = 1.0
"""Between arms that both score less, a difference says nothing about depth."""


class ArmAP(NamedTuple):
    """An arm's AP on the test images, and then on each resample of them.

    seeds: (seeds, 1 + resamples). folds: (seeds x folds, 1 + resamples), if it is cross-validated.
    """

    seeds: np.ndarray
    folds: np.ndarray | None = None


@dataclass(frozen=True)
class Gain:
    """In AP points. The two noises are standard errors; that of seeds is None with one run.

    detectable: the true gain that would be found four times in five.
    is_open: whether it is unclear, and more seeds have a fair chance to settle it.
    """

    gain: float
    interval: tuple[float, float]
    verdict: Verdict
    image_noise: float
    seed_noise: float | None
    detectable: float
    is_open: bool


class Comparison(NamedTuple):
    """An arm's gain over its baseline and, if that is trained, over its control."""

    baseline: Gain
    control: Gain | None = None

    @property
    def verdict(self) -> Verdict:
        unconfirmed = self.control is not None and self.control.verdict != "helps"
        verdict = self.baseline.verdict
        return "unclear" if verdict == "helps" and unconfirmed else verdict


class _RunVariance(NamedTuple):
    """What training adds to the variance of a mean gain.

    resampled: its part that the bootstrap sees too, as each run errs on other images.
    """

    total: float
    resampled: float
    freedom: int
    share: float = 1.0


def _run_variance(*tables: np.ndarray, share: float = 1.0) -> _RunVariance:
    """Of a sum of the means of independent tables, each (runs, 1 + resamples)."""
    total = resampled = 0.0
    for table in tables:
        total += float(table[:, 0].var(ddof=1)) / len(table)
        shifts = (table[:, 1:] - table[:, :1]).var(0, ddof=1)
        known = shifts[~np.isnan(shifts)]  # A resample may hold no object of a slice or a fold.
        resampled += float(known.sum()) / max(len(known), 1) / len(table)
    return _RunVariance(total, resampled, len(tables) * (min(map(len, tables)) - 1), share)


def _estimates(baseline: ArmAP | None, arm: ArmAP) -> list[_RunVariance]:
    """The ways to estimate the variance over runs. There is none for a single run."""
    if baseline is None:
        return [_run_variance(arm.seeds)] if len(arm.seeds) > 1 else []
    if arm.folds is not None and baseline.folds is not None:
        common = min(len(arm.folds), len(baseline.folds))
        return [_run_variance(arm.folds[:common] - baseline.folds[:common])]
    if min(len(arm.seeds), len(baseline.seeds)) < FEWEST_SEEDS:
        return []
    if len(arm.seeds) != len(baseline.seeds):
        return [_run_variance(arm.seeds, baseline.seeds)]
    # Pooling the arms doubles the degrees of freedom. Pairing gains more only where a seed moves
    # both arms alike, so it gets the smaller share of the error rate.
    return [
        _run_variance(arm.seeds, baseline.seeds, share=1 - PAIRED_SHARE),
        _run_variance(arm.seeds - baseline.seeds, share=PAIRED_SHARE),
    ]


def _t(freedom: float, rate: float) -> float:
    return float(stdtrit(freedom, 1 - rate / 2))


@dataclass(frozen=True)
class GainTest:
    """arms: how many are compared, which share the error rate (Bonferroni).

    sequential: whether seeds are added until the answer is settled.
    """

    bootstrap: Bootstrap
    arms: int = 1
    sequential: bool = False

    def compare(self, baseline: ArmAP, arm: ArmAP, control: ArmAP | None = None) -> Comparison:
        """The control can only withhold `helps`, so its test is one-sided."""
        return Comparison(self.gain(baseline, arm), control and self.gain(control, arm, sides=1))

    def gain(self, baseline: ArmAP | None, arm: ArmAP, sides: int = 2) -> Gain:
        """Without a baseline, it is the arm's own AP.

        Images and runs each give a margin by Student's t, and these add in quadrature. Joint
        degrees of freedom would trust two or three seeds too much whenever they agree by chance.
        """
        rate, freedom = 2 / sides * ERROR_RATE / self.arms, self.bootstrap.freedom
        seeds = min(len(own.seeds) for own in (baseline or arm, arm))
        look = SEQUENTIAL_SHARES[np.clip(seeds, FEWEST_SEEDS, MOST_SEEDS)] if self.sequential else 1
        image_share = SEQUENTIAL_IMAGE_SHARE if self.sequential else 1
        gains = arm.seeds.mean(0) - (baseline.seeds.mean(0) if baseline else 0)
        gain, resamples = float(gains[0]), gains[1:][~np.isnan(gains[1:])]
        unbiased, t = 1 + 1 / freedom, _t(freedom, rate * image_share)
        resampled = float(resamples.var()) * unbiased

        def parts(runs: _RunVariance) -> tuple[float, float, float]:
            """The margin, and the variances over images alone and over runs."""
            images = max(resampled - runs.resampled * unbiased, 0)
            squared = t**2 * images + _t(runs.freedom, rate * look * runs.share) ** 2 * runs.total
            margin = math.sqrt(max(squared, t**2 * resampled))
            return margin, images, max(runs.total, resampled - images)

        estimates = _estimates(baseline, arm)
        margin, images, runs = min(
            map(parts, estimates), default=(t * resampled**0.5, resampled, 0)
        )
        best = max(own.seeds[:, 0].mean() for own in (baseline or arm, arm))
        decidable = bool(estimates and self.bootstrap.enough and best >= LEARNED_AP)
        verdict: Verdict = "unclear"
        if decidable and abs(gain) > margin + 1e-9:
            verdict = "helps" if gain > 0 else "hurts"
        hoped = (abs(gain) if sides == 2 else gain) + math.sqrt(runs)
        reachable = hoped > t * math.sqrt(images + runs * seeds / MOST_SEEDS)
        return Gain(
            gain,
            (gain - margin, gain + margin),
            verdict,
            math.sqrt(images),
            math.sqrt(runs) if estimates else None,
            margin + float(stdtrit(freedom, POWER)) * math.sqrt(images + runs),
            decidable and verdict == "unclear" and reachable and seeds < MOST_SEEDS,
        )


def next_step(
    comparison: Comparison, others: Sequence[Comparison], lacks_control: bool, sequential: bool
) -> Literal["seed", "control"] | None:
    """What an arm's verdict still needs. others: the arm's comparisons by further metrics."""
    if sequential and comparison.baseline.is_open:
        return "seed"
    if lacks_control and any(own.baseline.verdict == "helps" for own in (comparison, *others)):
        return "control"
    confirming = comparison.baseline.verdict == "helps" and comparison.control
    return "seed" if sequential and confirming and confirming.is_open else None
