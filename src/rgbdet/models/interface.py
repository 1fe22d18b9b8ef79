"""What every detector is built from, and what it must do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from torch import nn

from rgbdet.config.options import Recipe
from rgbdet.config.presets import FEWEST_CANDIDATES
from rgbdet.models.backbone import Backbone, build_backbone
from rgbdet.models.backbone_specs import BackboneSpec
from rgbdet.models.fusions import Fusion
from rgbdet.models.head_sizes import HEADS, MAX_DETECTIONS, HeadSizes
from rgbdet.structures.batch import GRID, Batch, Losses, RawDetections


@dataclass(frozen=True)
class ModelSpec:
    """All that defines a detector. `load` is false where weights are restored or only counted."""

    recipe: Recipe
    spec: BackboneSpec
    strides: tuple[int, ...]
    fusion: Fusion
    classes: int
    depth_channels: int = 0
    masks: bool = False
    load: bool = False

    @property
    def sizes(self) -> HeadSizes:
        return HEADS[self.recipe.heads]

    def max_detections(self, usual: int = MAX_DETECTIONS) -> int:
        """A frame's limit: the detector's usual one, unless the training frames are crowded."""
        candidates = self.recipe.candidates or 0
        return max(usual, candidates) if candidates > FEWEST_CANDIDATES else usual

    def proposals(self, usual: tuple[int, int]) -> tuple[int, int]:
        """Kept after NMS, in training and in testing. In a crowd, three for each detection."""
        return usual[0], max(usual[1], 3 * self.max_detections(0))

    def backbone(self) -> Backbone:
        return build_backbone(self.spec, self.load, self.strides)


class Detector(nn.Module):
    """A detector never learns where its depth came from or how it was encoded."""

    size_step = GRID
    """The sides of its images must be multiples of this."""

    def loss(self, batch: Batch) -> Losses:
        """Named terms, whose sum is minimised."""
        raise NotImplementedError

    def predict(self, batch: Batch) -> list[RawDetections]:
        raise NotImplementedError

    def shared_map(self) -> tuple[nn.Module, int, int]:
        """A module whose (last) map the detections are made from, with its channels and stride."""
        trunk: Any = self.trunk
        return trunk, trunk.channels[-1], trunk.strides[-1]
