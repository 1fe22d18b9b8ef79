"""Scoring estimated depth against a sensor's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DepthScoreOptions
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.splits import refuse_seen
from rgbdet.estimation.estimator import Estimator
from rgbdet.estimation.frames import estimates

# Top, bottom, left and right, as shares of the image.
CROPS = {
    "none": (0, 1, 0, 1),
    "nyu": (45 / 480, 471 / 480, 41 / 640, 601 / 640),
    "garg": (0.40810811, 0.99189189, 0.03594771, 0.96405229),
    "eigen": (0.3324324, 0.91351351, 0.0359477, 0.96405229),
}
ALIGNMENTS = {"metres": None, "inverse": "scale and shift of inverse depth"}
EDGE_RATIO = 1.05
SWAPPED = -0.5


def align(values: np.ndarray, truth: np.ndarray, kind: str) -> tuple[Any, ...]:
    """The scale and shift that bring 1 / `values` to 1 / `truth`."""
    if kind == "inverse":
        terms = np.column_stack([1 / values, np.ones_like(values)]).astype(float)
        return tuple(np.linalg.lstsq(terms, 1 / truth, rcond=None)[0])
    return (1.0 if kind == "metres" else np.median(values) / np.median(truth)), 0.0


def score_frame(
    values: np.ndarray, truth: np.ndarray, kind: str, options: DepthScoreOptions
) -> dict[str, float] | None:
    """`values` are an estimator's depth, of any size. None if no true pixel counts."""
    values = cv2.resize(values, truth.shape[::-1], interpolation=cv2.INTER_LINEAR).clip(1e-6)
    edges = np.multiply(CROPS[options.crop], np.repeat(truth.shape, 2))
    top, bottom, left, right = (edges + 1e-6).astype(int)
    values, truth = values[top:bottom, left:right], truth[top:bottom, left:right]
    counted = (truth > options.min_depth) & (truth < (options.max_depth or np.inf))
    if not counted.any():
        return None
    true = truth[counted].astype(float)
    with np.errstate(invalid="ignore", divide="ignore"):
        agreement = np.nan_to_num(np.corrcoef(np.log([values[counted], true]))[0, 1])
    scale, shift = align(values[counted], true, kind)
    farthest = options.max_depth or (np.inf if kind == "metres" else true.max() * 2)
    values = (1 / (scale / values + shift).clip(1 / farthest)).clip(options.min_depth)
    own = values[counted]
    error, logs = own - true, np.log(own / true)
    scores = {
        "abs_rel": np.mean(np.abs(error) / true),
        "sq_rel": np.mean(error**2 / true),
        "rmse": np.sqrt(np.mean(error**2)),
        "rmse_log": np.sqrt(np.mean(logs**2)),
        "log10": np.mean(np.abs(logs)) / np.log(10),
        "silog": 100 * logs.std(),
        **{f"delta{n}": np.mean(np.abs(logs) < n * np.log(1.25)) for n in (1, 2, 3)},
        "edge_f1": _edge_f1(values, np.where(counted, truth, np.nan)),
        "agreement": agreement,
    }
    return {name: float(value) for name, value in scores.items()}


def _edge_f1(values: np.ndarray, truth: np.ndarray) -> float:
    """How well steps of 5% between neighbours meet, within two pixels. NaN for sparse truth."""

    def steps(depth: np.ndarray) -> np.ndarray:
        logs = np.log(depth)
        return np.maximum(np.abs(np.diff(logs, axis=0)[:, 1:]), np.abs(np.diff(logs, axis=1)[1:]))

    true_steps = steps(truth)
    known = ~np.isnan(true_steps)
    found, true = ((one > np.log(EDGE_RATIO)) & known for one in (steps(values), true_steps))
    if known.mean() < 0.5 or not true.any():
        return np.nan
    near = [cv2.dilate(one.view(np.uint8), np.ones((5, 5))) > 0 for one in (found, true)]
    precision, recall = (found & near[1]).sum() / max(found.sum(), 1), near[0][true].mean()
    return 2 * precision * recall / max(precision + recall, 1e-9)


def score_estimator(
    estimator: Estimator, frames: Sequence[Frame], options: DepthScoreOptions
) -> dict[str, Any]:
    """Means over the frames that have a sensor's depth in metres."""
    rows: list[dict[str, float]] = []
    for source, estimate in estimates(frames, estimator):
        if (truth := source.frame.load().depth) is None:
            continue
        if truth.kind != "metres" or truth.estimated:
            assert source.frame.depth is not None
            cause = "it is no sensor's depth in metres, so it cannot judge an estimate"
            raise RgbdetError(source.frame.depth.path, cause, "Check --depth and --depth-unit.")
        refuse_seen(estimator.name, estimator.seen, {source.frame.name: source.digest})
        rows += filter(None, [score_frame(estimate.values, truth.values, estimator.kind, options)])
    if not rows:
        cure = "Name the sensor's depth with --depth, and check --min-depth and --max-depth."
        raise RgbdetError(frames[0].image.path.parent, "no frame has true depth to score", cure)
    columns = {name: [row[name] for row in rows if not np.isnan(row[name])] for name in rows[0]}
    means: dict[str, Any] = {name: float(np.mean(c)) if c else None for name, c in columns.items()}
    if means.pop("agreement") < SWAPPED and estimator.options.estimator_kind:
        cause = f"read as {estimator.kind}, its near is the sensor's far"
        raise RgbdetError(estimator.name, cause, "Correct --estimator-kind.")
    alignment = ALIGNMENTS.get(estimator.kind, "median scale")
    return means | {"aligned": bool(alignment), "alignment": alignment, "images": len(rows)}
