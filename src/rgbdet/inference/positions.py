"""Where each object is and how large, in metres. This runs for every frame, so it samples."""

from __future__ import annotations

import math
from dataclasses import replace

import cv2
import numpy as np

from rgbdet.inference.geometry.rays import rays_at
from rgbdet.inference.geometry.regions import Pixels, in_box, without_specks
from rgbdet.structures import Camera, DepthMap, Detections, Size, box_scale
from rgbdet.structures.masks import Patch

SAMPLES = 1000
SHARES = np.array([0.05, 0.5, 0.95])


def locate(found: Detections, depth: DepthMap | None, size: Size) -> Detections:
    """Add distances where depth is in metres; positions and sizes where its camera is known too.

    size: the image that the boxes are on.
    """
    distances = np.full(len(found), np.nan)
    positions, sizes = np.full((2, len(found), 3), np.nan)
    if depth is not None and depth.kind == "metres":
        for row in range(len(found)):
            box, mask = region(found, row, size, depth.size)
            pixels = in_box(box, depth.values) if mask is None else _under(mask, depth.values)
            if not len(pixels.weights):
                continue
            depths = depth.values[pixels.ys, pixels.xs]
            order = depths.argsort()
            depths, below = depths[order], pixels.weights[order].cumsum()
            near, median, far = below.searchsorted(SHARES * below[-1]).tolist()
            distances[row] = z = float(depths[median])
            if depth.camera is None:
                continue
            (x, y), (width, height) = _in_view(depth.camera, depth.size, box, pixels, mask)
            if math.isfinite(x + y):
                thickness = _span(depths[near : far + 1], median - near, z * max(width, height))
                positions[row], sizes[row] = (x * z, y * z, z), (width * z, height * z, thickness)
    return replace(found, distances=distances, positions=positions, sizes=sizes)


def region(found: Detections, row: int, old: Size, new: Size) -> tuple[np.ndarray, Patch | None]:
    """An object's box, and its mask if it has one, at size `new` and without stray pixels."""
    box = found.boxes[row].astype(float)
    if not found.masks or not (whole := found.masks.patch(row)).pixels.any():
        return box * box_scale(old, new), None
    if (mask := without_specks(whole)) is not whole:
        inner = np.array(mask.box) * box_scale(found.masks.size, old)
        box = np.where(np.equal(mask.box, whole.box), box, inner)
    if old == new == found.masks.size:
        return box, mask
    mask = mask.resized(found.masks.size, new)
    return box * box_scale(old, new), mask if mask.pixels.any() else None


def _under(mask: Patch, values: np.ndarray) -> Pixels:
    known = mask.pixels & (values[mask.window] > 0)
    # Dense enough that a thin part, which may lie between the samples, hardly moves the centre.
    pixels = np.flatnonzero(known)
    ys, xs = np.divmod(pixels[:: len(pixels) // SAMPLES + 1], known.shape[1])
    return Pixels(ys + mask.top, xs + mask.left, np.ones(len(ys)))


def _span(depths: np.ndarray, median: int, breadth: float) -> float:
    """Of sorted depths. What lies beyond a gap wider than the object is another surface."""
    if depths[-1] - depths[0] <= breadth:
        return float(depths[-1] - depths[0])
    starts = np.flatnonzero(np.diff(depths) > breadth) + 1
    return float(np.ptp(np.split(depths, starts)[starts.searchsorted(median, "right")]))


def _in_view(
    camera: Camera, size: Size, box: np.ndarray, pixels: Pixels, mask: Patch | None
) -> tuple[list[float], list[float]]:
    """An object's centre and extent along x and y, as they would be at a depth of 1."""
    ys, xs, weights = pixels
    if camera.distortion is None:
        left, top, right, bottom = box.tolist()
        x, y = xs @ weights / (total := weights.sum()), ys @ weights / total
        middle = [(x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy]
        return middle, [(right - left) / camera.fx, (bottom - top) / camera.fy]
    places = np.concatenate([xs, xs + 2, xs]), np.concatenate([ys, ys, ys + 2])
    rays, right, below = rays_at(camera, size, *places).reshape(2, 3, -1).swapaxes(0, 1)
    # Where the lens compresses the view, a pixel covers more of the object.
    (a, c), (b, d) = right - rays, below - rays
    weights = weights * np.abs(a * d - b * c)
    if not (valid := weights > 0).any():
        return [math.nan] * 2, [math.nan] * 2
    outline = rays_at(camera, size, *_outline(box, mask))
    extent = np.fmax.reduce(outline, 1) - np.fmin.reduce(outline, 1)
    return (rays[:, valid] @ weights[valid] / weights[valid].sum()).tolist(), extent.tolist()


def _outline(box: np.ndarray, mask: Patch | None) -> np.ndarray:
    """(2, N) points on an object's edge: from its mask, else the middles of its box's sides."""
    if mask is None:
        shares = np.array([[0, 1, 0.5, 0.5], [0.5, 0.5, 0, 1]])
        return box[:2, None] + (box[2:] - box[:2])[:, None] * shares - 0.5
    contours, _ = cv2.findContours(
        mask.pixels.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    edge = np.concatenate(contours)[:, 0] + (mask.left, mask.top)
    return np.concatenate([edge - 0.5, edge + 0.5]).T
