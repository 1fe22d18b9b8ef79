"""Presets: the defaults that measure best, and how they scale with the data."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rgbdet.base.errors import choose
from rgbdet.config.options import Recipe, Schedule, build

S = TypeVar("S", bound=Schedule)

REFERENCE_FRAMES = 800
SMALLEST_SIZE = 224
# Small objects raise the size until they are this many pixels across, but only so far.
SMALLEST_OBJECT, MOST_ENLARGED = 14, 2.3
FEWEST_CANDIDATES = 32
# Augmentation is at its strongest up to the first number of frames, and ends at the second.
# Frames of varied scenes count up to twice.
SMALL_SET, LARGE_SET = 350, 750
COMPOSED = 0.9
DRAWS_PER_VIEW = 4

OPTIONS_OF_0_3_0 = {
    "matcher": "box",
    "nms": "hard",
    "max_candidates": 10,
    "views": 0,
    "compose": 0.0,
    "prune": False,
    "depth_size": None,
}
"""The values that 0.3.0 had in place of the options that it lacks."""


@dataclass(frozen=True)
class Preset:
    """`epochs` suits 800 training frames. `size` is the short side for objects of usual sizes.

    options: for the models on DINOv2.
    views, least_steps: for a small set, whose augmented views leave much more to learn.
    """

    epochs: int
    size: int
    summary: str
    options: dict[str, Any] = field(default_factory=dict)
    views: int = 600
    least_steps: int = 800


PRESETS = {
    "fast": Preset(
        24,
        320,
        "a small frozen backbone and fewer RoIs: real time on a small computer",
        {
            "backbone": "dinov2-mobilenet",
            "encoding": "surface-fast",
            "depth_size": 160,
            "prune": True,
        },
        views=1200,
        least_steps=1600,
    ),
    "quick": Preset(16, 336, "a frozen backbone: minutes on a laptop"),
    "full": Preset(
        48,
        560,
        "a fine-tuned backbone, larger images and augmentation, for a GPU",
        {"backbone_rate": 0.01, "learning_rate": 3e-3, "hold_backbone": 0.1, "augment": "full"},
    ),
}

# The detectors that train their backbone at the full rate need gentler steps than `closeup`.
FINE_TUNING = {
    "backbone": "resnet50",
    "optimizer": "adamw",
    "learning_rate": 2e-4,
    "backbone_rate": 1.0,
    "weight_decay": 0.05,
}
TRANSFORMERS = {"learning_rate": 5e-5}


class Shape(NamedTuple):
    """What a recipe is scaled to. Sides are in the images' own pixels.

    small_object: the side of a small object, as a share of its image's short side.
    crowd: the objects in a full frame.
    variety: from 0 for one fixed view to 1 for unrelated scenes.
    """

    frames: int
    short_side: int
    small_object: float = 1.0
    crowd: int = 0
    variety: float = 0.0


def names_checkpoint(detector: str) -> bool:
    """Whether `--detector` is a hub id or a folder's path, and not one of our names."""
    return "/" in detector or os.sep in detector


def with_defaults(
    kind: type[S], given: Mapping[str, Any], has_gpu: bool, own: Mapping[str, Any] | None
) -> S:
    """`given` over a model's `own` defaults, or for a model with none over the preset's."""
    name = given.get("preset") or ("full" if has_gpu else "quick")
    preset = choose(PRESETS, name, "--preset")
    defaults = {"preset": name, **(preset.options if own is None else own)}
    return build(kind, defaults | {k: v for k, v in given.items() if v is not None})


def choose_recipe(given: Mapping[str, Any], has_gpu: bool) -> Recipe:
    detector, own = str(given.get("detector") or "closeup"), None
    if Path(detector, "config.json").is_file():
        given = {**given, "detector": (detector := str(Path(detector).resolve()))}
    if detector != "closeup":
        own = FINE_TUNING | (TRANSFORMERS if names_checkpoint(detector) else {})
    if given.get("fusion") == "split-hha" and not given.get("encoding"):
        given = {**given, "encoding": "hha"}
    return with_defaults(Recipe, given, has_gpu, own)


def scale_schedule(schedule: S, shape: Shape) -> S:
    """Fill in `steps` and `size`. Four times the frames get twice the steps."""
    preset = PRESETS[schedule.preset]
    steps_per_epoch = math.ceil(shape.frames / schedule.batch_size)
    if schedule.steps is None:
        suited = preset.epochs * min(10, math.sqrt(REFERENCE_FRAMES / shape.frames))
        epochs = schedule.epochs or max(2, round(suited))
        schedule = replace(schedule, epochs=epochs, steps=epochs * steps_per_epoch)
    else:
        schedule = replace(schedule, epochs=math.ceil(schedule.steps / steps_per_epoch))
    if schedule.size:
        return schedule
    usual = min(preset.size, max(SMALLEST_SIZE, shape.short_side))
    needed = min(SMALLEST_OBJECT / shape.small_object, MOST_ENLARGED * preset.size)
    size = max(usual, round(needed / 16) * 16)
    longest = schedule.max_size
    if longest == Schedule.max_size:
        longest = min(4096, longest * size // usual)
    return replace(schedule, size=size, max_size=longest)


def scale_to_data(recipe: Recipe, shape: Shape) -> Recipe:
    """Fill in what depends on the data: the schedule, the proposals and the augmentation."""
    preset = PRESETS[recipe.preset]
    strength = (LARGE_SET - shape.frames * (1 + shape.variety)) / (LARGE_SET - SMALL_SET)
    strength = min(1.0, max(0.0, strength))
    scaled, fresh = scale_schedule(recipe, shape), recipe.augment == "full"
    assert scaled.steps is not None
    augmented = recipe.compose != 0 if fresh else recipe.views != 0
    if augmented and not (recipe.steps or recipe.epochs):
        least = round(preset.least_steps * Recipe.batch_size / recipe.batch_size)
        scaled = scale_schedule(replace(recipe, steps=max(scaled.steps, least)), shape)
    assert scaled.steps is not None
    views = 0 if fresh else recipe.views
    if views is None:
        draws = scaled.steps * recipe.batch_size
        views = min(50 * round(strength * preset.views / 50), draws // DRAWS_PER_VIEW)
    compose = recipe.compose
    if compose is None:
        compose = round(COMPOSED * strength, 1) if fresh else COMPOSED
    return replace(
        scaled,
        candidates=recipe.candidates or min(1000, max(FEWEST_CANDIDATES, 2 * shape.crowd)),
        views=views,
        compose=compose if fresh or views else 0.0,
    )
