"""Writing a run as an ONNX file that is checked against the run."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import onnx

from rgbdet.base.errors import RgbdetError, explaining
from rgbdet.data.synthetic import render
from rgbdet.exporting.graph import build_graph, needs_torchscript
from rgbdet.exporting.quantising import quantise_dynamic
from rgbdet.inference.exported import ExportedModel, inputs_for
from rgbdet.inference.model import Model
from rgbdet.inference.run import RUN_FORMAT
from rgbdet.models.devices import float32_only
from rgbdet.progress import note
from rgbdet.structures import Camera, DepthMap, Detections, Sample, Size
from rgbdet.structures.resampling import resize_nearest

# The first is the exporter's example. The others differ in shape, and in their depth's size.
SIZES = (300, 400), (270, 190), (500, 700)
TOP_K, MIN_SCORE_SHARE, MIN_MATCHED = 10, 0.1, 0.7
SCORE_TOLERANCE, PIXEL_TOLERANCE, BOX_TOLERANCE, MASK_IOU = 0.02, 1.5, 0.02, 0.8
INT8_TOLERANCE = 0.1
DEPTH_TOLERANCE = 0.1
"""The mean gap between two estimates of depth, over the mean deviation within the run's."""


def _test_frames(model: Model, sizes: tuple[Size, ...]) -> Iterator[Sample]:
    """Rendered frames, with depth in the range that the model was trained on."""
    for number, size in enumerate(sizes):
        image, values, _ = render(np.random.default_rng(number), size)
        sample = Sample(image, camera=Camera.typical(size))
        if (encoder := model.run.encoder) and model.estimator is None:
            values = values * np.sqrt(np.prod(encoder.span))
            depth_size = size[0] // (1 + number % 2), size[1] // (1 + number % 2)
            values = resize_nearest(values.astype(np.float32), depth_size)
            camera = Camera.typical(size).at(depth_size)
            sample = replace(sample, depth=DepthMap(values, encoder.kind, camera))
        yield sample


@float32_only()  # As the file computes. In bfloat16 the run itself would be the inexact one.
def write_onnx(model: Model, path: Path, static: Size | None, proposals: int) -> None:
    """Export `model` to `path`, and compare the two on other frames.

    static: the image size for a graph of fixed shapes, with that many `proposals`.
    """
    if static and needs_torchscript(model):
        cause = "only closeup, without a depth estimator, has a form of fixed shapes"
        raise RgbdetError(model.folder, cause, "Export it without --static.")
    sizes = (static,) * len(SIZES) if static else SIZES
    (sample,) = _test_frames(model, sizes[:1])
    cure = "Predict from the run itself, or train closeup or one of the studies' detectors."
    with explaining(model.folder, "it cannot be exported", cure):
        exported = build_graph(model, sample, proposals if static else None)
    metadata = {
        "classes": json.dumps([category.name for category in model.classes]),
        "threshold": str(model.threshold),
        "run": msgspec.json.encode(replace(model.run, format=RUN_FORMAT)).decode(),
        "signatures": model.provenance.for_export(),
        "estimator_frames": " ".join(sorted(model.estimator_trained_on)),
    }
    onnx.helper.set_model_props(exported, metadata)
    path.write_bytes(exported.SerializeToString())

    matched, opened = [], ExportedModel(path, "cpu")
    for sample in _test_frames(model, sizes):
        with explaining(model.folder, "it cannot be exported", cure):
            actual = opened.detect_and_locate(sample, 0.0)
        if (error := _estimate_error(model, opened, sample)) > DEPTH_TOLERANCE:
            cause = f"its exported estimator errs by {error:.0%} of the depth's spread"
            raise RgbdetError(model.folder, cause, "No file was written. Predict from the run.")
        expected = model.detect_and_locate(sample, 0.0)
        matches = [*_has_match(_best(expected), actual), *_has_match(_best(actual), expected)]
        matched.append(np.mean(matches) if matches else 1.0)
    if min(matched) < MIN_MATCHED:
        cause = (
            f"its export gave only {min(matched):.0%} of the run's best detections on a test frame"
        )
        raise RgbdetError(model.folder, cause, f"No file was written. {cure}")


def quantise_if_close(model: Model, path: Path) -> None:
    """Give the file's wide matrix products 8 bits, unless that moves its best scores."""

    def best_scores(file: Path) -> np.ndarray:
        opened = ExportedModel(file, "cpu")
        frames = _test_frames(model, SIZES)
        return np.array([np.resize(opened.detect(one).scores, TOP_K) for one in frames])

    with tempfile.TemporaryDirectory() as scratch:
        if not quantise_dynamic(path, smaller := Path(scratch, path.name)):
            return
        if np.abs(best_scores(smaller) - best_scores(path)).mean() < INT8_TOLERANCE:
            path.write_bytes(smaller.read_bytes())
        else:
            note("note: 8 bits would change this model's scores, so it keeps 32 and is slower")


def _estimate_error(model: Model, exported: ExportedModel, sample: Sample) -> float:
    """Compared by itself, since a detector that relies on RGB hides a wrong estimate."""
    if not model.uses_depth or (depth := model.estimated(sample)) is None:
        return 0.0
    (actual,) = exported.session.run(["estimated_depth"], inputs_for(exported, sample))
    if actual.shape != depth.size or not np.isfinite(actual).all():
        return np.inf
    mean = depth.values.mean()
    spread = np.abs(depth.values - mean).mean() + 1e-4 * mean  # Never 0, even if it is flat.
    return float(np.abs(actual - depth.values).mean() / spread)


def _best(found: Detections) -> Detections:
    """Not those far below the best score: a box on background moves with any rounding."""
    return found[found.scores >= MIN_SCORE_SHARE * found.scores.max(initial=0)][:TOP_K]


def _has_match(some: Detections, others: Detections) -> Iterator[bool]:
    """Near ties may fall either way, so the order is not compared."""
    for row in range(len(some)):
        same = (others.labels == some.labels[row]) & (
            np.abs(others.scores - some.scores[row]) < SCORE_TOLERANCE
        )
        tolerance = max(PIXEL_TOLERANCE, BOX_TOLERANCE * some.xywh[row, 2:].max())
        near = np.abs(others.boxes - some.boxes[row]).max(1, initial=0) < tolerance
        matches = others[same & near]
        if some.masks is None or matches.masks is None:
            yield len(matches) > 0
            continue
        (mask,) = some.masks.take([row])
        yield any(
            (mask & other).sum() + 50 >= MASK_IOU * (mask | other).sum() for other in matches.masks
        )
