"""The encodings' arithmetic.

Each takes depth (B, H, W) with 0 at holes, its cameras, and the least and greatest depth of
the training split. It gives (B, C, H, W) on a scale of 0 to 255; values at holes mean nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from rgbdet.depth.geometry import SPACING, height_and_angle
from rgbdet.structures import Camera

Span = tuple[float, float]


def gray(depth: Tensor, cameras: Sequence[Camera], span: Span) -> Tensor:
    near, far = span
    return ((depth - near) * (255 / max(far - near, 1e-9))).round_().clamp_(0, 255)[:, None]


def jet(depth: Tensor, cameras: Sequence[Camera], span: Span) -> Tensor:
    colours = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_JET).reshape(256, 3)
    table = torch.from_numpy(colours).flip(1).to(depth)
    return table[gray(depth, cameras, span)[:, 0].long()].permute(0, 3, 1, 2)


def hha(depth: Tensor, cameras: Sequence[Camera], span: Span) -> Tensor:
    """Disparity, height above the floor and angle to gravity (Gupta et al. 2014), from metres."""
    centimetres = depth * 100
    height, angle = height_and_angle(centimetres, cameras)
    # Holes stand at height 0, where they cannot be taken for the floor.
    lowest = height.amin((1, 2), keepdim=True)
    height = height - torch.where(lowest > -90, -130.0, lowest)
    disparity = 31000 / centimetres.clamp_min(100)
    return torch.stack([disparity, height, angle.add_(38)], 1).round_().clamp_(0, 255)


def surface(depth: Tensor, cameras: Sequence[Camera], span: Span, spacing: int = SPACING) -> Tensor:
    """Log depth, height above the camera and angle to gravity, for scenes of any scale.

    HHA without its room-sized constants: lengths count in the training split's middle depth, and
    nothing is rounded or clipped.
    """
    middle = math.sqrt(span[0] * span[1])
    scaled = depth / middle
    height, angle = height_and_angle(scaled, cameras, spacing)
    level = height.sign() * (2 * height.abs() + (4 * height * height + 1).sqrt()).log()  # asinh
    distance = scaled.clamp_min(1e-9).log_().mul_(255 / max(math.log(span[1] / span[0]), 0.1))
    return torch.stack([distance + 127.5, 64 * level + 127.5, angle * 255 / 180], 1)


def surface_fast(depth: Tensor, cameras: Sequence[Camera], span: Span) -> Tensor:
    """Finding gravity takes much of `surface`'s time on a small map, and needs few normals."""
    return surface(depth, cameras, span, 3 * SPACING)
