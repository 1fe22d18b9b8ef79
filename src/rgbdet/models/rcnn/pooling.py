"""RoI Align as one `embedding_bag`: torchvision's numbers, several times faster on a CPU."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rgbdet.models.boxes import area, vector

SAMPLING_RATIO = 2
# As in the FPN paper, a box of 224 px is pooled from the map at stride 16.
CANONICAL_SIZE, CANONICAL_STRIDE = 224, 16


class RoiAlign(nn.Module):
    """Maps at `strides`, each twice the last, and boxes by image, to (boxes, C, side, side)."""

    def __init__(self, strides: tuple[int, ...], side: int) -> None:
        super().__init__()
        self.strides, self.side = strides, side

    def levels(self, boxes: Tensor) -> Tensor:
        """The index of the map that each of (N, 4) boxes is pooled from."""
        canonical = math.log2(CANONICAL_STRIDE / self.strides[0])
        level = (area(boxes).sqrt() / CANONICAL_SIZE).log2() + canonical
        return (level + 1e-6).floor().clamp(0, len(self.strides) - 1).long()

    def forward(self, maps: list[Tensor], boxes: list[Tensor], sizes: Any = None) -> Tensor:
        maps, flat = maps[: len(self.strides)], torch.cat(boxes)
        level = self.levels(flat)
        image_index = torch.cat(
            [flat.new_full((len(own),), n, dtype=torch.long) for n, own in enumerate(boxes)]
        )
        shapes = vector([side for own in maps for side in own.shape[2:]], level).view(-1, 2)
        cells = shapes.prod(1)
        first = (len(boxes) * (cells.cumsum(0) - cells))[level] + image_index * cells[level]
        height, width = shapes[level].unbind(1)
        scaled = flat / vector(self.strides, flat)[level, None]
        rows, row_weights = self._axis(scaled[:, 1], scaled[:, 3], height)
        columns, column_weights = self._axis(scaled[:, 0], scaled[:, 2], width)
        rows = rows * width[:, None, None] + first[:, None, None]
        index = rows[:, :, None, :, None] + columns[:, None, :, None, :]
        weights = row_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]

        table = torch.cat([level_map.permute(0, 2, 3, 1).flatten(0, 2) for level_map in maps])
        taps = (2 * SAMPLING_RATIO) ** 2
        pooled = F.embedding_bag(
            index.reshape(-1, taps),
            table,
            per_sample_weights=weights.reshape(-1, taps).to(table),
            mode="sum",
        )
        return pooled.view(len(flat), self.side, self.side, table.shape[1]).permute(0, 3, 1, 2)

    def _axis(self, start: Tensor, end: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        """For each bin along one axis, the cells that it reads and their weights: (N, side, 4)."""
        points = self.side * SAMPLING_RATIO
        steps = (torch.arange(points, device=start.device) + 0.5) / points
        at, last = start[:, None] + (end - start).clamp_min(1)[:, None] * steps, length[:, None] - 1
        inside = ((at >= -1) & (at <= last + 1)) / SAMPLING_RATIO
        at = torch.minimum(at.clamp_min(0), last)
        low = at.floor()
        cells = torch.stack([low.long(), torch.minimum(low.long() + 1, last)], 2)
        weights = torch.stack([(1 - (at - low)) * inside, (at - low) * inside], 2)
        shape = len(start), self.side, 2 * SAMPLING_RATIO
        return cells.view(shape), weights.view(shape)
