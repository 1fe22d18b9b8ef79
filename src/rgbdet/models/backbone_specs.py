"""The backbones by name."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from rgbdet.storage.manifest import file_digest

DINOV2 = "dinov2"
MOBILENET = "mobilenetv4_conv_small.e2400_r224_in1k"
DINOV2_SIZES = "hidden_size", "num_hidden_layers", "num_attention_heads"
DINOV2_DEFAULTS = {"mlp_ratio": 4, "patch_size": 14, "image_size": 518}


@dataclass(frozen=True)
class BackboneSpec:
    """Enough to build a backbone without a download.

    architecture: `dinov2`, or a timm name.
    weights: the hub id or folder that it starts from; None for a random start.
    settings: for `dinov2`, its sizes, and `antialias` (true if absent): whether the position
        embedding is resized with antialiasing, which transformers does not use; `detail`
        names a CNN beside it. For a timm transformer, its constructor's `options`, and a plain
        ViT's `patch_size` and output `block`.
    digest: of the weight files, where `weights` is a folder. None in runs of 0.3.0 and earlier.
    """

    architecture: str
    weights: str | None
    settings: dict[str, Any] = field(default_factory=dict)
    digest: str | None = None

    def untrained(self) -> BackboneSpec:
        return replace(self, weights=None, digest=None)


def _dinov2(size: str, width: int, layers: int, **more: Any) -> BackboneSpec:
    settings = {
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": width // 64,
    }
    return BackboneSpec(DINOV2, f"facebook/dinov2-{size}", settings | more)


def timm_spec(name: str) -> BackboneSpec:
    return BackboneSpec(name, f"timm/{name}")


BACKBONES: dict[str, BackboneSpec] = {
    "dinov2-small": _dinov2("small", 384, 12),
    "dinov2-base": _dinov2("base", 768, 12),
    "dinov2-large": _dinov2("large", 1024, 24),
    "dinov2-mobilenet": _dinov2("small", 384, 12, detail=MOBILENET),
    "resnet18": timm_spec("resnet18.a1_in1k"),
    "resnet50": timm_spec("resnet50.a1_in1k"),
    "resnet101": timm_spec("resnet101.a1_in1k"),
    "vgg16": timm_spec("vgg16.tv_in1k"),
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
    return bytes.fromhex(file_digest(path))
