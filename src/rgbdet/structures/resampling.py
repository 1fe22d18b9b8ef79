"""Resizing arrays whose values must not be blended, such as depth and masks."""

from __future__ import annotations

import cv2
import numpy as np

from rgbdet.structures.camera import Size


def resize_nearest(values: np.ndarray, size: Size, mirror: bool = False) -> np.ndarray:
    """By nearest neighbour, so that no hole is blended into a distance."""
    if values.shape[:2] != size:
        values = cv2.resize(values, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.flip(values, 1) if mirror else values
