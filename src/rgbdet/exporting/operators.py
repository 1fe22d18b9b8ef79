"""Equivalents that ONNX can express, of OpenCV's resizing and of `Tensor.unfold`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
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


def _resize_rows(maps: Tensor, rows: int, averages: Tensor) -> Tensor:
    """Area and bilinear resizing are both means over a window: of one new pixel, or one old."""
    length = real(maps.shape[2])
    step = length / rows
    radius = torch.where(averages, step, torch.ones_like(step)) / 2
    centres = (torch.arange(rows).double() + 0.5) * step
    low, high = (centres - radius).clamp_min(0), (centres + radius).minimum(length)
    taps = low.floor()[:, None] + torch.arange(rounded((2 * radius).ceil() + 1, 2)).double()
    overlaps = (high[:, None].minimum(taps + 1) - low[:, None].maximum(taps)).clamp_min(0)
    weights = (overlaps / (high - low)[:, None]).float()[:, None]
    return (weights @ _gather(maps, 2, taps.minimum(length - 1).long()))[:, :, :, 0]


def resize_nearest(maps: Tensor, size: Size) -> Tensor:
    """`resizing.resize_nearest` of (B, C, H, W), with OpenCV's 16-bit fixed-point steps."""
    for axis, length in enumerate(size, 2):
        old, new = real(maps.shape[axis]), real(length)
        step = ((old * 65536 + (new / 2).floor()) / new).floor()
        first = (step / 2).floor() - old % 2
        index = ((first + step * torch.arange(length).double()) / 65536).floor()
        maps = maps.index_select(axis, index.clamp_min(0).minimum(old - 1).long())
    return maps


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


class OnnxOperators(TorchFunctionMode):
    """Within it, calls to the functions in EQUIVALENTS go to their equivalents."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return EQUIVALENTS.get(func, func)(*args, **kwargs or {})
