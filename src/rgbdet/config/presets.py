"""Presets: the defaults that measure best, and how they scale with the data."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rgbdet.base.errors import choose
from rgbdet.config.options import Recipe, build

REFERENCE_FRAMES = 800
SMALLEST_SIZE = 224


@dataclass(frozen=True)
class Preset:
    """`epochs` suits 800 training frames. `size` is the largest short side that it picks."""

    epochs: int
    size: int
    summary: str


PRESETS = {
    "quick": Preset(12, 416, "minutes on a laptop"),
    "full": Preset(40, 608, "larger pictures and a longer schedule, for a GPU"),
}

# The detectors that fine-tune their backbone need gentler steps than `closeup`.
FINE_TUNING = {
    "backbone": "resnet50",
    "optimizer": "adamw",
    "learning_rate": 2e-4,
    "weight_decay": 0.05,
}
TRANSFORMERS = {"learning_rate": 5e-5}


def names_checkpoint(detector: str) -> bool:
    """Whether `--detector` is a hub id or a folder's path, and not one of our names."""
    return "/" in detector or os.sep in detector


def choose_recipe(given: Mapping[str, Any], has_gpu: bool) -> Recipe:
    defaults: dict[str, Any] = {"preset": "full" if has_gpu else "quick"}
    detector = str(given.get("detector") or "closeup")
    if Path(detector, "config.json").is_file():
        given = {**given, "detector": (detector := str(Path(detector).resolve()))}
    if detector != "closeup":
        defaults |= FINE_TUNING | (TRANSFORMERS if names_checkpoint(detector) else {})
    if given.get("fusion") == "split-hha":
        defaults["encoding"] = "hha"
    recipe = build(Recipe, defaults | {k: v for k, v in given.items() if v is not None})
    choose(PRESETS, recipe.preset, "--preset")
    return recipe


def scale_to_data(recipe: Recipe, frames: int, short_side: int) -> Recipe:
    """Fill in `steps` and `size`. Four times the frames get twice the steps."""
    preset = PRESETS[recipe.preset]
    steps_per_epoch = math.ceil(frames / recipe.batch_size)
    if recipe.steps is None:
        suited = min(10 * preset.epochs, preset.epochs * math.sqrt(REFERENCE_FRAMES / frames))
        epochs = recipe.epochs or max(2, round(suited))
        recipe = replace(recipe, epochs=epochs, steps=epochs * steps_per_epoch)
    else:
        recipe = replace(recipe, epochs=math.ceil(recipe.steps / steps_per_epoch))
    return replace(recipe, size=recipe.size or min(preset.size, max(SMALLEST_SIZE, short_side)))
