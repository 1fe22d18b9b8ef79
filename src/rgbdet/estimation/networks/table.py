"""The networks that `depth train` offers, by name."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rgbdet.base.deferred import Deferred
from rgbdet.base.errors import RgbdetError, choose
from rgbdet.config.options import DepthRecipe
from rgbdet.config.presets import with_defaults


@dataclass(frozen=True)
class NetworkKind:
    """build: makes a `DepthNetwork`. defaults: its paper's recipe, or None for the preset's.

    strides: the backbone maps that it needs.
    """

    build: Callable[..., Any]
    summary: str
    defaults: dict[str, Any] | None = None
    strides: tuple[int, ...] = (16,)
    supervisions: tuple[str, ...] = ("depth",)


ADAM = {"optimizer": "adamw", "learning_rate": 1e-4, "backbone_rate": 1.0, "warmup": 0.0}
ADAM |= {"weight_decay": 0.0, "augment": "full"}

NETWORKS: dict[str, NetworkKind] = {
    "dinov2": NetworkKind(
        Deferred("rgbdet.estimation.networks.dinov2:FeatureDecoder"), "a light decoder on DINOv2"
    ),
    "hu": NetworkKind(
        Deferred("rgbdet.estimation.networks.hu:Hu"),
        "Hu et al. 2019, with its three-part loss",
        ADAM | {"backbone": "resnet50", "size": 228},
        (4, 8, 16, 32),
    ),
    "monodepth2": NetworkKind(
        Deferred("rgbdet.estimation.networks.monodepth2:Monodepth2"),
        "Godard et al. 2019, self-supervised from stereo pairs or video",
        ADAM | {"backbone": "resnet18", "size": 192, "max_size": 640, "supervision": "video"},
        (2, 4, 8, 16, 32),
        ("stereo", "video", "both"),
    ),
}


def choose_depth_recipe(given: Mapping[str, Any], has_gpu: bool) -> DepthRecipe:
    unlabelled = given.get("supervision") in NETWORKS["monodepth2"].supervisions
    name = given.get("model") or ("monodepth2" if unlabelled else "dinov2")
    kind = choose(NETWORKS, name, "--model")
    recipe = with_defaults(DepthRecipe, {**given, "model": name}, has_gpu, kind.defaults)
    if recipe.supervision not in kind.supervisions:
        cause = f"{name} does not learn from {recipe.supervision}"
        raise RgbdetError("--supervision", cause, f"It takes: {', '.join(kind.supervisions)}.")
    return recipe
