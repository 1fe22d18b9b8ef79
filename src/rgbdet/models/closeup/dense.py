"""The first stage: a class and a rough box at every cell of the feature map."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.ops import generalized_box_iou_loss

from rgbdet.models.boxes import centre_and_size, corners, iou
from rgbdet.models.closeup.truth import Truth, pick
from rgbdet.models.layers import Context, conv, init_prior_bias, quality_focal_loss
from rgbdet.structures.batch import GRID, Losses, Mean

WIDTH = 128
CELLS_PER_OBJECT = 9


class Dense(NamedTuple):
    features: Tensor  # (B, WIDTH, H / 16, W / 16), for the close-up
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

    def forward(self, features: Tensor) -> Dense:
        context = self.context(features)
        hidden = self.mix(context + self.local(context))

        rows, columns = (torch.arange(n, device=hidden.device) + 0.5 for n in hidden.shape[2:])
        centres = torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], 2)
        centres = centres.flatten(0, 1) * GRID
        reach = self.locate(hidden).flatten(2).transpose(1, 2).clamp(-4, 4).exp() * (2.5 * GRID)
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], -1)
        return Dense(context, self.classify(hidden).flatten(2).transpose(1, 2), boxes, centres)


def dense_losses(dense: Dense, truth: Truth) -> Losses:
    """Each object trains the few cells near its centre that already box it best."""
    with torch.no_grad():
        centre, size = centre_and_size(truth.boxes[:, :, None])
        # An object smaller than a cell still owns the cell that it stands in.
        offset = (dense.centres - centre).abs() / size.clamp_min(GRID + 1)
        overlap = iou(dense.boxes[:, None], truth.boxes[:, :, None])
        fitness = (overlap + 0.05) * torch.exp(-4 * offset.square().sum(-1))
        fitness *= (offset.amax(-1) < 0.5) & truth.counted[..., None]
        cut = fitness.topk(min(CELLS_PER_OBJECT, fitness.shape[2]), 2).values[..., -1:]
        fitness *= fitness >= cut
        # Relative to each object's best cell, so that a small object can win one from a large.
        best, owner = (fitness / fitness.amax(2, keepdim=True).clamp_min(1e-9)).max(1)
        positive = best > 0
        quality = overlap.gather(1, owner[:, None])[:, 0].clamp_min(0.2) * positive
        cells = corners(dense.centres, torch.full_like(dense.centres, GRID / 2))
        counts = positive[..., None] | ~truth.excused(cells.expand(len(owner), -1, -1))

    naming = quality_focal_loss(dense.logits, pick(truth.classes, owner) * quality[..., None])
    placing = generalized_box_iou_loss(dense.boxes[positive], pick(truth.boxes, owner)[positive])
    return {
        "dense_class": Mean((naming * counts).sum(), positive.sum()),
        "dense_box": Mean(placing.sum(), positive.sum()),
    }
