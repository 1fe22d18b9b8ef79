"""The losses of both stages. No shape in them depends on a tensor's values."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F

from rgbdet.models.boxes import area, centre_and_size, corners, intersection, iou
from rgbdet.models.closeup import roi_crops
from rgbdet.models.closeup.dense_head import DenseOutput
from rgbdet.models.closeup.matcher import CellMatch
from rgbdet.models.closeup.roi_crops import SIDE
from rgbdet.models.closeup.roi_head import RoiOutput
from rgbdet.models.closeup.targets import PaddedTargets
from rgbdet.models.layers import quality_focal_loss
from rgbdet.models.padding import gather_rows
from rgbdet.structures.batch import GRID, Losses, Mean, Target

IGNORE_INDEX = -1


def dense_losses(dense: DenseOutput, match: CellMatch, targets: PaddedTargets) -> Losses:
    cells = corners(dense.centres, torch.full_like(dense.centres, GRID / 2))
    ignored = targets.on_ignored(cells.expand(len(match.objects), -1, -1))
    wanted = gather_rows(targets.classes, match.objects) * match.quality[..., None]
    class_loss = quality_focal_loss(dense.logits, wanted) * (match.positive[..., None] | ~ignored)
    box_loss = _giou_loss(dense.boxes, gather_rows(targets.boxes, match.objects)) * match.positive
    return {
        "dense_class": Mean(class_loss.sum(), match.positive.sum()),
        "dense_box": Mean(box_loss.sum(), match.positive.sum()),
    }


def _giou_loss(a: Tensor, b: Tensor) -> Tensor:
    """torchvision's indexes with a boolean mask, which waits for the device."""
    low, high = torch.minimum(a[..., :2], b[..., :2]), torch.maximum(a[..., 2:], b[..., 2:])
    shared = intersection(a, b)
    union = area(a) + area(b) - shared
    return 2 - shared / (union + 1e-7) - union / (area(torch.cat([low, high], -1)) + 1e-7)


def roi_losses(
    output: RoiOutput, rois: Tensor, objects: Tensor, matched: Tensor, targets: PaddedTargets
) -> Losses:
    """rois: (B, K, 4) as the head got them. objects, matched: from `match_rois`."""
    # A class scores by how well the refined box fits the best object of that class.
    fit = iou(output.boxes.detach()[:, :, None], targets.boxes[:, None]) * targets.valid[:, None]
    quality = (fit[..., None] * targets.classes[:, None]).amax(2)
    quality = ((quality - 0.3) / 0.65).clamp(0, 1)
    counted = (quality > 0) | ~targets.on_ignored(rois)

    # The distribution focal loss (Li et al. 2020): each side shares itself between two steps.
    wanted = gather_rows(targets.boxes, objects)
    centre, size = (part.repeat(1, 1, 2) for part in centre_and_size(output.windows))
    step = (((wanted - centre) / size + 0.5) * SIDE - 0.5).clamp(0, SIDE - 1)
    shares = (1 - (step[..., None] - torch.arange(SIDE, device=step.device)).abs()).clamp_min(0)
    losses = {
        "class": quality_focal_loss(output.logits, quality) * counted,
        "sides": -0.25 * (shares * output.sides).sum(3).mean(2) * matched,
        "box": 2 * (1 - iou(output.boxes, wanted)) * matched,
    }
    if output.depth_logits is not None:
        losses["class_by_depth"] = quality_focal_loss(output.depth_logits, quality) * counted
    return {name: Mean(loss.sum(), matched.sum()) for name, loss in losses.items()}


def mask_loss(output: RoiOutput, objects: Tensor, matched: Tensor, targets: list[Target]) -> Mean:
    """Cross-entropy and Dice, against the true mask inside each RoI's window."""
    wanted, counted = torch.zeros_like(output.masks), torch.zeros_like(matched)
    at = roi_crops.points(output.windows, SIDE).floor().long()
    for index, target in enumerate(targets):
        if target.masks.numel():
            height, width = target.masks.shape[1:]
            x, y = at[index, :, 0, None], at[index, :, 1, :, None]
            inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            rows = objects[index].clamp_max(len(target.masks) - 1)
            where = rows[:, None, None], y.clamp(0, height - 1), x.clamp(0, width - 1)
            wanted[index] = target.masks[where] * inside
            counted[index] = matched[index] & target.has_mask[rows]
    entropy = F.binary_cross_entropy_with_logits(output.masks, wanted, reduction="none")
    masks = output.masks.sigmoid()
    dice = 1 - (2 * (masks * wanted).sum((2, 3)) + 1) / ((masks + wanted).sum((2, 3)) + 1)
    return Mean(((4 * entropy.mean((2, 3)) + dice) * counted).sum(), matched.sum())


def semantic_loss(logits: Tensor, targets: list[Target]) -> Mean:
    """An auxiliary loss on the dense features: the class, or none, at every eighth pixel."""
    logits, step = F.interpolate(logits, scale_factor=2, mode="bilinear"), GRID // 2
    wanted = torch.full_like(logits[:, 0], IGNORE_INDEX, dtype=torch.long)
    for own, target in zip(wanted, targets, strict=True):
        if target.masks.numel():
            covered, row = target.masks[:, step // 2 :: step, step // 2 :: step].max(0)
            classes = torch.where(target.ignored, IGNORE_INDEX, target.labels + 1)[row] * covered
            # An object without a mask would count as background.
            classes = torch.where(target.has_mask.all(), classes, IGNORE_INDEX)
            own[: classes.shape[0], : classes.shape[1]] = classes
    total = F.cross_entropy(logits, wanted, ignore_index=IGNORE_INDEX, reduction="sum")
    return Mean(total, (wanted != IGNORE_INDEX).sum())
