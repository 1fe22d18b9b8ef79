"""Matching boxes to objects and sampling them, by torchvision's rules.

A whole batch goes at once and in fixed shapes, so that the host does not wait for a GPU.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from rgbdet.models.boxes import area, centre_and_size, corners, vector
from rgbdet.structures.batch import Batch

FOREGROUND, BACKGROUND, NEITHER = 1, 0, -1


class Truth(NamedTuple):
    """A batch's labels, padded to (B, M). Class 0 is the background."""

    boxes: Tensor
    labels: Tensor
    counted: Tensor
    ignored: Tensor
    batch: Batch

    @classmethod
    def of(cls, batch: Batch, masks: bool) -> Truth:
        def padded(column: str) -> Tensor:
            rows = [getattr(target, column) for target in batch.targets]
            # One more image, of one row, so that there is a row even if there is no object.
            return pad_sequence([*rows, rows[0].new_zeros(1, *rows[0].shape[1:])], True)[:-1]

        boxes = padded("boxes")
        present = area(boxes) > 0
        counted = present & ~padded("ignored")
        if masks:  # Then an object that has only a box is neither object nor background.
            counted &= padded("has_mask")
        return cls(boxes, padded("labels") + 1, counted, present & ~counted, batch)


def shared_areas(first: Tensor, second: Tensor) -> Tensor:
    """Of boxes (B, M, 4) and (B, N, 4): (B, M, N). An axis at a time, to save memory."""
    a, b = first.mT.contiguous()[..., None], second.mT.contiguous()[:, :, None]
    width, height = (
        torch.minimum(a[:, n + 2], b[:, n + 2]).sub_(torch.maximum(a[:, n], b[:, n])).clamp_min_(0)
        for n in (0, 1)
    )
    return width.mul_(height)


def match(
    boxes: Tensor, truth: Truth, low: float, high: float, best_too: bool = False
) -> tuple[Tensor, Tensor]:
    """For boxes (B, N, 4): each one's kind, by its greatest IoU, and the row of that object.

    best_too: an object's best boxes are foreground however low their IoU.
    """
    shared, areas = shared_areas(truth.boxes, boxes), area(boxes)[:, None]
    on_ignored = ((shared > areas / 2) & truth.ignored[..., None]).any(1)
    union = (area(truth.boxes)[..., None] + areas).sub_(shared).clamp_min_(1e-6)
    overlap = shared.div_(union).mul_(truth.counted[..., None])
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
    luck = batch.random(kinds.shape[1])
    drawn = (luck * (kinds == FOREGROUND)).topk(min(int(count * share), kinds.shape[1]))
    rank = (luck * (kinds == BACKGROUND)).scatter_add(1, drawn.indices, 2 * drawn.values.sign())
    rank, columns = rank.topk(min(count, kinds.shape[1]))
    return columns, kinds.gather(1, columns).masked_fill(rank == 0, NEITHER)


def take(boxes: Tensor, columns: Tensor) -> Tensor:
    """Boxes (B, N, 4) at `columns` (B, K)."""
    return boxes.gather(1, columns[..., None].expand(-1, -1, 4))


def moved(boxes: Tensor, deltas: Tensor, largest_log_scale: float) -> Tensor:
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
