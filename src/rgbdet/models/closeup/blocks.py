"""Layers and losses that both stages use."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Conv, group norm, ReLU. Group norm keeps a frame's result independent of its batch."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False),
        nn.GroupNorm(outputs // 16, outputs),
        nn.ReLU(inplace=True),
    )


def enlarge(coarse: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(coarse, like.shape[-2:], mode="nearest")


def start_unlikely(bias: Tensor | None, probability: float) -> None:
    assert bias is not None
    nn.init.constant_(bias, math.log(probability / (1 - probability)))


def quality_loss(logits: Tensor, quality: Tensor) -> Tensor:
    """Focal loss towards soft targets (Li et al. 2020), for each element."""
    entropy = F.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    return entropy * (logits.sigmoid() - quality).square()


def centre_and_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def corners(centre: Tensor, size: Tensor) -> Tensor:
    return torch.cat([centre - size / 2, centre + size / 2], -1)


def intersection(a: Tensor, b: Tensor) -> Tensor:
    """The shared area of boxes (..., 4), which broadcast."""
    sides = torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])
    return sides[..., 0].clamp_min(0) * sides[..., 1].clamp_min(0)


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared).clamp_min(1e-6)


def clip(boxes: Tensor, limits: Tensor) -> Tensor:
    """Keep boxes (B, K, 4) inside pictures of `limits` (B, 2: width, height), 2 px or larger."""
    limits = limits[:, None]
    low = torch.minimum(boxes[..., :2].clamp_min(0), limits - 2)
    return torch.cat([low, torch.maximum(torch.minimum(boxes[..., 2:], limits), low + 2)], -1)
