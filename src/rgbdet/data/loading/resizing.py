"""Resizing colour and depth, as arrays and inside an ONNX graph, with the same results."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rgbdet.structures import Size
from rgbdet.structures.sizes import real

SHRINKING = 0.75
"""Below this scale a picture's pixels are averaged, and above it interpolated."""


def resize_image(image: np.ndarray, size: Size, mirror: bool = False) -> np.ndarray:
    shrinks = size[0] < SHRINKING * len(image)
    return _moved(image, size, mirror, cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def resize_nearest(values: np.ndarray, size: Size, mirror: bool = False) -> np.ndarray:
    """So that no hole is blended into a distance and no edge into a slope."""
    return _moved(values, size, mirror, cv2.INTER_NEAREST_EXACT)


def _moved(array: np.ndarray, size: Size, mirror: bool, interpolation: int) -> np.ndarray:
    if array.shape[:2] != size:
        array = cv2.resize(array, size[::-1], interpolation=interpolation)
    return cv2.flip(array, 1) if mirror else array


def resize_images(images: Tensor, size: Size) -> Tensor:
    """`resize_image` of (B, 3, H, W) uint8. In an ONNX graph the result is float."""
    if not torch.jit.is_tracing():
        arrays = [resize_image(one, size) for one in images.permute(0, 2, 3, 1).cpu().numpy()]
        return torch.from_numpy(np.stack(arrays)).to(images.device).permute(0, 3, 1, 2)
    shrinks = real(size[0]) < SHRINKING * real(images.shape[2])
    resized = images.float()
    for length in size:
        resized = _window_means(resized, length, shrinks).transpose(2, 3)
    return resized.round()


def _window_means(maps: Tensor, rows: int, shrinks: Tensor) -> Tensor:
    """Averaging and interpolating are both means over a window: a new pixel's, or an old one's."""
    length = real(maps.shape[2])
    step = length / rows
    reach = torch.where(shrinks, step, torch.ones_like(step)) / 2
    centres = (torch.arange(rows).double() + 0.5) * step
    low, high = (centres - reach).clamp_min(0), (centres + reach).minimum(length)
    # Row by row, for as many rows as a window can touch.
    count: Any = (2 * reach).ceil().long() + 1
    touched = low.floor()[:, None] + torch.arange(count).double()
    shares = (high[:, None].minimum(touched + 1) - low[:, None].maximum(touched)).clamp_min(0)
    weights = (shares / (high - low)[:, None]).float()[:, None]
    return (weights @ maps[:, :, touched.minimum(length - 1).long()])[:, :, :, 0]


def resize_nearest_maps(maps: Tensor, size: Size) -> Tensor:
    """`resize_nearest` of (B, C, H, W), with OpenCV's 16-bit fractions."""
    for axis, length in enumerate(size, 2):
        old = maps.shape[axis]
        step = (old * 65536 + length // 2) // length
        index = (step // 2 - old % 2 + step * torch.arange(length, device=maps.device)) // 65536
        maps = maps.index_select(axis, index.clamp(0, old - 1))
    return maps


def resize_smoothly(maps: Tensor, size: Size) -> Tensor:
    """(B, H, W) without holes, such as estimated depth."""
    return F.interpolate(maps[:, None], list(size), mode="bilinear")[:, 0]
