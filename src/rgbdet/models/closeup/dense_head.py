"""The first stage: class logits and a rough box at every cell of the feature map."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rgbdet.models.layers import Context, conv, init_prior_bias
from rgbdet.structures.batch import GRID

WIDTH = 128


class DenseOutput(NamedTuple):
    features: Tensor  # (B, WIDTH, H / 16, W / 16), for the RoI head
    logits: Tensor  # (B, cells, classes)
    boxes: Tensor  # (B, cells, 4)
    centres: Tensor  # (cells, 2)


class DenseHead(Context):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__(channels, WIDTH)
        self.local = nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=WIDTH)
        self.mix = conv(WIDTH, WIDTH, 1)
        self.classify = nn.Conv2d(WIDTH, classes, 1)
        self.locate = nn.Conv2d(WIDTH, 4, 1)
        init_prior_bias(self.classify.bias, 0.01)
        nn.init.normal_(self.locate.weight, std=0.01)

    def forward(self, features: Tensor) -> DenseOutput:
        context = self.context(features)
        hidden = self.mix(context + self.local(context))
        rows, columns = (torch.arange(n, device=hidden.device) + 0.5 for n in hidden.shape[2:])
        centres = torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], 2)
        centres = centres.flatten(0, 1) * GRID
        reach = self.locate(hidden).flatten(2).transpose(1, 2).clamp(-4, 4).exp() * (2.5 * GRID)
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], -1)
        logits = self.classify(hidden).flatten(2).transpose(1, 2)
        return DenseOutput(context, logits, boxes, centres)
