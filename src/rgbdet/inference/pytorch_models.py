"""Opening a run or a transformers detector, with its depth estimator. This needs PyTorch."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import EstimatorOptions, Recipe
from rgbdet.estimation.opening import open_estimator
from rgbdet.inference.model import Model
from rgbdet.inference.run import Run
from rgbdet.models.backbone_specs import is_published
from rgbdet.models.build import build_detector
from rgbdet.models.devices import choose_device
from rgbdet.models.hub.checkpoint import describe_checkpoint, input_limits
from rgbdet.structures import Category


def open_model(
    name: str,
    device: str,
    options: EstimatorOptions | None = None,
    function: Callable[..., Any] | None = None,
) -> Model:
    """options, function: another estimator than the run's own."""
    path, where, options = Path(name), choose_device(device), options or EstimatorOptions()
    model = _open_published(name, where) if is_published(name) else Model.open(path, where)
    own = model.run.estimator
    if own and not (options.estimator or function):
        if own.file is None:
            cause = f"it was trained on depth from the Python function {own.name}"
            raise RgbdetError(path, cause, "Pass that as rgbdet.load(RUN, estimator=function).")
        options = replace(own.options, estimator=str(path / own.file))
    elif own and function and not options.estimator_kind:
        options = replace(options, estimator_kind=own.options.estimator_kind)
    if options.estimator or function:
        model.estimator = open_estimator(options, where, function)
    return model


def _open_published(name: str, device: torch.device) -> Model:
    spec = describe_checkpoint(name)
    size, max_size = input_limits(spec)
    recipe = Recipe(detector=spec.weights or name, fusion="none", size=size, max_size=max_size)
    names = json.loads(spec.settings["config"])["id2label"]
    classes = tuple(Category(n, names.get(str(n), str(n))) for n in range(len(names)))
    detector = build_detector(recipe, spec, len(classes), masks=False, load=True)
    return Model(Path(name), Run(recipe, spec, classes, masks=False), detector, device)
