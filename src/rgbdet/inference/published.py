"""A transformers detector as it was published."""

from __future__ import annotations

import json
from pathlib import Path

import torch

from rgbdet.config.options import Recipe
from rgbdet.inference.model import Model
from rgbdet.inference.run import Run
from rgbdet.models.build import build_detector
from rgbdet.models.hub.checkpoint import describe_checkpoint, input_limits
from rgbdet.structures import Category


def open_published(name: str, device: torch.device) -> Model:
    spec = describe_checkpoint(name)
    size, max_size = input_limits(spec)
    recipe = Recipe(detector=spec.weights or name, fusion="none", size=size, max_size=max_size)
    names = json.loads(spec.settings["config"])["id2label"]
    classes = tuple(Category(n, names.get(str(n), str(n))) for n in range(len(names)))
    detector = build_detector(recipe, spec, len(classes), masks=False, load=True)
    return Model(Path(name), Run(recipe, spec, classes, masks=False), detector, device)
