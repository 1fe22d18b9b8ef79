"""What a timm architecture can do, found by running it on the meta device without weights."""

from __future__ import annotations

from functools import cache
from typing import Any

import timm
import torch
from torch import Tensor

from rgbdet.structures.batch import GRID

# Vision transformers take only their training size, unless they are built with one of these.
ANY_SIZE_OPTIONS: tuple[dict[str, bool], ...] = (
    {},
    {"dynamic_img_size": True},
    {"strict_img_size": False},
)
# Primes, so that a model whose windows must divide its feature maps fails.
PROBE_CELLS = 11, 13


def feature_maps(model: Any, image: Tensor) -> list[Tensor]:
    """The output of a `features_only` model, as (B, C, H, W)."""
    channels_last = getattr(model, "output_fmt", None) == "NHWC"
    return [m.permute(0, 3, 1, 2) if channels_last else m for m in model(image)]


@cache
def probe(architecture: str, multiple: int) -> tuple[dict[str, Any], tuple[int, ...]]:
    """Its `BackboneSpec.settings`, and the strides at which its maps line up with the image.

    multiple: what the sides of its images are multiples of. With no strides, it cannot be used.
    """
    for options in ANY_SIZE_OPTIONS:
        try:
            with torch.device("meta"), torch.random.fork_rng(devices=[]):
                return _run(architecture, options, multiple)
        except Exception:  # timm refuses an option or a size with many kinds of exception.
            continue
    return {}, ()


def _run(
    architecture: str, options: dict[str, Any], multiple: int
) -> tuple[dict[str, Any], tuple[int, ...]]:
    model: Any = timm.create_model(architecture, features_only=True, **options).eval()
    settings: dict[str, Any] = {"options": options} if options else {}
    info = model.feature_info
    if plain_vit := len(set(info.reduction())) == 1 < len(info.reduction()):
        multiple = info.reduction()[-1]
        settings |= {"patch_size": multiple, "block": info.out_indices[-1]}
    rows, columns = (multiple * cells for cells in PROBE_CELLS)
    maps = feature_maps(model, torch.zeros(1, 3, rows, columns))
    strides = tuple(
        stride
        for stride, channels, one in zip(info.reduction(), info.channels(), maps, strict=True)
        if one.shape[1:] == (channels, rows / stride, columns / stride)
    )
    return settings, (GRID,) if plain_vit and strides else strides
