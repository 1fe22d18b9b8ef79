"""Layers and losses that several detectors use."""

from __future__ import annotations

import math

from torch import Tensor, nn
from torch.nn import functional as F


def conv(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 0
) -> nn.Sequential:
    """Conv, group norm, ReLU. Group norm keeps a frame's result independent of its batch."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False),
        nn.GroupNorm(groups or outputs // 16, outputs),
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
