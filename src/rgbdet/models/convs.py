"""Faster drop-in replacements for convs and frozen batch norms. Weights keep their names."""

from __future__ import annotations

from typing import Any, TypeVar

from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn
from torchvision.ops import FrozenBatchNorm2d

from rgbdet.models.winograd import winograd, winograd_is_faster

M = TypeVar("M", bound=nn.Module)
CONV_SETTINGS = (
    "in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups",
    "padding_mode",
)  # fmt: skip


class FastConv2d(nn.Conv2d):
    """Takes over `conv`'s weights, applies `norm` too, and trains by Winograd where that pays."""

    def __init__(self, conv: nn.Conv2d, norm: FoldedBatchNorm2d | None = None) -> None:
        # On the meta device, the initial weights take no memory and draw no random numbers.
        super().__init__(**{name: getattr(conv, name) for name in CONV_SETTINGS}, device="meta")
        self.weight, self.bias = conv.weight, conv.bias
        # In a tuple, so that the norm's buffers are not saved a second time under the conv.
        self.norm = (norm,) if norm else ()
        self.train(conv.training)

    def forward(self, maps: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        for norm in self.norm:
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            weight = weight * scale[:, None, None, None]
            bias = norm.bias - norm.running_mean * scale
        if self.training and winograd_is_faster(self, maps):
            return winograd(maps, weight, bias)
        return self._conv_forward(maps, weight, bias)


class FoldedBatchNorm2d(FrozenBatchNorm2d):
    """Only holds the statistics of `norm`, which the conv before it applies."""

    def __init__(self, norm: FrozenBatchNorm2d) -> None:
        super().__init__(len(norm.weight), norm.eps)
        for name, buffer in norm.named_buffers():
            self.register_buffer(name, buffer)

    def forward(self, maps: Tensor) -> Tensor:
        return maps


def use_fast_convs(network: M) -> M:
    """In place. A conv with a forward hook stays, since its replacement would not call the hook."""
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Conv2d and not (child._forward_hooks or child._forward_pre_hooks):
                parent.add_module(name, FastConv2d(child))
    return network


def fold_norms(network: M) -> M:
    """Fold a ResNet's frozen batch norms into its convs, which saves two passes over memory."""
    blocks = [part for part in network.modules() if isinstance(part, BasicBlock | Bottleneck)]
    for part in [network, *blocks] if blocks else ():  # The stem's layers are named as a block's.
        for number in "123":
            _fold(part, f"conv{number}", f"bn{number}")
        if shortcut := getattr(part, "downsample", None):
            _fold(shortcut, *[name for name, _ in shortcut.named_children()][-2:])
    return network


def _fold(parent: nn.Module, conv_name: str, norm_name: str) -> None:
    conv: Any = getattr(parent, conv_name, None)
    norm: Any = getattr(parent, norm_name, None)
    if type(conv) is nn.Conv2d and conv.bias is None and type(norm) is FrozenBatchNorm2d:
        parent.add_module(norm_name, folded := FoldedBatchNorm2d(norm))
        parent.add_module(conv_name, FastConv2d(conv, folded))
