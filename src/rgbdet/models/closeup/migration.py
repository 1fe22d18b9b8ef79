"""The weights of `closeup` runs in formats 1 to 3, under today's names."""

from __future__ import annotations

import re

import torch
from torch import Tensor

RENAMES = {
    r"frozen\.": "feature_extractor.",
    r"dense\.": "dense_head.",
    r"closeup\.refined\.classify_cells\.": "classify_cells.",
    r"closeup\.refined\.by_depth\.tell\.": "roi_head.depth_classifier.project.",
    r"closeup\.refined\.by_depth\.": "roi_head.depth_classifier.",
    r"closeup\.refined\.fine\.": "roi_head.lateral16.",
    r"closeup\.refined\.weigh\.": "roi_head.lateral_gate.",
    r"closeup\.refined\.under_mask\.": "roi_head.mask_pooled.",
    r"closeup\.refined\.maskness": "roi_head.maskness_power",
    r"closeup\.features\.": "roi_head.lateral8.",
    r"closeup\.place": "roi_head.pos_embed",
    r"closeup\.shape\.": "roi_head.box_embed.",
    r"closeup\.summarise\.": "roi_head.bottleneck.",
    r"closeup\.meaning\.": "roi_head.centre_pooled.",
    r"closeup\.outline\.": "roi_head.box_and_mask.",
    r"closeup\.(refined\.)?": "roi_head.",
}
# Format 1 lacks these layers. Each does nothing while its weights are zero.
SINCE_FORMAT_2 = re.compile(
    r"classify_cells|roi_head\.(key|query|lateral16|lateral_gate|mask_pooled|maskness|depth_class)"
)


def renamed(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Weights of other detectors, and those that have today's names, stay as they are."""

    def rename(name: str) -> str:
        for old, new in RENAMES.items():  # `auxiliary` wraps its detector.
            if found := re.match(rf"(detector\.)?{old}", name):
                return f"{found[1] or ''}{new}{name[found.end() :]}"
        return name

    if not any(re.match(r"(detector\.)?closeup\.", name) for name in weights):
        return weights
    return {rename(name): tensor for name, tensor in weights.items()}


def absent_in_format_1(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Zeros for those of a detector's weights that format 1 did not store."""
    return {n: torch.zeros_like(tensor) for n, tensor in state.items() if SINCE_FORMAT_2.search(n)}
