"""Calibrating scores into probabilities of a true positive, and choosing a threshold."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from rgbdet.evaluation.voc import match_images
from rgbdet.inference.run import UNCALIBRATED_THRESHOLD, Calibration
from rgbdet.structures import Detections

MATCH_IOU = 0.5
# Only the best detections count: the many with low scores would dominate the fit.
DETECTIONS_PER_OBJECT = 3
SLOPES = 0.3, 4.0
F1_TOLERANCE = 0.015


def ranked_hits(
    found: Sequence[Detections], truth: Sequence[Detections]
) -> tuple[np.ndarray, np.ndarray, int]:
    """Scores, best first; whether each is right; and the number of objects."""
    hit, ignored, _ = match_images(found, truth, MATCH_IOU)
    scores = np.concatenate([own.scores for own in found])[~ignored].astype(float)
    order = np.argsort(-scores, kind="stable")
    return scores[order], hit[~ignored][order], sum(int((~true.ignored).sum()) for true in truth)


def calibrate(scores: np.ndarray, hit: np.ndarray, objects: int) -> tuple[Calibration, float]:
    """The calibration, and the calibrated threshold with the best F1, from `ranked_hits`."""
    kept = slice(max(50, DETECTIONS_PER_OBJECT * objects))
    scores, hit = scores[kept], hit[kept]
    if not hit.any():
        return Calibration(), UNCALIBRATED_THRESHOLD
    terms = np.column_stack([logit(scores.clip(1e-7, 1 - 1e-7)), np.ones(len(scores))])
    line = _fit(terms, hit)
    probabilities = expit(terms @ line)

    # A few frames give a jagged curve, so the middle of its top is taken and not its peak.
    cuts = np.linspace(0.02, 0.98, 97)
    above = (probabilities >= cuts[:, None]).sum(1)
    f1 = 2 * np.r_[0, hit.cumsum()][above] / (above + objects)
    threshold = np.median(cuts[f1 >= f1.max() - F1_TOLERANCE])
    return Calibration(*line.round(4).tolist()), round(float(threshold), 2)


def _fit(terms: np.ndarray, hit: np.ndarray) -> np.ndarray:
    """Logistic regression, regularised towards the identity."""
    from scipy.optimize import minimize

    unchanged = np.array([1.0, 0.0])

    def cost(line: np.ndarray) -> float:
        logits, penalty = terms @ line, np.square(line - unchanged).sum() / 2
        return (np.logaddexp(0, logits) - hit * logits).sum() + penalty

    return minimize(cost, unchanged, bounds=[SLOPES, (None, None)]).x
