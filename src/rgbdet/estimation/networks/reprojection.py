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


def pixel_grid(size: torch.Size, device: torch.device) -> Tensor:
    """(3, pixels) as x, y and 1, row by row."""
    rows, columns = (torch.arange(n, device=device).float() for n in size)
    return F.pad(torch.cartesian_prod(rows, columns).flip(1).T, (0, 0, 0, 1), value=1)


def warp(
    sources: Tensor, inverse: Tensor, cameras: Tensor, motion: Tensor, padding: str = "border"
) -> Tensor:
    """What `sources` show at the target's pixels, whose inverse depth is (B, 1, H, W).

    `motion` takes points from the target's frame to the source's.
    """
    size = inverse.shape[2:]
    x, y, z = (cameras @ motion).unbind(1)
    # Homogeneous, and from -1 to 1 across the image.
    onto = torch.stack([(2 * x + z) / size[1] - z, (2 * y + z) / size[0] - z, z], 1)
    far = onto[..., :3] @ torch.linalg.inv_ex(cameras).inverse @ pixel_grid(size, motion.device)
    points = far.unflatten(2, size) + onto[..., 3:, None] * inverse
    grid = (points[:, :2] / points[:, 2:].clamp_min(1e-6)).movedim(1, 3)
    return F.grid_sample(sources, grid, padding_mode=padding, align_corners=False)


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
    """inverses: inverse depth (B, 1, h, w) at each scale. motions: (B, 3, 4) for each source."""
    images, count = (views.images.float() / 255).transpose(0, 1), len(motions)
    target, sources = images[0], images[1:].flatten(0, 1)
    targets, cameras = target.repeat(count, 1, 1, 1), views.cameras.repeat(count, 1, 1)
    motion = torch.cat(motions)

    def least_error(seen: Tensor) -> Tensor:
        return photometric_error(seen, targets).unflatten(0, (count, -1)).amin(0)

    # Pixels that match as well without moving, such as those of a still camera, are masked.
    unmoved = least_error(sources) + 1e-6
    terms: dict[str, list[Tensor]] = {"photometric": [], "smoothness": []}
    for scale, inverse in enumerate(inverses):
        whole = F.interpolate(inverse, target.shape[2:], mode="bilinear").repeat(count, 1, 1, 1)
        moved = least_error(warp(sources, whole, cameras, motion))
        terms["photometric"].append(moved.minimum(unmoved).mean((1, 2)))
        terms["smoothness"].append(SMOOTHNESS / 2**scale * _smoothness_loss(inverse, target))
    return {name: Mean(torch.stack(own).mean(0).sum(), len(target)) for name, own in terms.items()}
