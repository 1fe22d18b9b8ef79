"""The backbones by name. Any other name is looked for as a folder, and then in timm."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from rgbdet.base.errors import RgbdetError, suggest

DINOV2 = "dinov2"
DINOV2_SIZES = "hidden_size", "num_hidden_layers", "num_attention_heads"
DINOV2_DEFAULTS = {"mlp_ratio": 4, "patch_size": 14, "image_size": 518}


@dataclass(frozen=True)
class BackboneSpec:
    """Enough to build a backbone without a download.

    architecture: `dinov2`, or a timm name.
    weights: the hub id or folder that it starts from; None for a random start.
    settings: for `dinov2`, its sizes, and `antialias` (true if absent): whether the position
        embedding is resized with antialiasing, which transformers does not use. For a timm
        transformer, its constructor's `options`, and a plain ViT's `patch_size` and output `block`.
    digest: of the weight files, where `weights` is a folder. None in runs of 0.3.0 and earlier.
    """

    architecture: str
    weights: str | None
    settings: dict[str, Any] = field(default_factory=dict)
    digest: str | None = None

    def untrained(self) -> BackboneSpec:
        return replace(self, weights=None, digest=None)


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


def weights_digest(folder: Path) -> str:
    """Of the safetensors files in a model's folder."""
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        stat = path.stat()
        digest.update(_file_digest(path.resolve(), stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino))
    return digest.hexdigest()


@cache
def _file_digest(path: Path, *_version: int) -> bytes:
    """Cached, since a study looks its backbone up for every arm."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def find_backbone(name: str, pretrained: bool = True) -> BackboneSpec:
    spec = BACKBONES.get(name) or _from_folder(Path(name)) or _from_timm(name, pretrained)
    return spec if pretrained else spec.untrained()


def _from_folder(folder: Path) -> BackboneSpec | None:
    from rgbdet.storage.files import read_json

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
    return replace(_timm(name), settings=probe(name, 32)[0])
