"""SOLOv2's label assignment: which grid cells are positive for which objects."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from rgbdet.models.boxes import area, centre_and_size, vector
from rgbdet.structures import Size
from rgbdet.structures.batch import Target

SCALE_RANGES = ((0, 96), (48, 192), (96, 384), (192, 768), (384, math.inf))
RANGES_SIZE = 800
"""The short side that the ranges are meant for. They scale with it, as the grids' cells do."""
CENTRE_RATIO = 0.2


def cell_centres(grids: tuple[int, ...], padded: Size, device: torch.device) -> Tensor:
    """(cells, 2) as x, y in pixels, level after level and row by row."""
    steps = [(torch.arange(grid, device=device) + 0.5) / grid for grid in grids]
    centres = torch.cat([torch.cartesian_prod(step, step) for step in steps])
    return (centres * vector(padded, centres)).flip(1)


def positives(
    objects: Target, grids: tuple[int, ...], padded: Size, size: int
) -> tuple[Tensor, Tensor]:
    """Pairs of an object and a cell, as two index tensors. `size` is the recipe's short side.

    A cell is positive if a box a fifth of the object's size, around its mask's centre of mass,
    touches it, and it is at most one cell from the centre's own.
    """
    across, down = objects.masks.sum(1, dtype=torch.float), objects.masks.sum(2, dtype=torch.float)
    mass = across.sum(1)
    moments = [
        line @ torch.arange(line.shape[1], device=line.device).float() for line in (across, down)
    ]
    extent = vector(padded[::-1], mass)
    centre = torch.stack(moments, 1) / mass.clamp_min(1)[:, None] / extent
    half_size = centre_and_size(objects.boxes)[1] * (CENTRE_RATIO / 2) / extent
    scale = area(objects.boxes).sqrt() * (RANGES_SIZE / size)
    counted = ~objects.ignored & (mass > 0)

    levels = []
    for grid, (least, most) in zip(grids, SCALE_RANGES, strict=True):
        own = (centre * grid).floor()
        low = torch.maximum(((centre - half_size) * grid).floor(), own - 1)
        high = torch.minimum(((centre + half_size) * grid).floor(), own + 1)
        steps = torch.arange(grid, device=centre.device)
        x, y = ((steps >= low[..., None]) & (steps <= high[..., None])).unbind(1)
        fits = (scale >= least) & (scale <= most) & counted
        levels.append((y[:, :, None] & x[:, None, :]).flatten(1) & fits[:, None])
    rows, cells = torch.cat(levels, 1).nonzero().unbind(1)
    return rows, cells
