"""Where each object is, in metres."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rgbdet.structures import DepthMap, Detections, Size


def locate(found: Detections, depth: DepthMap | None, size: Size) -> Detections:
    """Add distances where depth is in metres, and positions where its camera is known too.

    The distance is the median depth under the mask, or without one in the middle half of the box.
    The position is the point at that distance behind the middle of those pixels.
    """
    distances, positions = np.full(len(found), np.nan), np.full((len(found), 3), np.nan)
    if depth is not None and depth.kind == "metres":
        boxes = found.boxes * np.tile(np.divide(depth.size, size)[::-1], 2)
        masks = found.masks.resized(depth.size) if found.masks else [None] * len(found)
        for row, (box, mask) in enumerate(zip(boxes, masks, strict=True)):
            ys, xs = _own_pixels(box, mask, depth.size)
            values = depth.values[ys, xs]
            if values.any():
                z = distances[row] = np.median(values[values > 0])
                if camera := depth.camera:
                    x, y = (xs.mean() - camera.cx) / camera.fx, (ys.mean() - camera.cy) / camera.fy
                    positions[row] = x * z, y * z, z
    return replace(found, distances=distances, positions=positions)


def _own_pixels(box: np.ndarray, mask: np.ndarray | None, size: Size) -> tuple[np.ndarray, ...]:
    if mask is not None and mask.any():
        return np.nonzero(mask)
    margin = (box[2:] - box[:2]) / 4
    left, top = np.floor(box[:2] + margin).astype(int)
    right, bottom = np.minimum(np.ceil(box[2:] - margin).astype(int), size[::-1])
    return tuple(np.mgrid[top:bottom, left:right].reshape(2, -1))
