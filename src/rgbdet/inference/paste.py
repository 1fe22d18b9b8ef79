"""From masks over their RoIs' windows to masks on the image."""

from __future__ import annotations

import cv2
import numpy as np

from rgbdet.structures import Masks, Size


def paste_masks(masks: np.ndarray, windows: np.ndarray, boxes: np.ndarray, size: Size) -> Masks:
    """Probabilities (N, m, n), each stretched over its window and cut to its box."""
    return Masks.from_patches(map(_patch, masks, windows, boxes), size)


def _patch(
    mask: np.ndarray, window: np.ndarray, box: np.ndarray
) -> tuple[tuple[int, int], np.ndarray]:
    left, top, right, bottom = np.rint(box).astype(int).tolist()
    if right <= left or bottom <= top:
        return (top, left), np.zeros((0, 0), bool)
    step = mask.shape[::-1] / (window[2:] - window[:2])
    start = (np.array([left, top]) + 0.5 - window[:2]) * step - 0.5
    stretched = cv2.warpAffine(
        mask,
        np.column_stack([np.diag(step), start]),
        (right - left, bottom - top),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return (top, left), stretched > 0.5
