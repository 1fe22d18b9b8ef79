"""Monodepth2's loss: with the right depth and motion, other views warp onto the target."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rgbdet.structures.batch import Losses, Mean

SSIM_SHARE, SMOOTHNESS = 0.85, 1e-3


class Views(NamedTuple):
    """V views: the target; for video the frames before and after it; for stereo its partner."""

    images: Tensor  # (B, V, 3, H, W) uint8
    augmented: Tensor  # the same with colour jitter: the networks' input
    cameras: Tensor  # (B, 3, 3)
    side: Tensor  # (B,) 1 where the partner stands to the right, -1 to the left

    def to(self, device: torch.device) -> Views:
        return Views(*(part.to(device) for part in self))


def _local_mean(maps: Tensor) -> Tensor:
    maps = F.pad(maps, (1, 1, 1, 1), "reflect")
    rows = maps[:, :, :-2] + maps[:, :, 1:-1] + maps[:, :, 2:]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9


def photometric_error(a: Tensor, b: Tensor) -> Tensor:
    """(B, H, W) between images (B, 3, H, W) of 0 to 1: SSIM in 3x3 windows, and L1."""
    mean_a, mean_b = _local_mean(a), _local_mean(b)
    product, squares = mean_a * mean_b, mean_a.square() + mean_b.square()
    shared, spreads = _local_mean(a * b) - product, _local_mean(a * a + b * b) - squares
    ssim = (2 * product + 1e-4) * (2 * shared + 9e-4) / ((squares + 1e-4) * (spreads + 9e-4))
    return (SSIM_SHARE * ((1 - ssim) / 2).clamp(0, 1) + (1 - SSIM_SHARE) * (a - b).abs()).mean(1)


def warp(source: Tensor, inverse: Tensor, cameras: Tensor, motion: Tensor) -> Tensor:
    """The target as `source` saw it. `motion` takes points from its frame to the source's."""
    count, _, height, width = source.shape
    rows, columns = (torch.arange(n, device=source.device).float() for n in (height, width))
    pixels = F.pad(torch.cartesian_prod(rows, columns).flip(1).T, (0, 0, 0, 1), value=1)
    turned = cameras @ motion[:, :3, :3] @ cameras.inverse() @ pixels
    points = turned + cameras @ motion[:, :3, 3:] * inverse.flatten(2)
    at = (points[:, :2] / points[:, 2:].clamp_min(1e-6)).mT.reshape(count, height, width, 2)
    grid = (at + 0.5) * at.new_tensor([2 / width, 2 / height]) - 1
    return F.grid_sample(source, grid, padding_mode="border", align_corners=False)


def _smoothness_loss(inverse: Tensor, image: Tensor) -> Tensor:
    """(B,) edge-aware: how much inverse depth changes where the image does not."""
    inverse = inverse / inverse.mean((2, 3), keepdim=True)
    image = F.interpolate(image, inverse.shape[2:], mode="area")
    changes = (
        inverse.diff(dim=axis).abs() * (-image.diff(dim=axis).abs().mean(1, keepdim=True)).exp()
        for axis in (2, 3)
    )
    return torch.stack([change.mean((1, 2, 3)) for change in changes]).sum(0)


def reprojection_losses(inverses: list[Tensor], views: Views, motions: list[Tensor]) -> Losses:
    target, *sources = (views.images.float() / 255).unbind(1)
    # Pixels that match as well without moving, such as those of a still camera, are masked.
    unmoved = torch.stack([photometric_error(source, target) for source in sources]).amin(0) + 1e-6
    errors, roughness = [], []
    for scale, inverse in enumerate(inverses):
        whole = F.interpolate(inverse, target.shape[2:], mode="bilinear")
        moved = [
            photometric_error(warp(source, whole, views.cameras, motion), target)
            for source, motion in zip(sources, motions, strict=True)
        ]
        errors.append(torch.stack([unmoved, *moved]).amin(0).mean((1, 2)))
        roughness.append(SMOOTHNESS / 2**scale * _smoothness_loss(inverse, target))
    terms = {"photometric": errors, "smoothness": roughness}
    return {name: Mean(torch.stack(own).mean(0).sum(), len(target)) for name, own in terms.items()}
