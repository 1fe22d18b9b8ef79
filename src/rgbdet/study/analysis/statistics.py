"""Is a gain real? An interval that covers the variance over seeds and over test images."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from rgbdet.evaluation.matches import Matches
from rgbdet.parallel.threads import prefetch_map
from rgbdet.study.record import Verdict

ERROR_RATE, POWER = 0.05, 0.8
RESAMPLES, RESAMPLES_AT_ONCE = 1000, 100
FEWEST_SEEDS, FEWEST_IMAGES, FEWEST_RECORDINGS = 2, 10, 5
LEARNED_AP = 1.0
"""Between arms that both score less, a difference says nothing about depth."""


@dataclass(frozen=True)
class Gain:
    """In AP points. The two noises are standard errors; that of seeds is None with one seed.

    detectable: the true gain that would be found four times in five.
    """

    gain: float
    interval: tuple[float, float]
    verdict: Verdict
    image_noise: float
    seed_noise: float | None
    detectable: float


class Bootstrap:
    """Resamples whole recordings, and the same ones for every run, which pairs the runs.

    recordings: a number for each test image. Where they are too few for a verdict, images are
    drawn one by one, for an interval that holds for these scenes alone.
    """

    def __init__(self, recordings: np.ndarray) -> None:
        _, units, sizes = np.unique(recordings, return_inverse=True, return_counts=True)
        # Kish's effective number: one long recording among short ones counts for less than it has.
        self.recordings = float(sizes.sum() ** 2 / np.square(sizes).sum())
        self.enough = len(units) >= FEWEST_IMAGES and self.recordings >= FEWEST_RECORDINGS
        self.units = units if self.enough else np.arange(len(units))
        self.freedom = max((self.recordings if self.enough else len(units)) - 1, 1)

    def weights(self, resamples: int) -> Iterator[np.ndarray]:
        """How often each image counts: once; and then in each resample."""
        yield np.ones((1, len(self.units)), np.uint8)
        random, count = np.random.default_rng(0), self.units.max() + 1
        for _ in range(resamples // RESAMPLES_AT_ONCE):
            drawn = random.multinomial(count, np.full(count, 1 / count), RESAMPLES_AT_ONCE)
            yield drawn.astype(np.uint8)[:, self.units]

    def class_ap(self, matches: Matches, resamples: int = RESAMPLES) -> np.ndarray:
        """(1 + resamples, classes): on the test images as they are, then on each resample."""
        return np.concatenate(list(prefetch_map(matches.class_ap, self.weights(resamples))))

    def judge(self, baseline: np.ndarray, arm: np.ndarray, rate: float = ERROR_RATE) -> Gain:
        """Compare the APs of two arms, each (seeds, 1 + resamples), wrongly at most at that rate.

        The variance over images and each arm's variance over seeds add up. Student's t, with the
        degrees of freedom of Welch and Satterthwaite, allows for how little a few seeds tell about
        their spread.
        """
        gains = arm.mean(0) - baseline.mean(0)
        resampled = gains[1:][~np.isnan(gains[1:])]
        parts = [(float(resampled.var()) * (1 + 1 / self.freedom), self.freedom)]
        seeded = min(len(baseline), len(arm)) >= FEWEST_SEEDS
        for runs in (baseline, arm) if seeded else ():
            parts.append((float(runs[:, 0].var(ddof=1)) / len(runs), len(runs) - 1))
        variance = sum(part for part, _ in parts)
        margin = detectable = 0.0
        if variance > 1e-18:
            freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
            margin = float(stdtrit(freedom, 1 - rate / 2)) * math.sqrt(variance)
            detectable = margin + float(stdtrit(freedom, POWER)) * math.sqrt(variance)

        gain = float(gains[0])
        verdict: Verdict = "unclear"
        learned = max(baseline[:, 0].mean(), arm[:, 0].mean()) >= LEARNED_AP
        if seeded and self.enough and learned and abs(gain) > margin + 1e-9:
            verdict = "helps" if gain > 0 else "hurts"
        seed_noise = math.sqrt(sum(part for part, _ in parts[1:])) if seeded else None
        interval = gain - margin, gain + margin
        return Gain(gain, interval, verdict, math.sqrt(parts[0][0]), seed_noise, detectable)

    def verdict(
        self, baseline: np.ndarray, arm: np.ndarray, control: np.ndarray | None, arms: int
    ) -> tuple[Gain, Gain | None]:
        """The gain over the baseline and over the control, for one of `arms` compared arms.

        They share the error rate (Bonferroni). The control can only withhold `helps`, so its
        test is one-sided.
        """
        gain = self.judge(baseline, arm, ERROR_RATE / arms)
        if control is None:
            return gain, None
        beyond = self.judge(control, arm, 2 * ERROR_RATE / arms)
        if gain.verdict == "helps" and beyond.verdict != "helps":
            gain = replace(gain, verdict="unclear")
        return gain, beyond
