"""Non-maximum suppression of many groups of boxes at once."""

from __future__ import annotations

import torch
from torch import Tensor
from torchvision.ops import nms

from rgbdet.models.boxes import area
from rgbdet.models.rcnn.sampling import shared_areas

LARGEST_MATRIX, ROUNDS_AT_ONCE = 2048, 12


def survivors(boxes: Tensor, valid: Tensor, threshold: float) -> Tensor:
    """Of groups of boxes (G, K, 4), best first, those of `valid` (G, K) that NMS keeps."""
    one_by_one = boxes.device.type == "cpu" or boxes.shape[1] > LARGEST_MATRIX
    return (_greedy if one_by_one else _by_matrix)(boxes, valid, threshold)


def _greedy(boxes: Tensor, valid: Tensor, threshold: float) -> Tensor:
    kept = torch.zeros_like(valid)
    for group, own in enumerate(valid):
        rows = own.nonzero()[:, 0]
        kept[group, rows[nms(boxes[group, rows], -rows.float(), threshold)]] = True
    return kept


def _by_matrix(boxes: Tensor, valid: Tensor, threshold: float) -> Tensor:
    """Cluster-NMS (Zheng et al. 2020): the greedy result is the fixed point of a matrix product."""
    areas = area(boxes) * (threshold / (1 + threshold))
    over = shared_areas(boxes, boxes).sub_(areas[:, None]) > areas[..., None]
    suppresses = over.triu(1).half()
    allowed = kept = valid[:, None].half()
    while True:
        for _ in range(ROUNDS_AT_ONCE):
            before, kept = kept, allowed.masked_fill(kept.bmm(suppresses) > 0, 0)
        if (kept == before).all():
            return kept[:, 0] > 0
