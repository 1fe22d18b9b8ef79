"""A backbone with depth fused before or after it: the start of every fine-tuned detector."""

from __future__ import annotations

from collections import OrderedDict
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelMaxPool

from rgbdet.models.backbone import Backbone, Standardise
from rgbdet.models.devices import autocast
from rgbdet.models.interface import ModelSpec
from rgbdet.models.merges import TwoStreams
from rgbdet.models.streams import depth_stream
from rgbdet.structures.batch import Batch

COARSEST = 32


class Inputs(NamedTuple):
    """Standardised, and padded with zeros to a multiple of the coarsest stride."""

    image: Tensor
    depth: Tensor | None


class Trunk(nn.Module):
    """Fuses at the sites `input` and `backbone`, and leaves later sites to its detector."""

    def __init__(self, backbone: Backbone, model_spec: ModelSpec) -> None:
        super().__init__()
        fusion, self.site = model_spec.fusion, model_spec.fusion.site
        self.standardise = Standardise(backbone.statistics)
        self.body: nn.Module = backbone
        self.channels, self.strides = backbone.channels, backbone.strides
        # Forked, so that one seed initialises the later layers alike with and without depth.
        with torch.random.fork_rng(devices=[]):
            if self.site == "input":
                merge = fusion.merge(3, model_spec.depth_channels)
                self.entry = TwoStreams(nn.Identity(), nn.Identity(), [merge])
                if merge.channels != 3:
                    backbone.new_weights = (widen(backbone, merge.channels).weight,)
            elif self.site == "backbone":
                stream = depth_stream(model_spec, backbone)
                merges = list(map(fusion.merge, backbone.channels, stream.channels))
                self.body = TwoStreams(backbone, stream, merges)
                self.channels = tuple(merge.channels for merge in merges)

    def inputs(self, batch: Batch) -> Inputs:
        image = self.standardise(batch.image).mul_(batch.inside)
        rows, columns = (COARSEST - 1 - (n - 1) % COARSEST for n in image.shape[2:])
        padding = 0, columns, 0, rows
        depth = None if batch.depth is None else F.pad(batch.depth[:, :-1], padding)
        return Inputs(F.pad(image, padding), depth)

    def forward(self, inputs: Inputs) -> list[Tensor]:
        if self.site == "backbone":
            return autocast(self.body, inputs.image, *inputs)
        image = self.entry(*inputs) if self.site == "input" else inputs.image
        return autocast(self.body, image, image)


def widen(backbone: Backbone, channels: int) -> nn.Conv2d:
    """Let the first conv take more channels. It keeps its RGB filters, and all of it trains."""
    conv = next(module for module in backbone.modules() if isinstance(module, nn.Conv2d))
    added = F.pad(conv.weight.detach(), (0, 0, 0, 0, 0, channels - conv.in_channels))
    conv.weight, conv.in_channels = nn.Parameter(added), channels
    return conv


class Pyramid(nn.Module):
    """A feature pyramid: five maps of `width` channels at strides 4 to 64."""

    def __init__(self, channels: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.fpn = FeaturePyramidNetwork(list(channels), width, LastLevelMaxPool())

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        named = OrderedDict((str(n), level) for n, level in enumerate(maps))
        return list(autocast(self.fpn, maps[0], named).values())
