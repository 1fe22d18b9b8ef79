"""From a detector's output back to the original image's pixels."""

from __future__ import annotations

import numpy as np

from rgbdet.inference.paste import paste_masks
from rgbdet.structures import Category, Detections, Size, box_scale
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
        masks = paste_masks(patches, windows, boxes, original)
    labels, scores = found.labels[keep].cpu().numpy(), found.scores[keep].cpu().numpy()
    return Detections(boxes, labels, scores, classes, masks)
