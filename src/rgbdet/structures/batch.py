"""What a detector takes and gives. All coordinates are in the batch's own pixels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from rgbdet.structures.camera import Size

GRID = 16
"""The sides of pictures in a batch are multiples of this, unless a detector takes any size."""


class Target(NamedTuple):
    """The labels of one picture."""

    boxes: Tensor  # (N, 4) x1, y1, x2, y2
    labels: Tensor  # (N,)
    ignored: Tensor  # (N,) bool: neither object nor background
    masks: Tensor  # (N, h, w) uint8, or (N, 0, 0) if no object has one
    has_mask: Tensor  # (N,) bool

    def take(self, rows: Tensor) -> Target:
        return Target(*(column[rows] for column in self))

    def to(self, device: torch.device) -> Target:
        return Target(*(column.to(device) for column in self))


class Found(NamedTuple):
    """The predictions for one picture, best first."""

    boxes: Tensor  # (N, 4)
    labels: Tensor  # (N,)
    scores: Tensor  # (N,)
    masks: Tensor | None = None  # (N, m, n) probabilities, each stretched over its window
    windows: Tensor | None = None  # (N, 4)


@dataclass(frozen=True)
class Batch:
    """Pictures padded at the right and bottom to one size.

    image: (B, 3, H, W) uint8 RGB.
    depth: (B, C + 1, H, W): the standardised encoding, then 1 where depth is known; all 0 at holes.
        A frame with depth withheld is all holes. None for a model without depth.
    sizes: each picture's size before padding.
    """

    image: Tensor
    depth: Tensor | None
    sizes: list[Size]
    targets: list[Target]

    @property
    def inside(self) -> Tensor:
        """(B, 1, H, W) bool, false in the padding."""
        inside = torch.zeros_like(self.image[:, :1], dtype=torch.bool)
        for one, (height, width) in zip(inside, self.sizes, strict=True):
            one[:, :height, :width] = True
        return inside

    def to(self, device: torch.device) -> Batch:
        return Batch(
            self.image.to(device),
            None if self.depth is None else self.depth.to(device),
            self.sizes,
            [target.to(device) for target in self.targets],
        )
