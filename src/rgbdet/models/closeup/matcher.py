"""Label assignment: which cells of the dense head, and which RoIs, answer for which object."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rgbdet.models.boxes import centre_and_size, iou
from rgbdet.models.closeup.dense_head import DenseOutput
from rgbdet.models.closeup.targets import PaddedTargets
from rgbdet.models.padding import gather_rows
from rgbdet.structures.batch import GRID, Target

CELLS_PER_OBJECT = 9
ROI_MATCH_IOU = 0.35


class CellMatch(NamedTuple):
    fitness: Tensor  # (B, N, cells): how well a cell suits an object; 0 but for its few best
    objects: Tensor  # (B, cells): the row of each cell's object
    positive: Tensor  # (B, cells) bool
    quality: Tensor  # (B, cells): the target score; 0 at negatives


@torch.no_grad()
def match_cells(dense: DenseOutput, targets: PaddedTargets, coverage: Tensor | None) -> CellMatch:
    """Each object takes the few cells near its centre that already box it best.

    coverage: from `mask_coverage`, to take only cells that lie on the object itself. In clutter
        the centre of a box often shows another object.
    """
    centre, size = centre_and_size(targets.boxes[:, :, None])
    # An object smaller than a cell still owns the cell that it stands in.
    offset = (dense.centres - centre).abs() / size.clamp_min(GRID + 1)
    overlap = iou(dense.boxes[:, None], targets.boxes[:, :, None])
    fitness = (overlap + 0.05) * torch.exp(-4 * offset.square().sum(-1))
    fitness *= (offset.amax(-1) < 0.5) & targets.valid[..., None]
    if coverage is not None:
        fitness *= coverage.square() + 1e-3
        fitness *= fitness >= 0.1 * fitness.amax(2, keepdim=True)
    fitness *= fitness >= fitness.topk(min(CELLS_PER_OBJECT, fitness.shape[2]), 2).values[..., -1:]
    # Relative to each object's best cell, so that a small object can win one from a large.
    best, objects = (fitness / fitness.amax(2, keepdim=True).clamp_min(1e-9)).max(1)
    quality = overlap.gather(1, objects[:, None])[:, 0].clamp_min(0.2) * (best > 0)
    return CellMatch(fitness, objects, best > 0, quality)


def mask_coverage(targets: list[Target], rows: int, features: Tensor) -> Tensor:
    """(B, rows, cells): the share of each cell under each object's mask; 1 if it has no mask."""
    coverage = features.new_ones(len(targets), rows, *features.shape[2:])
    for own, target in zip(coverage, targets, strict=True):
        if target.masks.numel():
            shares = F.avg_pool2d(target.masks[:, 2::4, 2::4].float(), GRID // 4)
            shares = torch.where(target.has_mask[:, None, None], shares, 1)
            own[: len(shares), : shares.shape[1], : shares.shape[2]] = shares
    return coverage.flatten(2)


def match_rois(
    boxes: Tensor, targets: PaddedTargets, preferred: Tensor | None
) -> tuple[Tensor, Tensor]:
    """For RoIs (B, K, 4): the row of each one's object, and whether it overlaps that enough.

    preferred: (B, K) the object under each RoI's anchor point, or -1. It wins over a better IoU.
    """
    overlap = iou(boxes[:, :, None], targets.boxes[:, None]) * targets.valid[:, None]
    best, objects = overlap.max(2)
    if preferred is not None:
        own = iou(boxes, gather_rows(targets.boxes, preferred.clamp_min(0)))
        objects = torch.where((preferred >= 0) & (own >= ROI_MATCH_IOU), preferred, objects)
    return objects, best >= ROI_MATCH_IOU
