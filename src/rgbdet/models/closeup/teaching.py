"""Which boxes the close-up practises on, and what it should have said about them."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F

from rgbdet.models.boxes import centre_and_size, iou
from rgbdet.models.closeup import crops
from rgbdet.models.closeup.crops import SIDE
from rgbdet.models.closeup.look import Look
from rgbdet.models.closeup.truth import Truth, pick
from rgbdet.models.layers import quality_focal_loss
from rgbdet.structures.batch import GRID, Batch, Losses, Mean, Target

JITTERED, PROPOSED = 5, 4
MATCH_IOU = 0.35
UNKNOWN = -1


def practice_boxes(candidates: Tensor, truth: Truth, batch: Batch) -> Tensor:
    """(B, K, 4): jittered true boxes, and a draw from the dense head's candidates, best first."""
    ranks = torch.arange(candidates.shape[1], device=candidates.device)
    # Drawn without replacement, with odds of 1 / (rank + 2).
    keys = batch.random(len(ranks)).log() * (ranks + 2)
    drawn = pick(candidates, keys.topk(JITTERED + PROPOSED).indices)
    counts = truth.counted.cumsum(1)
    nth = (batch.random(JITTERED) * counts[:, -1:]).long()
    true = pick(truth.boxes, (counts[:, None] > nth[..., None]).float().argmax(2))
    noise = 2**0.5 * (2 * batch.random(JITTERED, 4) - 1).erfinv()
    strength = 0.03 + 0.15 * batch.random(JITTERED, 1)
    jittered = true + noise * strength * centre_and_size(true)[1].repeat(1, 1, 2)
    jittered = torch.where(truth.counted.any(1)[:, None, None], jittered, drawn[:, PROPOSED:])
    return torch.cat([jittered, drawn[:, :PROPOSED]], 1)


def closeup_losses(
    look: Look, boxes: Tensor, truth: Truth, targets: list[Target], masks: bool
) -> Losses:
    """Losses of the close-ups of `boxes`."""
    overlap, owner = (iou(boxes[:, :, None], truth.boxes[:, None]) * truth.counted[:, None]).max(2)
    matched = overlap >= MATCH_IOU
    matches = matched.sum()
    wanted = pick(truth.boxes, owner)

    # A class scores by how well the refined box fits the best object of that class.
    fit = iou(look.boxes.detach()[:, :, None], truth.boxes[:, None]) * truth.counted[:, None]
    quality = (fit[..., None] * truth.classes[:, None]).amax(2)
    quality = ((quality - 0.3) / 0.65).clamp(0, 1)
    counts = (quality > 0) | ~truth.excused(boxes)

    centre, size = (part.repeat(1, 1, 2) for part in centre_and_size(look.windows))
    step = (((wanted - centre) / size + 0.5) * SIDE - 0.5).clamp(0, SIDE - 1)
    nearness = (1 - (step[..., None] - torch.arange(SIDE, device=step.device)).abs()).clamp_min(0)
    losses = {
        "class": (quality_focal_loss(look.logits, quality) * counts).sum(),
        "sides": -0.25 * ((nearness * look.sides).sum(3).mean(2) * matched).sum(),
        "box": 2 * ((1 - iou(look.boxes, wanted)) * matched).sum(),
    }
    if look.depth_logits is not None:
        losses["class_by_depth"] = (quality_focal_loss(look.depth_logits, quality) * counts).sum()
    if masks:
        losses["mask"] = _mask_loss(look, owner, matched, targets)
    return {name: Mean(total, matches) for name, total in losses.items()}


def _mask_loss(look: Look, owner: Tensor, matched: Tensor, targets: list[Target]) -> Tensor:
    wanted, counts = torch.zeros_like(look.masks), torch.zeros_like(matched)
    at = crops.points(look.windows, SIDE).floor().long()
    for index, target in enumerate(targets):
        if target.masks.numel():
            height, width = target.masks.shape[1:]
            x, y = at[index].unbind(-1)
            inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            rows = owner[index].clamp_max(len(target.masks) - 1)
            pixels = target.masks[
                rows[:, None, None], y.clamp(0, height - 1), x.clamp(0, width - 1)
            ]
            wanted[index] = pixels * inside
            counts[index] = matched[index] & target.has_mask[rows]
    entropy = F.binary_cross_entropy_with_logits(look.masks, wanted, reduction="none")
    masks = look.masks.sigmoid()
    dice = 1 - (2 * (masks * wanted).sum((2, 3)) + 1) / ((masks + wanted).sum((2, 3)) + 1)
    return ((4 * entropy.mean((2, 3)) + dice) * counts).sum()


def cell_loss(logits: Tensor, batch: Batch) -> Mean:
    """Teach the dense features which class, or none, is at every eighth pixel."""
    logits, step = F.interpolate(logits, scale_factor=2, mode="bilinear"), GRID // 2
    wanted = torch.full_like(logits[:, 0], UNKNOWN, dtype=torch.long)
    for own, target in zip(wanted, batch.targets, strict=True):
        if target.masks.numel() and target.has_mask.all():
            masks = target.masks[:, step // 2 :: step, step // 2 :: step]
            covered, row = masks.max(0)
            classes = torch.where(target.ignored, UNKNOWN, target.labels + 1)[row] * covered
            own[: masks.shape[1], : masks.shape[2]] = classes
    total = F.cross_entropy(logits, wanted, ignore_index=UNKNOWN, reduction="sum")
    return Mean(total, (wanted != UNKNOWN).sum())
