"""Resizing images and depth."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import wrap_torch_function

from rgbdet.structures import Size

AREA_BELOW = 0.75
"""Below this scale an image's pixels are averaged, and above it interpolated."""


def resize_image(image: np.ndarray, size: Size, mirror: bool = False) -> np.ndarray:
    shrinks = size[0] < AREA_BELOW * len(image)
    if image.shape[:2] != size:
        method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        image = cv2.resize(image, size[::-1], interpolation=method)
    return cv2.flip(image, 1) if mirror else image


@wrap_torch_function(lambda images, size: (images,))  # So that an export can replace OpenCV.
def resize_images(images: Tensor, size: Size) -> Tensor:
    """`resize_image` of (B, 3, H, W) uint8."""
    arrays = [resize_image(one, size) for one in images.permute(0, 2, 3, 1).cpu().numpy()]
    return torch.from_numpy(np.stack(arrays)).to(images.device).permute(0, 3, 1, 2)


def resize_smoothly(maps: Tensor, size: Size) -> Tensor:
    """(B, H, W) without holes, such as estimated depth."""
    return F.interpolate(maps[:, None], list(size), mode="bilinear")[:, 0]
