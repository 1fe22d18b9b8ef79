"""Matching boxes to objects and sampling them, by torchvision's rules.

A whole batch goes at once and in fixed shapes, so that the host does not wait for a GPU.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rgbdet.models.boxes import area, centre_and_size, corners, vector
from rgbdet.models.padding import padded
from rgbdet.structures.batch import Batch

FOREGROUND, BACKGROUND, NEITHER = 1, 0, -1


class RcnnTargets(NamedTuple):
    """A batch's labels, padded to (B, M). Class 0 is the background."""

    boxes: Tensor
    labels: Tensor
    counted: Tensor
    ignored: Tensor
    batch: Batch

    @classmethod
    def of(cls, batch: Batch, masks: bool) -> RcnnTargets:
        boxes = padded([target.boxes for target in batch.targets])
        present = area(boxes) > 0
        counted = present & ~padded([target.ignored for target in batch.targets])
        if masks:  # Then an object that has only a box is neither object nor background.
            counted &= padded([target.has_mask for target in batch.targets])
        labels = padded([target.labels for target in batch.targets]) + 1
        return cls(boxes, labels, counted, present & ~counted, batch)


def shared_areas(first: Tensor, second: Tensor) -> Tensor:
    """Of boxes (B, M, 4) and (B, N, 4): (B, M, N). An axis at a time, to save memory."""
    a, b = first.mT.contiguous()[..., None], second.mT.contiguous()[:, :, None]
    width, height = (
        torch.minimum(a[:, n + 2], b[:, n + 2]).sub_(torch.maximum(a[:, n], b[:, n])).clamp_min_(0)
        for n in (0, 1)
    )
    return width.mul_(height)


def match(
    boxes: Tensor, targets: RcnnTargets, low: float, high: float, best_too: bool = False
) -> tuple[Tensor, Tensor]:
    """For boxes (B, N, 4): each one's kind, by its greatest IoU, and the row of that object.

    best_too: an object's best boxes are foreground however low their IoU.
    """
    shared, areas = shared_areas(targets.boxes, boxes), area(boxes)[:, None]
    on_ignored = ((shared > areas / 2) & targets.ignored[..., None]).any(1)
    union = (area(targets.boxes)[..., None] + areas).sub_(shared).clamp_min_(1e-6)
    overlap = shared.div_(union).mul_(targets.counted[..., None])
    greatest, rows = overlap.max(1)
    foreground = greatest >= high
    if best_too:
        foreground |= (overlap == overlap.amax(2, keepdim=True).clamp_min(1e-9)).any(1)
    rest = torch.where((greatest < low) & ~on_ignored, BACKGROUND, NEITHER)
    return rest.masked_fill(foreground, FOREGROUND), rows


def sample(kinds: Tensor, batch: Batch, count: int, share: float) -> tuple[Tensor, Tensor]:
    """`count` random columns of `kinds` (B, N), and their kinds. Foreground comes first.

    It takes up to `share` of them. NEITHER fills up, where background is lacking.
    """
    uniform = batch.random(kinds.shape[1])
    drawn = (uniform * (kinds == FOREGROUND)).topk(min(int(count * share), kinds.shape[1]))
    rank = (uniform * (kinds == BACKGROUND)).scatter_add(1, drawn.indices, 2 * drawn.values.sign())
    rank, columns = rank.topk(min(count, kinds.shape[1]))
    return columns, kinds.gather(1, columns).masked_fill(rank == 0, NEITHER)


def apply_deltas(boxes: Tensor, deltas: Tensor, largest_log_scale: float) -> Tensor:
    """Boxes (..., 4) after their regression, with weights of 1."""
    centre, size = centre_and_size(boxes)
    scale = deltas[..., 2:].clamp_max(largest_log_scale).exp()
    return corners(centre + deltas[..., :2] * size, size * scale)


def box_loss(
    deltas: Tensor, boxes: Tensor, wanted: Tensor, kinds: Tensor, weights: tuple[float, ...]
) -> Tensor:
    """Summed over the foreground, whose `deltas` should move `boxes` onto `wanted`."""
    (centre, size), (true_centre, true_size) = map(centre_and_size, (boxes, wanted))
    targets = torch.cat([(true_centre - centre) / size, (true_size / size).log()], -1)
    targets = torch.where(
        (kinds == FOREGROUND)[..., None], targets * vector(weights, targets), deltas.detach()
    )
    return F.smooth_l1_loss(deltas, targets, beta=1 / 9, reduction="sum")
