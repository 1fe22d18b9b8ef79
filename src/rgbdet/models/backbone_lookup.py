"""From `--backbone` to its spec: one of our names, a DINOv2 folder, or a timm name."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from rgbdet.base.errors import RgbdetError, suggest
from rgbdet.models.backbone_specs import (
    BACKBONES,
    DINOV2,
    DINOV2_DEFAULTS,
    DINOV2_SIZES,
    BackboneSpec,
    timm_spec,
    weights_digest,
)
from rgbdet.storage.files import read_json


def find_backbone(name: str, pretrained: bool = True) -> BackboneSpec:
    spec = BACKBONES.get(name) or _from_folder(Path(name)) or _from_timm(name, pretrained)
    return spec if pretrained else spec.untrained()


def _from_folder(folder: Path) -> BackboneSpec | None:
    if not (folder / "config.json").is_file():
        return None
    config = read_json(folder / "config.json", dict)
    if config.get("model_type") != DINOV2 or config.get("use_swiglu_ffn"):
        cure = "Give a folder that transformers' Dinov2Model saved, or a timm name."
        raise RgbdetError(folder, "it holds no DINOv2 of size small to large", cure)
    keys = [*DINOV2_SIZES, *(key for key in DINOV2_DEFAULTS if key in config)]
    settings: dict[str, Any] = {key: config.get(key) for key in keys}
    cure = "Give the config.json that was saved with these weights."
    for key, value in settings.items():
        if not (type(value) is int or (key, type(value)) == ("mlp_ratio", float)) or value <= 0:
            cause = f"its {key} is {'missing' if value is None else f'{value!r}, which is no size'}"
            raise RgbdetError(folder / "config.json", cause, cure)
    if config["hidden_size"] % config["num_attention_heads"]:
        cause = "its hidden_size is no multiple of num_attention_heads"
        raise RgbdetError(folder / "config.json", cause, cure)
    return BackboneSpec(DINOV2, str(folder.resolve()), settings, weights_digest(folder))


def _from_timm(name: str, pretrained: bool) -> BackboneSpec:
    import timm

    from rgbdet.models.timm_probe import probe

    tags = timm.models.get_arch_pretrained_cfgs(name.partition(".")[0])
    if not timm.is_model(name) or ("." in name and name not in tags):
        cure = f"{suggest(name, BACKBONES)} Most timm names and a DINOv2 folder work too."
        raise RgbdetError("--backbone", f"unknown value {name!r}", cure)
    published = timm.models.get_pretrained_cfg(name)
    if pretrained and not (published and published.has_weights):
        cause = f"timm has no pretrained weights for {name}"
        raise RgbdetError("--backbone", cause, "Choose another, or pass --pretrained false.")
    return replace(timm_spec(name), settings=probe(name, 32)[0])
