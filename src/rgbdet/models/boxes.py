"""Arithmetic on boxes (..., 4) of x1, y1, x2, y2."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


def centre_and_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def corners(centre: Tensor, size: Tensor) -> Tensor:
    return torch.cat([centre - size / 2, centre + size / 2], -1)


def intersection(a: Tensor, b: Tensor) -> Tensor:
    """The shared area of boxes (..., 4), which broadcast."""
    width, height = (
        (a[..., n + 2].minimum(b[..., n + 2]) - a[..., n].maximum(b[..., n])).clamp_min(0)
        for n in (0, 1)
    )
    return width * height


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared).clamp_min(1e-6)


def clip(boxes: Tensor, limits: Tensor) -> Tensor:
    """Keep boxes (B, K, 4) inside images of `limits` (B, 2: width, height), 2 px or larger."""
    limits = limits[:, None]
    low = torch.minimum(boxes[..., :2].clamp_min(0), limits - 2)
    return torch.cat([low, torch.maximum(torch.minimum(boxes[..., 2:], limits), low + 2)], -1)


def lies_on(boxes: Tensor, regions: Tensor) -> Tensor:
    """(..., K, N) bool: most of box k is inside region n."""
    shared = intersection(boxes[..., :, None, :], regions[..., None, :, :])
    return shared > area(boxes)[..., None] / 2


def vector(numbers: Iterable[Any], like: Tensor) -> Tensor:
    """`like.new_tensor(numbers)` for sizes, which an ONNX export must not freeze."""
    return torch.stack([like.new_ones(()) * number for number in numbers])
