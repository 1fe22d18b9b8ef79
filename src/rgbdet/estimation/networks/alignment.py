"""Direct image alignment, which corrects a pose network's motions (Wang et al. 2018).

A pose network is slow to learn motion from two frames, and until then the depth network has little
to learn from. Gauss-Newton steps find the motion from the first batch.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F

from rgbdet.estimation.networks.reprojection import pixel_grid, warp

FINEST_SIDE, LEVELS, ITERATIONS = 32, 3, 4
OUTLIER = 0.05
"""Pixels whose brightness differs by more than this count less and less."""
DAMPING = 0.01
PITCH_PRIOR = 0.01
"""At an even depth, a drive over the ground looks like a camera that sinks and keeps tilting."""


def rigid_motion(turn: Tensor, shift: Tensor) -> Tensor:
    """Axis-angle rotations and translations, each (B, 3), as (B, 3, 4)."""
    axes = torch.eye(3, device=turn.device)[None]
    rotation = torch.matrix_exp(torch.linalg.cross(axes, turn[:, None]))
    return torch.cat([rotation, shift[..., None]], 2)


def reversed_motion(motion: Tensor) -> Tensor:
    back = motion[..., :3].mT
    return torch.cat([back, -back @ motion[..., 3:]], 2)


@torch.no_grad()
def aligned(
    motion: Tensor, sources: Tensor, targets: Tensor, inverse: Tensor, cameras: Tensor
) -> Tensor:
    """`motion` (B, 3, 4), moved so that `sources` warp onto `targets` at their inverse depth."""
    maps = torch.stack([targets.mean(1), sources.mean(1), inverse[:, 0]], 1)
    finest = 1 << max(0, (min(maps.shape[2:]) // FINEST_SIDE).bit_length() - 1)
    for factor in (finest << level for level in reversed(range(LEVELS))):
        target, source, inverse = F.avg_pool2d(maps, factor).split(1, 1)
        # Pixel centres are at whole numbers.
        rows = (cameras[:, :2] - (factor - 1) / 2 * cameras[:, 2:]) / factor
        smaller = torch.cat([rows, cameras[:, 2:]], 1)
        jacobian = _jacobian(target, inverse, smaller)
        source = torch.cat([source, torch.ones_like(source)], 1)
        for _ in range(ITERATIONS):
            seen, inside = warp(source, inverse, smaller, motion, "zeros").flatten(2).unbind(1)
            error = seen - target.flatten(1)
            weighted = jacobian * ((inside > 0.999) / (1 + (error / OUTLIER) ** 2))[:, None]
            normal = weighted @ jacobian.mT
            normal += (DAMPING * normal.diagonal(0, 1, 2) + 1e-3).diag_embed()
            slope = weighted @ error[..., None]
            prior = PITCH_PRIOR * normal[:, 0, 0]
            normal[:, 0, 0] += prior
            slope[:, 0, 0] += prior * motion[:, 2, 1]
            step = torch.linalg.solve_ex(normal, slope).result[..., 0]
            undo = reversed_motion(rigid_motion(*step.chunk(2, 1)))
            motion = motion[..., :3] @ undo + F.pad(motion[..., 3:], (3, 0))
    return motion


def _jacobian(image: Tensor, inverse: Tensor, cameras: Tensor) -> Tensor:
    """(B, 6, pixels): the change in brightness under a small turn and shift of the scene."""
    rays = torch.linalg.inv_ex(cameras).inverse @ pixel_grid(image.shape[2:], image.device)
    down, across = (slope.flatten(1) for slope in torch.gradient(image, dim=(2, 3)))
    across, down = across * cameras[:, :1, 0], down * cameras[:, 1:2, 1]
    by_point = torch.stack([across, down, -across * rays[:, 0] - down * rays[:, 1]], 1)
    return torch.cat([torch.linalg.cross(rays, by_point, dim=1), by_point * inverse.flatten(2)], 1)
