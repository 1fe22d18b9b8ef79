"""Matrix NMS (Wang et al. 2020): scores decay by overlap with better detections, all at once."""

from __future__ import annotations

import torch
from torch import Tensor

SIGMA = 2.0


def matrix_nms(masks: Tensor, labels: Tensor, scores: Tensor) -> Tensor:
    """The decayed scores of binary masks (N, h, w) that are sorted best first."""
    flat = masks.flatten(1).float()
    shared, sizes = flat @ flat.t(), flat.sum(1)
    return decayed(scores, shared / (sizes + sizes[:, None] - shared).clamp_min(1), labels, SIGMA)


def decayed(scores: Tensor, overlap: Tensor, labels: Tensor, sigma: float) -> Tensor:
    """For detections that are sorted best first, with their overlaps (N, N)."""
    overlap = (overlap * (labels == labels[:, None])).triu(1)  # [i, j]: i is the better one.
    # A detection that is itself suppressed suppresses others less.
    suppressed = overlap.amax(0)[:, None]
    return scores * torch.exp(-sigma * (overlap**2 - suppressed**2)).amin(0)
