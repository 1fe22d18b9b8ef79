"""Where each object is and how large, in metres."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from rgbdet.structures import Camera, DepthMap, Detections, Size, box_scale

D = TypeVar("D", bound=Detections)

# A box is read on a grid that reaches a sixth of its size beyond each side.
STEPS = (np.arange(32) - 15.5) / 24
INSIDE = (np.abs(STEPS) < 0.5)[:, None] & (np.abs(STEPS) < 0.5)
OFF_CENTRE = 4 * (STEPS[:, None] ** 2 + STEPS**2)
BIN = 0.015
LIKENESS = np.exp(-0.5 * (np.arange(-6, 7) / 2) ** 2) / 5


class Pixels(NamedTuple):
    """Pixels of a depth map with known depth, and how surely each belongs to one object."""

    ys: np.ndarray
    xs: np.ndarray
    weights: np.ndarray


def locate(found: D, depth: DepthMap | None, size: Size) -> D:
    """Add distances where depth is in metres; positions and sizes where its camera is known too.

    size: the image that the boxes are on.
    """
    distances = np.full(len(found), np.nan)
    positions, sizes = np.full((2, len(found), 3), np.nan)
    if depth is not None and depth.kind == "metres":
        boxes = found.boxes * box_scale(size, depth.size)
        masks = found.masks.cropped(depth.size) if found.masks else [None] * len(found)
        for row, (box, mask) in enumerate(zip(boxes, masks, strict=True)):
            if mask is not None and mask[1].any():
                ys, xs, weights = _under(*mask, depth.values)
            else:
                ys, xs, weights = _within(box, depth.values)
            if not len(weights):
                continue
            near, z, far = _quantiles(depth.values[ys, xs], weights, (0.05, 0.5, 0.95))
            distances[row] = z
            if camera := depth.camera:
                middle, extent = _in_view(camera, box, Pixels(ys, xs, weights), mask)
                if np.isfinite(middle).all():
                    positions[row], sizes[row] = (*middle * z, z), (*extent * z, far - near)
    return replace(found, distances=distances, positions=positions, sizes=sizes)


def _in_view(
    camera: Camera,
    box: np.ndarray,
    pixels: Pixels,
    mask: tuple[tuple[slice, slice], np.ndarray] | None,
) -> tuple[np.ndarray, np.ndarray]:
    """An object's centre and extent along x and y, as they would be at a depth of 1."""
    if camera.distortion is None:
        middle = np.average([pixels.xs, pixels.ys], 1, pixels.weights)
        return camera.rays(*middle), (box[2:] - box[:2]) / (camera.fx, camera.fy)
    ys, xs, weights = (column[:: len(column) // 1000 + 1] for column in pixels)
    rays = camera.rays(xs, ys)
    # Where the lens compresses the view, a pixel covers more of the object.
    (a, c), (b, d) = camera.rays(xs + 1, ys) - rays, camera.rays(xs, ys + 1) - rays
    weights = weights * np.abs(a * d - b * c)
    if not (valid := np.isfinite(weights)).any():
        return np.full(2, np.nan), np.full(2, np.nan)
    outline = camera.rays(*_outline(box, mask))
    extent = np.fmax.reduce(outline, 1) - np.fmin.reduce(outline, 1)
    return np.average(rays[:, valid], 1, weights[valid]), extent


def _outline(box: np.ndarray, mask: tuple[tuple[slice, slice], np.ndarray] | None) -> np.ndarray:
    """(2, N) points on an object's edge: from its mask, else the middles of its box's sides."""
    if mask is None or not mask[1].any():
        shares = np.array([[0, 1, 0.5, 0.5], [0.5, 0.5, 0, 1]])
        return box[:2, None] + (box[2:] - box[:2])[:, None] * shares - 0.5
    (rows, columns), inside = mask
    contours, _ = cv2.findContours(
        inside.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    edge = np.concatenate(contours)[:, 0] + (columns.start, rows.start)
    edge = edge[:: len(edge) // 500 + 1]
    return np.concatenate([edge - 0.5, edge + 0.5]).T


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    order = np.argsort(values)  # np.quantile takes no weights in NumPy 1, which robots have.
    below = np.cumsum(weights[order])
    return values[order[np.searchsorted(below, np.multiply(shares, below[-1]))]]


def _under(window: tuple[slice, slice], mask: np.ndarray, values: np.ndarray) -> Pixels:
    pixels = np.flatnonzero(mask & (values[window] > 0))
    ys, xs = np.divmod(pixels[:: len(pixels) // 4000 + 1], mask.shape[1])
    return Pixels(ys + window[0].start, xs + window[1].start, np.ones(len(ys)))


def _within(box: np.ndarray, values: np.ndarray) -> Pixels:
    """Without a mask: what is near the middle, at a depth that is rare just outside the box.

    A wall behind or something in front goes on past the box, and the object does not.
    """
    across, down = np.floor((box[:2] + box[2:])[:, None] / 2 + (box[2:] - box[:2])[:, None] * STEPS)
    ys, xs = np.meshgrid(down.astype(int), across.astype(int), indexing="ij")
    known = (ys >= 0) & (ys < values.shape[0]) & (xs >= 0) & (xs < values.shape[1])
    known[known] = values[ys[known], xs[known]] > 0
    inside, off_centre, ys, xs = INSIDE[known], OFF_CENTRE[known], ys[known], xs[known]
    if not inside.any():
        return Pixels(ys[:0], xs[:0], np.zeros(0))
    logs = np.log(values[ys, xs])
    bins = ((logs - logs.min()) / BIN).astype(int)

    def common(weights: np.ndarray) -> np.ndarray:
        shares = np.bincount(bins, weights / max(weights.sum(), 1e-9))
        return np.convolve(shares, LIKENESS)[bins + len(LIKENESS) // 2] + 1e-4

    central = inside * np.exp(-off_centre)
    odds = common(central) / common(1.0 * ~inside)
    (guess,) = _quantiles(logs, central * (odds / (1 + odds)) ** 2, (0.5,))
    # A logistic model of "on the object", fitted to the masks of indoor training frames.
    logits = 1.2 - 1.2 * off_centre + 0.3 * np.log(odds) - 3.5 * np.abs(logs - guess).clip(0, 0.5)
    weights = (1 + np.exp(-logits)) ** -2
    return Pixels(ys[inside], xs[inside], weights[inside])
