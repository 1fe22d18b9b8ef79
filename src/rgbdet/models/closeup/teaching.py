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
from rgbdet.models.layers import quality_loss
from rgbdet.structures.batch import Target

JITTERED, PROPOSED = 5, 4
MATCH_IOU = 0.35


def practice_boxes(candidates: Tensor, truth: Truth) -> Tensor:
    """(B, K, 4): jittered true boxes, and a draw from the dense head's candidates, best first."""
    ranks = torch.arange(candidates.shape[1], device=candidates.device)
    odds = (1 / (ranks + 2.0)).expand(len(candidates), -1)
    drawn = pick(candidates, odds.multinomial(JITTERED + PROPOSED, replacement=False))
    chosen = (truth.counted + 1e-9).multinomial(JITTERED, replacement=True)
    true = pick(truth.boxes, chosen)
    strength = 0.03 + 0.15 * torch.rand_like(true[..., :1])
    jittered = true + torch.randn_like(true) * strength * centre_and_size(true)[1].repeat(1, 1, 2)
    jittered = torch.where(truth.counted.any(1)[:, None, None], jittered, drawn[:, PROPOSED:])
    return torch.cat([jittered, drawn[:, :PROPOSED]], 1)


def closeup_losses(
    look: Look, boxes: Tensor, truth: Truth, targets: list[Target], masks: bool
) -> dict[str, Tensor]:
    """Losses of the close-ups of `boxes`."""
    overlap, owner = (iou(boxes[:, :, None], truth.boxes[:, None]) * truth.counted[:, None]).max(2)
    matched = overlap >= MATCH_IOU
    matches = matched.sum().clamp_min(1)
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
        "class": (quality_loss(look.logits, quality) * counts).sum() / matches,
        "sides": -0.25 * (nearness * look.sides).sum(3).mean(2)[matched].sum() / matches,
        "box": 2 * (1 - iou(look.boxes, wanted))[matched].sum() / matches,
    }
    if masks:
        losses["mask"] = _mask_loss(look, owner, matched, targets) / matches
    return losses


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
    return 2 * entropy.mean((2, 3))[counts].sum()
