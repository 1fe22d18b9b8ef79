"""From a detector's output back to the original image's pixels."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np

from rgbdet.structures import Category, Detections, Masks, Size, box_scale
from rgbdet.structures.batch import RawDetections


def postprocess(
    found: RawDetections,
    seen: Size,
    original: Size,
    classes: tuple[Category, ...],
    threshold: float,
) -> Detections:
    """`seen` is the size that the detector saw the image at."""
    keep = found.scores >= threshold
    scale = box_scale(seen, original)
    boxes = (found.boxes[keep].cpu().numpy() * scale).clip(0, np.tile(original[::-1], 2))
    masks = None
    if found.masks is not None and found.windows is not None:
        windows = found.windows[keep].cpu().numpy() * scale
        patches = found.masks[keep].float().cpu().numpy()
        masks = Masks.from_pixels(_pasted(patches, windows, boxes, original), original)
    labels, scores = found.labels[keep].cpu().numpy(), found.scores[keep].cpu().numpy()
    return Detections(boxes, labels, scores, classes, masks)


def _pasted(
    patches: np.ndarray, windows: np.ndarray, boxes: np.ndarray, size: Size
) -> Iterator[np.ndarray]:
    """Each patch stretched over its window and cut to its box, on one canvas that is reused."""
    canvas = np.zeros(size, bool, order="F")
    for patch, window, box in zip(patches, windows, boxes, strict=True):
        left, top, right, bottom = np.rint(box).astype(int)
        region = canvas[top:bottom, left:right]
        if region.size:
            step = patch.shape[::-1] / (window[2:] - window[:2])
            start = (np.array([left, top]) + 0.5 - window[:2]) * step - 0.5
            matrix = np.column_stack([np.diag(step), start])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            stretched = cv2.warpAffine(
                patch, matrix, region.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
            )
            region[:] = stretched > 0.5
        yield canvas
        region[:] = False
