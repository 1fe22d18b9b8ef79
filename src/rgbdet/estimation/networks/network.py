"""What the trained estimators share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from rgbdet.models.devices import autocast
from rgbdet.structures.batch import GRID, Losses


class DepthNetwork(nn.Module):
    """Built from a recipe, and a function that makes a backbone with the maps that it needs.

    A `Batch` that it learns from holds true depth (B, 1, H, W), with 0 at holes. All depth is in
    units of the run's `scale`.
    """

    size_step = GRID

    def forward(self, image: Tensor) -> Tensor:
        """uint8 RGB (B, 3, H, W) to depth (B, h, w)."""
        raise NotImplementedError

    def loss(self, batch: Any) -> Losses:
        raise NotImplementedError


def autocast_in_training(owner: nn.Module, layers: Callable[[Tensor], Any], maps: Tensor) -> Any:
    """Estimates stay in float32, so that they do not depend on the device."""
    return autocast(layers, maps, maps) if owner.training else layers(maps)
