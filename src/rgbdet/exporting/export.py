"""Writing a run as an ONNX file that is known to answer as the run does."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import onnx

from rgbdet.base.errors import RgbdetError, explaining
from rgbdet.data.loading.resizing import resize_nearest
from rgbdet.data.synthetic import render
from rgbdet.exporting.graph import Graph
from rgbdet.exporting.tracing import trace
from rgbdet.inference.exported import ExportedModel, inputs_for
from rgbdet.inference.model import Model
from rgbdet.inference.run import RUN_FORMAT
from rgbdet.models.devices import float32_only
from rgbdet.structures import Camera, DepthMap, Detections, Sample, Size

# The first is traced. The others differ from it in shape, and in the size of their depth.
SIZES = (300, 400), (270, 190), (500, 700)
COMPARED, AGREEING = 10, 0.7
SCORE_TOLERANCE, PIXEL_TOLERANCE, MASK_OVERLAP = 0.02, 1.5, 0.8
DEPTH_TOLERANCE = 0.1
"""The mean gap between two estimates of depth, over the mean deviation within the run's."""


def _scenes(model: Model, sizes: tuple[Size, ...]) -> Iterator[Sample]:
    """Rendered frames, with depth in the range that the model was trained on."""
    for number, size in enumerate(sizes):
        image, values, _ = render(np.random.default_rng(number), size)
        sample = Sample(image, camera=Camera.typical(size))
        if (encoder := model.run.encoder) and model.estimator is None:
            values = values * np.sqrt(np.prod(encoder.span))
            own = size[0] // (1 + number % 2), size[1] // (1 + number % 2)
            values = resize_nearest(values.astype(np.float32), own)
            sample = replace(
                sample, depth=DepthMap(values, encoder.kind, Camera.typical(size).at(own))
            )
        yield sample


@float32_only()  # As the file computes. In bfloat16 the run itself would be the inexact one.
def write_onnx(model: Model, path: Path) -> None:
    """Trace `model` into `path`, and compare the two on frames of other sizes."""
    (sample,) = _scenes(model, SIZES[:1])
    cure = "Predict from the run itself, or train closeup or one of the studies' detectors."
    with explaining(model.folder, "it cannot be exported", cure):
        exported = trace(Graph(model), inputs_for(model, sample, model.threshold))
    stated = {
        "classes": json.dumps([category.name for category in model.classes]),
        "threshold": str(model.threshold),
        "run": msgspec.json.encode(replace(model.run, format=RUN_FORMAT)).decode(),
        "signatures": model.provenance.for_export(),
        "estimator_frames": " ".join(sorted(model.estimator_trained_on)),
    }
    onnx.helper.set_model_props(exported, stated)
    path.write_bytes(exported.SerializeToString())

    agreed, opened = [], ExportedModel(path, "cpu")
    for sample in _scenes(model, SIZES):
        with explaining(model.folder, "it cannot be exported", cure):
            theirs = opened.answer(sample, 0.0)
        if (error := _estimate_error(model, opened, sample)) > DEPTH_TOLERANCE:
            cause = f"its exported estimator errs by {error:.0%} of the depth's spread"
            raise RgbdetError(model.folder, cause, "No file was written. Predict from the run.")
        ours = model.answer(sample, 0.0)
        own = [*_found_in(ours[:COMPARED], theirs), *_found_in(theirs[:COMPARED], ours)]
        agreed.append(np.mean(own) if own else 1.0)
    if min(agreed) < AGREEING:
        cause = (
            f"its export gave only {min(agreed):.0%} of the run's best detections on a test frame"
        )
        raise RgbdetError(model.folder, cause, f"No file was written. {cure}")


def _estimate_error(model: Model, exported: ExportedModel, sample: Sample) -> float:
    """Compared by itself, since a detector that leans on colour hides a wrong estimate."""
    if not model.uses_depth or (depth := model.estimated(sample)) is None:
        return 0.0
    (theirs,) = exported.session.run(["estimated_depth"], inputs_for(exported, sample, 1.0))
    if theirs.shape != depth.size or not np.isfinite(theirs).all():
        return np.inf
    mean = depth.values.mean()
    spread = np.abs(depth.values - mean).mean() + 1e-4 * mean  # Never 0, even if it is flat.
    return float(np.abs(theirs - depth.values).mean() / spread)


def _found_in(some: Detections, others: Detections) -> Iterator[bool]:
    """Near ties may fall either way, so the order is not compared."""
    for row in range(len(some)):
        same = (others.labels == some.labels[row]) & (
            np.abs(others.scores - some.scores[row]) < SCORE_TOLERANCE
        )
        twins = others[
            same & (np.abs(others.boxes - some.boxes[row]).max(1, initial=0) < PIXEL_TOLERANCE)
        ]
        if some.masks is None or twins.masks is None:
            yield len(twins) > 0
            continue
        (mask,) = some.masks.take([row])
        yield any(
            (mask & other).sum() + 50 >= MASK_OVERLAP * (mask | other).sum()
            for other in twins.masks
        )
