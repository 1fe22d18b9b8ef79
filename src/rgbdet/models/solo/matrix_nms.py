"""Matrix NMS: scores decay by overlap with better masks, all at once."""

from __future__ import annotations

import torch
from torch import Tensor

SIGMA = 2.0


def matrix_nms(masks: Tensor, labels: Tensor, scores: Tensor) -> Tensor:
    """The decayed scores of binary masks (N, h, w) that are sorted best first."""
    flat = masks.flatten(1).float()
    shared, sizes = flat @ flat.t(), flat.sum(1)
    overlap = shared / (sizes + sizes[:, None] - shared).clamp_min(1)
    overlap = (overlap * (labels == labels[:, None])).triu(1)  # [i, j]: i is the better one.
    # A mask that is itself suppressed suppresses others less.
    suppressed = overlap.amax(0)[:, None]
    return scores * torch.exp(-SIGMA * (overlap**2 - suppressed**2)).amin(0)
