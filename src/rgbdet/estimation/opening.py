"""From `--estimator` to an estimator."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import EstimatorOptions
from rgbdet.estimation.estimator import Estimator
from rgbdet.estimation.external import FunctionEstimator, OnnxEstimator
from rgbdet.estimation.trained import (
    DEPTH_RUN_FILE,
    OFFICIAL_FILES,
    OfficialMonodepth2,
    TrainedEstimator,
)
from rgbdet.models.backbone_specs import is_published
from rgbdet.models.devices import choose_device

DEFAULT_ESTIMATOR = "depth-anything/Depth-Anything-V2-Small-hf"


def open_estimator(
    options: EstimatorOptions, device: torch.device, function: Callable[..., Any] | None = None
) -> Estimator:
    """`function` takes the place of `options.estimator`."""
    estimator = FunctionEstimator(function, options) if function else _open_by_name(options)
    if options.estimator_kind not in (None, estimator.kind):
        cause = f"{estimator.name} gives {estimator.kind}"
        raise RgbdetError("--estimator-kind", cause, "Leave the option out.")
    if options.boost and not estimator.can_boost:
        cause = f"{estimator.name} runs at one resolution alone"
        raise RgbdetError("--boost", cause, "Leave the option out.")
    estimator.boost, estimator.device, estimator.options = options.boost, device, options
    return estimator.to(device).eval()


def reopen(options: EstimatorOptions, function: Any, identity: str) -> Estimator:
    estimator = open_estimator(options, choose_device(), function)
    estimator.identity = identity
    return estimator


def _open_by_name(options: EstimatorOptions) -> Estimator:
    path = Path(name := options.estimator or DEFAULT_ESTIMATOR)
    if path.suffix.lower() == ".onnx":
        return OnnxEstimator(path, options)
    if (path / DEPTH_RUN_FILE).is_file():
        return TrainedEstimator.open(path)
    if (path / OFFICIAL_FILES[0]).is_file():
        return OfficialMonodepth2(path, options.estimator_kind)
    if is_published(name):
        from rgbdet.estimation.hub import HubEstimator

        return HubEstimator(name, options.estimator_kind)
    raise RgbdetError(
        name,
        "it holds no finished estimator" if path.exists() else "no such estimator",
        "Give a hub id, a transformers or Monodepth2 folder, an ONNX file or a `depth train` run.",
    )
