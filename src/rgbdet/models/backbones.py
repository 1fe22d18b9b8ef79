"""The backbones by name. Any other name is looked for as a folder, and then in timm."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rgbdet.base.errors import RgbdetError, suggest

DINOV2 = "dinov2"


@dataclass(frozen=True)
class BackboneSpec:
    """Enough to build a backbone without a download.

    architecture: `dinov2`, whose sizes are in `settings`, or a timm name.
    weights: the hub id or folder that it starts from; None for a random start.
    """

    architecture: str
    weights: str | None
    settings: dict[str, Any] = field(default_factory=dict)


def _dinov2(size: str, width: int, layers: int) -> BackboneSpec:
    settings = {
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": width // 64,
    }
    return BackboneSpec(DINOV2, f"facebook/dinov2-{size}", settings)


def _timm(name: str) -> BackboneSpec:
    return BackboneSpec(name, f"timm/{name}")


BACKBONES: dict[str, BackboneSpec] = {
    "dinov2-small": _dinov2("small", 384, 12),
    "dinov2-base": _dinov2("base", 768, 12),
    "dinov2-large": _dinov2("large", 1024, 24),
    "resnet18": _timm("resnet18.a1_in1k"),
    "resnet50": _timm("resnet50.a1_in1k"),
    "resnet101": _timm("resnet101.a1_in1k"),
    "vgg16": _timm("vgg16.tv_in1k"),
}


def is_published(name: str) -> bool:
    """A folder that transformers saved, or `owner/model` where no folder `owner` is here.

    So a mistyped run, such as `runs/b` for `runs/a`, is never looked for on the hub.
    """
    if Path(name, "config.json").is_file():
        return True
    owner = re.fullmatch(r"(\w[\w.-]*)/\w[\w.-]*", name)
    return owner is not None and owner[1] != "runs" and not Path(owner[1]).exists()


def find_backbone(name: str, pretrained: bool = True) -> BackboneSpec:
    spec = BACKBONES.get(name) or _from_folder(Path(name)) or _from_timm(name)
    return spec if pretrained else replace(spec, weights=None)


def _from_folder(folder: Path) -> BackboneSpec | None:
    from rgbdet.base.files import read_json

    if not (folder / "config.json").is_file():
        return None
    config = read_json(folder / "config.json", dict)
    if config.get("model_type") != DINOV2 or config.get("use_swiglu_ffn"):
        cure = "Give a folder that transformers' Dinov2Model saved, or a timm name."
        raise RgbdetError(folder, "it holds no DINOv2 of size small to large", cure)
    keys = (*BACKBONES["dinov2-small"].settings, "mlp_ratio", "patch_size", "image_size")
    return BackboneSpec(DINOV2, str(folder.resolve()), {k: config[k] for k in keys if k in config})


def _from_timm(name: str) -> BackboneSpec:
    import timm

    if not timm.is_model(name):
        cure = f"{suggest(name, BACKBONES)} Any timm name or a DINOv2 folder works too."
        raise RgbdetError("--backbone", f"unknown value {name!r}", cure)
    return _timm(name)
