"""Is a gain real? An interval that covers the luck of the seeds and of the test images."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from rgbdet.evaluation.matches import Matches

Verdict = Literal["helps", "hurts", "unclear"]

CONFIDENCE = 0.95
RESAMPLES, RESAMPLES_AT_ONCE = 1000, 100
FEWEST_SEEDS, FEWEST_IMAGES = 2, 10


@dataclass(frozen=True)
class Gain:
    """In AP points. The two noises are standard errors; that of seeds is None with one seed."""

    gain: float
    interval: tuple[float, float]
    verdict: Verdict
    image_noise: float
    seed_noise: float | None


def _weights(images: int) -> Iterator[np.ndarray]:
    """How often each resample draws each image. Every run gets the same ones, which pairs them."""
    yield np.ones((1, images), np.uint8)
    random = np.random.default_rng(0)
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        yield random.multinomial(images, np.full(images, 1 / images), RESAMPLES_AT_ONCE).astype(
            np.uint8
        )


def resampled_ap(matches: Matches, images: int) -> np.ndarray:
    """(1 + RESAMPLES,): the AP on the test images as they are, then on each resample of them."""
    return np.concatenate([matches.ap(weights) for weights in _weights(images)])


def judge(baseline: np.ndarray, arm: np.ndarray, images: int, comparisons: int = 1) -> Gain:
    """Compare two arms, each (seeds, 1 + RESAMPLES) from `resampled_ap`.

    The variance over images and each arm's variance over seeds add up. Student's t, with the
    degrees of freedom of Welch and Satterthwaite, allows for how little a few seeds tell about
    their spread. Among several `comparisons`, the error rate is shared out (Bonferroni).
    """
    gains = arm.mean(0) - baseline.mean(0)
    parts = [(float(gains[1:].var(ddof=1)), max(images - 1, 1))]
    seeds = min(len(baseline), len(arm))
    if seeds >= FEWEST_SEEDS:
        parts += [
            (float(runs[:, 0].var(ddof=1)) / len(runs), len(runs) - 1) for runs in (baseline, arm)
        ]
    variance = sum(part for part, _ in parts)
    margin = 0.0
    if variance > 1e-18:
        freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
        margin = float(stdtrit(freedom, 1 - (1 - CONFIDENCE) / 2 / comparisons)) * math.sqrt(
            variance
        )

    gain = float(gains[0])
    verdict: Verdict = "unclear"
    if seeds >= FEWEST_SEEDS and images >= FEWEST_IMAGES and abs(gain) > margin + 1e-9:
        verdict = "helps" if gain > 0 else "hurts"
    seed_noise = math.sqrt(sum(part for part, _ in parts[1:])) if seeds >= FEWEST_SEEDS else None
    return Gain(gain, (gain - margin, gain + margin), verdict, math.sqrt(parts[0][0]), seed_noise)
