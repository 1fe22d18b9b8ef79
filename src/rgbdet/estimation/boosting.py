"""Merging two passes (after Miangoleh et al. 2021): low resolution for layout, high for edges."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional as F

from rgbdet.data.loading.resizing import resize_smoothly

DETAIL = 8
"""What is finer than about this many pixels comes from the pass at high resolution."""


def merge_passes(coarse: Tensor, fine: Tensor, in_ratios: bool) -> Tensor:
    """Both are (B, H, W). `in_ratios`: they are distances, so they are merged as logarithms."""
    if in_ratios:
        return merge_passes(coarse.clamp_min(1e-9).log(), fine.clamp_min(1e-9).log(), False).exp()
    a, b = (one - one.mean((1, 2), keepdim=True) for one in (coarse, fine))
    spreads = [(one * one).mean((1, 2), keepdim=True) for one in (a, b)]
    fine = b * (spreads[0] / spreads[1].clamp_min(1e-12)).sqrt()
    gap = F.avg_pool2d((coarse - fine)[:, None], DETAIL // 2, ceil_mode=True)
    gap = F.avg_pool2d(gap, 3, 1, 1, count_include_pad=False)[:, 0]
    return fine + resize_smoothly(gap, (coarse.shape[1], coarse.shape[2]))
