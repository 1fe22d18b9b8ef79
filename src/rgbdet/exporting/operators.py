"""Equivalents of operators that ONNX lacks, or that its runtimes refuse or run slowly."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from rgbdet.data.loading import resizing
from rgbdet.structures import Size
from rgbdet.structures.sizes import real, rounded


def resize_images(images: Tensor, size: Size) -> Tensor:
    """`resizing.resize_images`, with the result as floats."""
    averages = real(size[0]) < resizing.AREA_BELOW * real(images.shape[2])
    resized = images.float()
    for length in size:
        resized = _resize_rows(resized, length, averages).transpose(2, 3)
    return resized.round()


def _resize_rows(maps: Tensor, rows: int, averages: Tensor | bool) -> Tensor:
    """Area and bilinear resizing are both means over a window: of one new pixel, or one old."""
    length = real(maps.shape[2])
    step = length / rows
    radius = (1 + averages * (step - 1)) / 2
    centres = (torch.arange(rows).double() + 0.5) * step
    low, high = (centres - radius).clamp_min(0), (centres + radius).clamp_max(length)
    taps = low.floor()[:, None] + torch.arange(rounded(2 * radius + 1.4999, 2)).double()
    overlaps = (high[:, None].minimum(taps + 1) - low[:, None].maximum(taps)).clamp_min(0)
    weights = (overlaps / (high - low)[:, None]).float()[:, None]
    return (weights @ _gather(maps, 2, taps.clamp_max(length - 1).long()))[:, :, :, 0]


def resize_nearest(maps: Tensor, size: Size) -> Tensor:
    """`resizing.resize_nearest` of (B, C, H, W), with OpenCV's 16-bit fixed-point steps."""
    for length in size:  # Always rows, since ONNX Runtime gathers single numbers slowly.
        old, new = real(maps.shape[2]), real(length)
        step = (old * 65536 + new // 2) // new
        first = step // 2 - old % 2
        index = ((first + step * torch.arange(length).double()) / 65536).floor()
        maps = maps.index_select(2, index.clamp_min(0).clamp_max(old - 1).long()).transpose(2, 3)
    return maps


def interpolate(maps: Tensor, size: Any = None, *more: Any, **settings: Any) -> Tensor:
    """`F.interpolate`, with antialiasing as two matrix products. TensorRT has no such Resize."""
    if not settings.get("antialias"):
        return F.interpolate(maps, size, *more, **settings)
    cubic = settings["mode"] == "bicubic"
    down, across = (_filter(old, new, cubic) for old, new in zip(maps.shape[2:], size, strict=True))
    return down @ maps @ across.t()


def _filter(old: int, new: int, cubic: bool) -> Tensor:
    """(new, old): a triangle or Keys's cubic about each new pixel, as wide as the larger pixel."""
    step = torch.ones(()) * old / new
    centres = (torch.arange(new).float() + 0.5) * step
    x = (torch.arange(old).float() + 0.5 - centres[:, None]).abs() / step.clamp_min(1)
    weights = (1 - x).relu()
    if cubic:
        outer = -0.5 * (x - 1) * (2 - x).relu().square()
        weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, outer)
    return weights / weights.sum(1, keepdim=True)


def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    """In the order of steps that ONNX Runtime fuses into one."""
    if approximate != "none":
        return F.gelu(x, approximate=approximate)
    return x * ((x / math.sqrt(2)).erf() + 1) * 0.5


def unfold(maps: Tensor, axis: int, size: int, step: int) -> Tensor:
    """`Tensor.unfold`, whose own `size` and `step` cannot follow the input's size."""
    starts = torch.arange(0, maps.shape[axis] - size + 1, step)
    return _gather(maps, axis, starts[:, None] + torch.arange(size)).movedim(axis + 1, -1)


def _gather(maps: Tensor, axis: int, index: Tensor) -> Tensor:
    """Indexing along one axis, as the operator that ONNX Runtime is fastest at."""
    shape = *maps.shape[:axis], *index.shape, *maps.shape[axis + 1 :]
    return maps.index_select(axis, index.flatten()).reshape(shape)


EQUIVALENTS: dict[Any, Callable[..., Tensor]] = {
    Tensor.unfold: unfold,
    resizing.resize_images: resize_images,
}
IN_DETECTORS: dict[Any, Callable[..., Tensor]] = {F.interpolate: interpolate, F.gelu: gelu}


class OnnxOperators(TorchFunctionMode):
    """Within it, calls to the functions in `equivalents` go to their equivalents."""

    def __init__(self, equivalents: dict[Any, Callable[..., Tensor]] = EQUIVALENTS) -> None:
        super().__init__()
        self.equivalents = equivalents

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.equivalents.get(func, func)(*args, **kwargs or {})
