"""Cropping each RoI's window out of RGB, depth and features."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F

from rgbdet.models.boxes import centre_and_size, corners, vector
from rgbdet.structures.batch import GRID

CONTEXT = 1.5
SIDE = 32


def windows(boxes: Tensor) -> Tensor:
    """The region that is cropped for each box."""
    centre, size = centre_and_size(boxes)
    return corners(centre, size * CONTEXT)


def steps(count: int, like: Tensor) -> Tensor:
    """The centres of `count` equal parts of -0.5 to 0.5."""
    return (torch.arange(count, device=like.device) + 0.5) / count - 0.5


def points(regions: Tensor, side: int) -> Tensor:
    """An even grid over each region (B, K, 4): (B, K, 2, side), its columns' x and its rows' y."""
    centre, size = centre_and_size(regions)
    return centre[..., None] + size[..., None] * steps(side, regions)


def outer(factors: Tensor) -> Tensor:
    """(B * K, 1, side, side), from a factor for each column and row: (B, K, 2, side)."""
    x, y = factors.flatten(0, 1).unbind(1)
    return (y[:, :, None] * x[:, None])[:, None]


def feature_crops(maps: Tensor, regions: Tensor, side: int) -> Tensor:
    """`sample` of maps at stride 16, at the `points` of regions.

    Bilinear weights are separable, and on a small map two products beat a gather for each channel.
    """
    x, y = (points(regions, side) / GRID - 0.5).unbind(2)
    images, channels, height, width = maps.shape
    down, across = (
        (1 - (at[..., None] - torch.arange(n, device=at.device).float()).abs()).relu()
        for at, n in ((y, height), (x, width))
    )
    rows = down.flatten(1, 2) @ maps.permute(0, 2, 3, 1).reshape(images, height, width * channels)
    crops = across.flatten(0, 1)[:, None] @ rows.reshape(-1, side, width, channels)
    return crops.permute(0, 3, 1, 2)


def sample(maps: Tensor, at: Tensor) -> Tensor:
    """Maps (B, C, h, w) at `points`, bilinearly, 0 outside: (B * K, C, side, side)."""
    extent = vector([maps.shape[3], maps.shape[2]], at)
    x, y = (at * (2 / extent[:, None]) - 1).unbind(2)
    grid = torch.stack(torch.broadcast_tensors(x[:, :, None], y[..., None]), -1)
    crops, side = F.grid_sample(maps, grid.flatten(1, 2), align_corners=False), at.shape[3]
    return crops.permute(0, 2, 3, 1).reshape(-1, side, side, maps.shape[1]).permute(0, 3, 1, 2)


def rgb_crops(image: Tensor, at: Tensor, limits: Tensor) -> Tensor:
    """(B * K, 4, SIDE, SIDE): RGB of roughly unit contrast, and an inside-the-frame flag."""
    inside = outer(((at >= 0) & (at <= limits[:, None, :, None])).float())
    crops = sample(image, at)
    mean = crops.sum((2, 3), keepdim=True) / inside.sum((2, 3), keepdim=True).clamp_min(1)
    crops = (crops - mean) * inside
    contrast = crops.square().mean((1, 2, 3), keepdim=True).sqrt() + 12
    return torch.cat([crops / contrast, inside], 1)


def depth_crops(depth: Tensor, at: Tensor, boxes: Tensor) -> Tensor:
    """(B * K, 3C + 1, SIDE, SIDE) from a batch's depth (B, C + 1, H, W).

    Each channel comes as it is, as relief about the box's centre, and as edge strength. Relief is
    divided by the box's size, so an object has the same relief near and far.
    """
    crops = sample(depth, at)
    weight = crops[:, -1:]
    known = (weight > 0.5).float()
    values = crops[:, :-1] * (known / weight.clamp_min(0.5))

    middle = (..., slice(SIDE * 3 // 8, SIDE * 5 // 8), slice(SIDE * 3 // 8, SIDE * 5 // 8))
    weights = F.pad(known[middle], (SIDE * 3 // 8,) * 4) + 1e-3 * known
    centre = (values * weights).sum((2, 3), keepdim=True)
    centre = centre / weights.sum((2, 3), keepdim=True).clamp_min(1e-6)
    size = centre_and_size(boxes)[1].mean(-1).reshape(-1, 1, 1, 1)
    relief = (values - centre) * known * (160 / (size + 16))

    across = (relief[..., 1:] - relief[..., :-1]).abs() * (known[..., 1:] * known[..., :-1])
    down = (relief[:, :, 1:] - relief[:, :, :-1]).abs() * (known[:, :, 1:] * known[:, :, :-1])
    edges = F.pad(across, (0, 1)) + F.pad(down, (0, 0, 0, 1))
    return torch.cat([values, 2 * relief / (1 + relief.abs()), 2 * edges / (0.3 + edges), known], 1)
