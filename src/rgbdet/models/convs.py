"""Convs that give the same numbers in less time. Their weights keep their names."""

from __future__ import annotations

from typing import Any, TypeVar

from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn
from torchvision.ops import FrozenBatchNorm2d

from rgbdet.models.winograd import suits, winograd

M = TypeVar("M", bound=nn.Module)


class QuickConv(nn.Conv2d):
    """Takes in the frozen norm after it, if any, and trains by Winograd's method where it pays."""

    norm: tuple[FrozenBatchNorm2d, ...] = ()  # In a tuple, so that it is stored only once.

    def forward(self, maps: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        for norm in self.norm:
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            weight = weight * scale[:, None, None, None]
            bias = norm.bias - norm.running_mean * scale
        if self.training and suits(self, maps):
            return winograd(maps, weight, bias)
        return self._conv_forward(maps, weight, bias)


class _Folded(FrozenBatchNorm2d):
    def forward(self, maps: Tensor) -> Tensor:
        return maps


def quicken(network: M) -> M:
    for part in network.modules():
        if type(part) is nn.Conv2d:
            part.__class__ = QuickConv
    return network


def fold_norms(network: M) -> M:
    """Let a ResNet's convs do the work of their frozen norms, to save two passes over memory."""
    blocks = [part for part in network.modules() if isinstance(part, BasicBlock | Bottleneck)]
    for part in [network, *blocks] if blocks else ():  # The stem's layers are named as a block's.
        pairs: list[Any] = [
            (getattr(part, f"conv{n}", None), getattr(part, f"bn{n}", None)) for n in "123"
        ]
        if shortcut := getattr(part, "downsample", None):
            pairs.append(tuple(shortcut)[-2:])
        for conv, norm in pairs:
            if type(conv) is nn.Conv2d and conv.bias is None and type(norm) is FrozenBatchNorm2d:
                conv.__class__, norm.__class__ = QuickConv, _Folded
                conv.norm = (norm,)  # type: ignore[assignment]
    return network
