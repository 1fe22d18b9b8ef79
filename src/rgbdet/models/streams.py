"""Depth streams: the networks on depth before it is fused with RGB. Each acts as a backbone."""

from __future__ import annotations

import copy
from dataclasses import replace

import torch
from torch import Tensor, nn

from rgbdet.models.backbone import Backbone, build_backbone
from rgbdet.models.backbone_specs import BACKBONES
from rgbdet.models.interface import ModelSpec

LIGHT = BACKBONES["resnet18"]


class OnDepth(Backbone):
    """An RGB backbone on an encoding. A single channel is repeated."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone, self.channels, self.strides = backbone, backbone.channels, backbone.strides

    def forward(self, depth: Tensor) -> list[Tensor]:
        return self.backbone(depth.expand(-1, 3, -1, -1))


class Split(Backbone):
    """A backbone for each channel, with their maps concatenated."""

    def __init__(self, like: Backbone, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(OnDepth(copy.deepcopy(like)) for _ in range(channels))
        self.channels, self.strides = tuple(channels * n for n in like.channels), like.strides

    def forward(self, depth: Tensor) -> list[Tensor]:
        maps = [branch(one) for branch, one in zip(self.branches, depth.split(1, 1), strict=True)]
        return [torch.cat(level, 1) for level in zip(*maps, strict=True)]


class Raw(nn.Module):
    """No backbone: the depth at the middle of each cell, through a 1x1 conv to the map's width."""

    def __init__(self, like: Backbone, channels: int) -> None:
        super().__init__()
        self.widen = nn.ModuleList(nn.Conv2d(channels, n, 1) for n in like.channels)
        self.channels, self.strides = like.channels, like.strides

    def forward(self, depth: Tensor) -> list[Tensor]:
        pairs = zip(self.widen, self.strides, strict=True)
        return [conv(depth[..., n // 2 :: n, n // 2 :: n]) for conv, n in pairs]


def light_stream(model_spec: ModelSpec, strides: tuple[int, ...]) -> Backbone:
    spec = LIGHT if model_spec.spec.weights else replace(LIGHT, weights=None)
    return OnDepth(build_backbone(spec, model_spec.load, strides))


def depth_stream(model_spec: ModelSpec, rgb: Backbone) -> Backbone | Raw:
    """The fusion's stream, with a map for each of `rgb`'s."""
    stream, channels = model_spec.fusion.stream, model_spec.depth_channels
    if stream == "twin":
        return OnDepth(copy.deepcopy(rgb))
    if stream == "light":
        return light_stream(model_spec, rgb.strides)
    return (Split if stream == "split" else Raw)(rgb, channels)
