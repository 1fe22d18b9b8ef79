"""Estimating an object's pixels where only its box is labelled."""

from __future__ import annotations

import cv2
import numpy as np

from rgbdet.depth.planes import TOLERANCE, Plane, pixel_rays
from rgbdet.structures import DepthMap
from rgbdet.structures.resampling import resize_nearest

GRABCUT_SIDE = 64
MIN_EXTENT, MIN_FILL = 0.6, 0.2


def silhouette(
    image: np.ndarray, depth: DepthMap | None, plane: Plane | None, box: np.ndarray
) -> np.ndarray | None:
    """(H, W) bool, by GrabCut (Rother et al. 2004) seeded from depth. None if it looks wrong."""
    sides = box[2:] - box[:2]
    left, top, right, bottom = (box + np.r_[-sides, sides] / 4).round().astype(int).clip(0)
    window = slice(top, bottom), slice(left, right)
    x1, y1, x2, y2 = box.round().astype(int) - (left, top, left, top)
    inside = np.zeros(image[window].shape[:2], bool)
    inside[y1:y2, x1:x2] = True
    if min(x2 - x1, y2 - y1) < 8 or inside.all():
        return None
    seeds = np.where(inside, cv2.GC_PR_FGD, cv2.GC_BGD).astype(np.uint8)
    if depth is not None:
        points = pixel_rays(depth)[window] * depth.values[window][..., None]
        _seed_from_depth(seeds, points, plane, (x1, y1, x2, y2))

    scale = min(1.0, GRABCUT_SIDE / sides.max())
    small = cv2.resize(image[window], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    seeds = resize_nearest(seeds, (small.shape[0], small.shape[1]))
    if not 0.02 < (seeds & 1).mean() < 0.98:
        return None
    cv2.setRNGSeed(0)
    models = np.zeros((2, 1, 65))
    cv2.grabCut(small, seeds, (0, 0, 0, 0), models[0], models[1], 2, cv2.GC_INIT_WITH_MASK)
    found = cv2.resize((seeds & 1).astype(np.float32), inside.shape[::-1]) > 0.5
    count, parts, stats, _ = cv2.connectedComponentsWithStats((found & inside).view(np.uint8))
    if count < 2:
        return None
    best = 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    if (stats[best, 2:4] < MIN_EXTENT * sides).any() or stats[best, 4] < MIN_FILL * sides.prod():
        return None
    mask = np.zeros(image.shape[:2], bool)
    mask[window] = parts == best
    return mask


def _seed_from_depth(
    seeds: np.ndarray, points: np.ndarray, plane: Plane | None, box: tuple[int, ...]
) -> None:
    """The box's centre is the object; the plane, and what is far nearer or farther, is not."""
    x1, y1, x2, y2 = box
    inside, z = seeds == cv2.GC_PR_FGD, points[..., 2]
    raised = (z > 0) & (plane is None or plane.heights(points) > TOLERANCE * z)
    centre = np.zeros_like(inside)
    centre[(2 * y1 + y2) // 3 : (y1 + 2 * y2) // 3, (2 * x1 + x2) // 3 : (x1 + 2 * x2) // 3] = True
    if (centre & raised).sum() < centre.sum() / 3:
        return  # Flat or see-through: colour alone decides.
    middle = np.median(z[centre & raised])
    spread = np.ptp(points[inside & (z > 0), :2] / z[inside & (z > 0), None], axis=0).max() * middle
    near = np.abs(z - middle) < 0.5 * spread
    seeds[inside & (z > 0) & ~raised] = cv2.GC_PR_BGD
    seeds[(z > 0) & ~near] = cv2.GC_BGD
    seeds[centre & raised & near] = cv2.GC_FGD
