"""transformers' depth image processors as tensor operations, whose sizes an export keeps variable.

The processors themselves compute sizes in Python, which tracing would freeze.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from PIL.Image import Resampling
from torch import Tensor
from torch.nn import functional as F

from rgbdet.structures import Size
from rgbdet.structures.sizes import real


def preprocess(processor: Any, images: Tensor, zoom: int) -> Tensor:
    """uint8 RGB (B, 3, H, W) to the model's `pixel_values`."""
    pixels = images.float()
    mode = "bicubic" if processor.resample == Resampling.BICUBIC else "bilinear"
    if _is_zoedepth(processor):
        rows, columns = _padding(processor, (images.shape[2], images.shape[3]))
        pixels = F.pad(pixels, (columns, columns, rows, rows), mode="reflect")
        size = _input_size(processor, pixels, zoom)
        pixels = F.interpolate(pixels, size, mode=mode, align_corners=True)
    else:
        size = _input_size(processor, pixels, zoom)
        pixels = F.interpolate(pixels, size, mode=mode, antialias=True).clamp(0, 255)
    if processor.do_rescale:
        pixels = pixels * processor.rescale_factor
    if processor.do_normalize:
        mean, std = processor.image_mean, processor.image_std
        pixels = (pixels - torch.tensor(mean).view(-1, 1, 1)) / torch.tensor(std).view(-1, 1, 1)
    return pixels


def postprocess(processor: Any, depth: Tensor, size: Size) -> Tensor:
    """Crop ZoeDepth's padding from (B, h, w). size: that of the image."""
    if not _is_zoedepth(processor):
        return depth
    rows, columns = _padding(processor, size)
    padded = [size[0] + 2 * rows, size[1] + 2 * columns]
    depth = F.interpolate(depth[:, None], padded, mode="bicubic")[:, 0]
    return depth[:, rows : rows + size[0], columns : columns + size[1]]


@contextmanager
def variable_head_size(model: Any, pixels: Tensor) -> Iterator[None]:
    """Depth Anything's head upsamples to a Python int's size. This does it again, to a tensor's."""
    if model.config.model_type != "depth_anything":
        yield
        return
    maps, patch = list[Tensor](), model.config.patch_size
    size = [side // patch * patch for side in pixels.shape[2:]]

    def upsampled(*_: Any) -> Tensor:
        return F.interpolate(maps.pop(), size, mode="bilinear", align_corners=True)

    with (
        model.head.conv1.register_forward_hook(lambda _module, _inputs, out: maps.append(out)),
        model.head.conv2.register_forward_pre_hook(upsampled),
    ):
        yield


def _is_zoedepth(processor: Any) -> bool:
    return type(processor).__name__.startswith("ZoeDepth")


def _padding(processor: Any, size: Size) -> list[Any]:
    return [((real(side) / 2).sqrt() * (3 if processor.do_pad else 0)).long() for side in size]


def _input_size(processor: Any, pixels: Tensor, zoom: int) -> list[Any]:
    sides, wanted = [real(side) for side in pixels.shape[2:]], dict(processor.size or {})
    if not wanted.get("height"):  # GLPN only rounds down.
        return [(side / processor.size_divisor).long() * processor.size_divisor for side in sides]
    scales = [zoom * wanted["height"] / sides[0], zoom * wanted["width"] / sides[1]]
    if getattr(processor, "keep_aspect_ratio", False):  # The scale that is nearer to 1 wins.
        scales = [torch.where((1 - scales[1]).abs() < (1 - scales[0]).abs(), *scales[::-1])] * 2
    step = getattr(processor, "ensure_multiple_of", 1)
    return [
        ((s * side / step).round() * step).long() for s, side in zip(scales, sides, strict=True)
    ]
