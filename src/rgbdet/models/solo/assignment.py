"""SOLOv2's label assignment: which grid cells are positive for which objects."""

from __future__ import annotations

import torch
from torch import Tensor

from rgbdet.models.boxes import area, centre_and_size
from rgbdet.models.solo.heads import GRIDS
from rgbdet.structures import Size
from rgbdet.structures.batch import Target

SCALE_RANGES = ((1, 96), (48, 192), (96, 384), (192, 768), (384, 2048))
CENTRE_RATIO = 0.2


def cell_centres(padded: Size, device: torch.device) -> Tensor:
    """(cells, 2) as x, y in pixels, level after level and row by row."""
    steps = [(torch.arange(grid, device=device) + 0.5) / grid for grid in GRIDS]
    centres = torch.cat([torch.cartesian_prod(step, step) for step in steps])
    return (centres * centres.new_tensor(padded)).flip(1)


def positives(objects: Target, padded: Size) -> tuple[Tensor, Tensor]:
    """Pairs of an object and a cell, as two index tensors. Every object must have a mask.

    A cell is positive if a box a fifth of the object's size, around its mask's centre of mass,
    touches it, and it is at most one cell from the centre's own.
    """
    across, down = objects.masks.sum(1, dtype=torch.float), objects.masks.sum(2, dtype=torch.float)
    mass = across.sum(1)
    moments = [
        line @ torch.arange(line.shape[1], device=line.device).float() for line in (across, down)
    ]
    extent = objects.boxes.new_tensor(padded[::-1])
    centre = torch.stack(moments, 1) / mass.clamp_min(1)[:, None] / extent
    half_size = centre_and_size(objects.boxes)[1] * (CENTRE_RATIO / 2) / extent
    scale = area(objects.boxes).sqrt()

    levels = []
    for grid, (least, most) in zip(GRIDS, SCALE_RANGES, strict=True):
        own = (centre * grid).floor()
        low = torch.maximum(((centre - half_size) * grid).floor(), own - 1)
        high = torch.minimum(((centre + half_size) * grid).floor(), own + 1)
        steps = torch.arange(grid, device=centre.device)
        x, y = ((steps >= low[..., None]) & (steps <= high[..., None])).unbind(1)
        fits = (scale >= least) & (scale <= most) & (mass > 0)
        levels.append((y[:, :, None] & x[:, None, :]).flatten(1) & fits[:, None])
    rows, cells = torch.cat(levels, 1).nonzero().unbind(1)
    return rows, cells
