"""The first stage: a class and a rough box at every cell of the feature map."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.ops import generalized_box_iou_loss

from rgbdet.models.boxes import centre_and_size, corners, iou
from rgbdet.models.closeup.truth import Truth, pick
from rgbdet.models.layers import conv, enlarge, quality_loss, start_unlikely
from rgbdet.structures.batch import GRID

WIDTH = 128
CELLS_PER_OBJECT = 9


class Dense(NamedTuple):
    features: Tensor  # (B, WIDTH, H / 16, W / 16), for the close-up
    logits: Tensor  # (B, cells, classes)
    boxes: Tensor  # (B, cells, 4)
    centres: Tensor  # (cells, 2)


class DenseHead(nn.Module):
    """A small U-net. Its 3x3 convs work at strides 32 and 64, where they are cheap and see far."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(channels, WIDTH, 1)
        self.down32 = nn.Sequential(nn.AvgPool2d(2, ceil_mode=True), conv(WIDTH, WIDTH))
        self.down64 = nn.Sequential(conv(WIDTH, WIDTH, stride=2), conv(WIDTH, WIDTH))
        self.up32 = conv(WIDTH, WIDTH)
        self.local = nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=WIDTH)
        self.mix = conv(WIDTH, WIDTH, 1)
        self.classify = nn.Conv2d(WIDTH, classes, 1)
        self.locate = nn.Conv2d(WIDTH, 4, 1)
        start_unlikely(self.classify.bias, 0.01)
        nn.init.normal_(self.locate.weight, std=0.01)

    def forward(self, features: Tensor) -> Dense:
        at16 = self.project(features)
        at32 = self.down32(at16)
        at32 = self.up32(at32 + enlarge(self.down64(at32), at32))
        context = at16 + enlarge(at32, at16)
        hidden = self.mix(context + self.local(context))

        rows, columns = (torch.arange(n, device=hidden.device) + 0.5 for n in hidden.shape[2:])
        centres = torch.cartesian_prod(rows, columns).flip(1) * GRID
        reach = self.locate(hidden).flatten(2).mT.float().clamp(-4, 4).exp() * (2.5 * GRID)
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], -1)
        return Dense(context, self.classify(hidden).flatten(2).mT.float(), boxes, centres)


def dense_losses(dense: Dense, truth: Truth) -> dict[str, Tensor]:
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

    naming = quality_loss(dense.logits, pick(truth.classes, owner) * quality[..., None])
    placing = generalized_box_iou_loss(dense.boxes[positive], pick(truth.boxes, owner)[positive])
    positives = positive.sum().clamp_min(1)
    return {
        "dense_class": (naming * counts).sum() / positives,
        "dense_box": placing.sum() / positives,
    }
