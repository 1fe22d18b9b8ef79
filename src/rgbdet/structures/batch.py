"""What a detector takes and gives. All coordinates are in the batch's own pixels."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from rgbdet.structures.camera import Size

GRID = 16
"""The sides of images in a batch are multiples of this, unless a detector takes any size."""


def _upload(tensor: Tensor, device: torch.device) -> Tensor:
    """CUDA stages the copy, so the host need not wait for queued work. MPS does not."""
    return tensor.to(device, non_blocking=device.type != "mps")


class Target(NamedTuple):
    """The labels of one image."""

    boxes: Tensor  # (N, 4) x1, y1, x2, y2
    labels: Tensor  # (N,)
    ignored: Tensor  # (N,) bool: neither object nor background
    masks: Tensor  # (N, h, w) uint8, or (N, 0, 0) if no object has one
    has_mask: Tensor  # (N,) bool

    def take(self, rows: Tensor) -> Target:
        return Target(*(column[rows] for column in self))

    def to(self, device: torch.device) -> Target:
        return Target(*(_upload(column, device) for column in self))


class RawDetections(NamedTuple):
    """The predictions for one image, best first."""

    boxes: Tensor  # (N, 4)
    labels: Tensor  # (N,)
    scores: Tensor  # (N,)
    masks: Tensor | None = None  # (N, m, n) probabilities, each stretched over its window
    windows: Tensor | None = None  # (N, 4)


class Mean(NamedTuple):
    """A term of a loss. Kept as a sum, so that the parts of a batch add up to the whole."""

    total: Tensor
    over: Tensor | int

    @property
    def value(self) -> Tensor:
        return self.total / torch.as_tensor(self.over).clamp_min(1)


Losses = dict[str, Mean]


@dataclass(frozen=True)
class Batch:
    """Images padded at the right and bottom to one size.

    image: (B, 3, H, W) uint8 RGB.
    depth: (B, C + 1, H, W): the standardised encoding, then 1 where depth is known; all 0 at holes.
        A frame with depth withheld is all holes. None for a model without depth.
    sizes: each image's size before padding.
    seeds: in training, one per image, so that its random draws do not depend on its batch.
    min_score: in prediction, a detector may skip the work on detections that cannot reach this.
    """

    image: Tensor
    depth: Tensor | None
    sizes: list[Size]
    targets: list[Target]
    seeds: list[int] = field(default_factory=list)
    min_score: float | Tensor = 0.0

    @property
    def inside(self) -> Tensor:
        """(B, 1, H, W) bool, false in the padding."""
        rows, columns = (torch.arange(n, device=self.image.device) for n in self.image.shape[2:])
        return torch.stack([(rows[:, None] < h) & (columns < w) for h, w in self.sizes])[:, None]

    @cached_property
    def _generators(self) -> list[torch.Generator]:
        return [
            torch.Generator().manual_seed(seed) for seed in self.seeds or range(len(self.sizes))
        ]

    def random(self, *shape: int) -> Tensor:
        """(B, *shape) from 0 to 1, each image's from its own seed."""
        values = [torch.rand(shape, generator=generator) for generator in self._generators]
        return torch.stack(values).clamp_min_(1e-7).to(self.image.device, non_blocking=True)

    def to(self, device: torch.device) -> Batch:
        return replace(
            self,
            image=_upload(self.image, device),
            depth=None if self.depth is None else _upload(self.depth, device),
            targets=[target.to(device) for target in self.targets],
        )
