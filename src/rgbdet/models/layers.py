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


class Context(nn.Module):
    """A small U-Net. At strides 32 and 64, 3x3 convs give a wide receptive field cheaply."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(channels, width, 1)
        self.down32 = nn.Sequential(nn.AvgPool2d(2, ceil_mode=True), conv(width, width))
        self.down64 = nn.Sequential(conv(width, width, stride=2), conv(width, width))
        self.up32 = conv(width, width)

    def context(self, features: Tensor) -> Tensor:
        at16 = self.project(features)
        at32 = self.down32(at16)
        at32 = self.up32(at32 + enlarge(self.down64(at32), at32))
        return at16 + enlarge(at32, at16)


def channel_dropout(maps: Tensor, uniform: Tensor, share: float) -> Tensor:
    """Dropout of whole channels, by `uniform` (B, C) from 0 to 1."""
    return maps * ((uniform >= share) / (1 - share))[..., None, None]


def init_prior_bias(bias: Tensor | None, probability: float) -> None:
    assert bias is not None
    nn.init.constant_(bias, math.log(probability / (1 - probability)))


def quality_focal_loss(logits: Tensor, quality: Tensor) -> Tensor:
    """Focal loss towards soft targets (Li et al. 2020), for each element."""
    entropy = F.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    return entropy * (logits.sigmoid() - quality).square()
