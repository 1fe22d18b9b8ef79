"""Choosing the boxes that the RoI head looks at, in prediction and in training."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import nms

from rgbdet.models.boxes import centre_and_size, iou
from rgbdet.models.closeup.dense_head import DenseOutput
from rgbdet.models.closeup.matcher import CellMatch
from rgbdet.models.closeup.targets import PaddedTargets
from rgbdet.models.padding import gather_rows
from rgbdet.structures.batch import Batch
from rgbdet.structures.sizes import assume_several, smaller

CELLS_PER_PROPOSAL = 10
CONFIDENT = 0.15
"""Beyond the least number of proposals, only those with this dense score are kept."""
JITTERED, PROPOSED, TRAINING_POOL = 6, 5, 20
NMS_ROUNDS = 5


def select_proposals(
    logits: Tensor, boxes: Tensor, least: int, most: int, nms_iou: float, min_score: float | Tensor
) -> Tensor:
    """One image's cells with distinct boxes, best first, from (cells, classes) and (cells, 4)."""
    scores, cells = logits.amax(1).topk(smaller(logits.shape[0], CELLS_PER_PROPOSAL * most))
    hopeful = at_least(scores.sigmoid(), min_score)
    scores, cells = scores[hopeful], cells[hopeful]
    keep = nms(boxes[cells], scores, nms_iou)[:most]
    ranks = torch.arange(keep.shape[0], device=keep.device)
    cells = cells[keep[(ranks < least) | (scores[keep].sigmoid() > CONFIDENT)]]
    assume_several(cells.shape[0])
    return cells


def at_least(scores: Tensor, min_score: float | Tensor) -> Tensor:
    """The rows of sorted scores that reach `min_score`, and the first in any case."""
    ranks = torch.arange(scores.shape[0], device=scores.device)
    rows = ((scores >= min_score) | (ranks == 0)).nonzero()[:, 0]
    assume_several(rows.shape[0])
    return rows


def survivors(overlapping: Tensor, rounds: int) -> Tensor:
    """NMS in fixed shapes: (..., N) of 1 and 0, from (..., N, N) bool for sorted detections.

    One round is Fast NMS (Bolya et al. 2019). More converge to greedy NMS (Zheng et al. 2020).
    """
    suppresses = overlapping.float().triu(1)
    alive = 1 - suppresses.amax(-2)
    for _ in range(rounds - 1):
        alive = 1 - (suppresses * alive[..., None]).amax(-2)
    return alive


def fixed_proposals(dense: DenseOutput, count: int, nms_iou: float, rounds: int) -> Tensor:
    """(B, count) cells, best first. No shape depends on a value, so nothing waits for a GPU."""
    pool = min(dense.logits.shape[1], CELLS_PER_PROPOSAL * count)
    scores, cells = dense.logits.amax(2).topk(pool)
    boxes = gather_rows(dense.boxes, cells)
    alive = survivors(iou(boxes[:, :, None], boxes[:, None]) > nms_iou, rounds)
    return cells.gather(1, (scores - 1e3 * (1 - alive)).topk(min(pool, count)).indices)


class SampledRois(NamedTuple):
    boxes: Tensor  # (B, K, 4)
    cells: Tensor  # (B, K) the cell that each comes from
    objects: Tensor  # (B, K) the row of that cell's object, or -1


@torch.no_grad()
def sample_rois(
    dense: DenseOutput, match: CellMatch, targets: PaddedTargets, batch: Batch, nms_iou: float
) -> SampledRois:
    """Jittered true boxes, and some of the dense head's own proposals, mistakes included."""
    pool = fixed_proposals(dense, TRAINING_POOL, nms_iou, rounds=1)
    ranks = torch.arange(TRAINING_POOL, device=pool.device)
    # Drawn without replacement, with odds of 1 / (rank + 2).
    keys = batch.random(TRAINING_POOL).log() * (ranks + 2)
    cells = pool.gather(1, keys.topk(JITTERED + PROPOSED).indices % pool.shape[1])
    proposed = SampledRois(
        gather_rows(dense.boxes, cells),
        cells,
        torch.where(match.positive, match.objects, -1).gather(1, cells),
    )

    counts = targets.valid.cumsum(1)
    nth = (batch.random(JITTERED) * counts[:, -1:]).long()
    objects = (counts[:, None] > nth[..., None]).float().argmax(2)
    true = gather_rows(targets.boxes, objects)
    noise = 2**0.5 * (2 * batch.random(JITTERED, 4) - 1).erfinv()
    strength = 0.03 + 0.15 * batch.random(JITTERED, 1)
    boxes = true + noise * strength * centre_and_size(true)[1].repeat(1, 1, 2)
    # One of the object's cells, drawn by fitness.
    fitness = gather_rows(match.fitness, objects).cumsum(2)
    cells = (fitness >= batch.random(JITTERED, 1) * fitness[..., -1:]).float().argmax(2)

    # An image without objects has proposals in the place of true boxes.
    filled = counts[:, -1:] > 0
    first = (
        torch.where(filled[..., None], boxes, proposed.boxes[:, PROPOSED:]),
        torch.where(filled, cells, proposed.cells[:, PROPOSED:]),
        torch.where(filled, objects, -1),
    )
    return SampledRois(
        *(torch.cat([a, b[:, :PROPOSED]], 1) for a, b in zip(first, proposed, strict=True))
    )
