"""An object's visible surface: the points under its mask that can be trusted."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from rgbdet.depth.planes import Plane
from rgbdet.inference.geometry.rays import unproject
from rgbdet.inference.geometry.regions import in_box, weighted_median
from rgbdet.structures import Camera, DepthMap
from rgbdet.structures.masks import Patch

EDGE, LEAST_EDGE_PX = 0.003, 2
"""In radians and in pixels: how far a sensor's edges are blurred, or off the image's."""
NOISE = 0.005
"""As a share of the depth: what a sensor's noise stays within."""
STEEPEST = 8.0
"""Depth over sideways distance. A pixel on a steeper slope flies between two surfaces."""
LEAST_POINTS = 8
STRAY_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Grid:
    """Every `step`-th pixel of a window. depths: (h, w). points: (h, w, 3), zero at holes."""

    window: tuple[slice, slice]
    step: int
    depths: np.ndarray
    points: np.ndarray

    @classmethod
    def over(cls, depth: DepthMap, camera: Camera, window: tuple[slice, slice], step: int) -> Grid:
        rows, columns = (np.arange(span.start, span.stop, step) for span in window)
        depths = depth.values[window][::step, ::step]
        xs, ys = np.tile(columns, len(rows)), np.repeat(rows, len(columns))
        points = unproject(camera, depth.size, xs, ys, depths.ravel()).reshape(*depths.shape, 3)
        if camera.distortion:
            depths = depths * np.isfinite(points).all(2)
            points = np.nan_to_num(points)
        return cls(window, step, depths, points)

    def jumps(self, focal: float) -> tuple[np.ndarray, np.ndarray]:
        """Where depth breaks between neighbours: (h + 1, w) down, and (h, w + 1) across."""
        padded = cv2.copyMakeBorder(self.depths, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
        limit = STEEPEST * self.step / focal + NOISE
        pairs = (padded[1:, 1:-1], padded[:-1, 1:-1]), (padded[1:-1, 1:], padded[1:-1, :-1])
        down, across = (np.abs(a - b) > limit * np.minimum(a, b) for a, b in pairs)
        return down, across

    def solid(self, focal: float) -> np.ndarray:
        """(h, w) bool: neither a hole, nor a pixel that is cut off on two opposite sides."""
        down, across = self.jumps(focal)
        flying = (down[1:] & down[:-1]) | (across[:, 1:] & across[:, :-1])
        return (self.depths > 0) & ~flying


@dataclass(frozen=True, eq=False)
class Surface:
    """Points are (N, 3) in the camera's frame.

    points, pixels: those that are trusted, and their rows and columns in the depth map.
    outline: the mask's edge, each pixel at the depth of the nearest trusted one.
    around: other things' points nearby. silhouette: the mask, grown by the width of an edge.
    """

    points: np.ndarray
    pixels: np.ndarray
    outline: np.ndarray
    around: np.ndarray
    silhouette: Patch


def subsample(points: np.ndarray, count: int) -> np.ndarray:
    return points[:: len(points) // count + 1]


def _grown(box: tuple[float, ...], margin: float, depth: DepthMap) -> tuple[slice, slice]:
    left, top, right, bottom = box
    rows, columns = (
        slice(min(max(int(start - margin), 0), side - 1), min(math.ceil(stop + margin), side))
        for start, stop, side in zip((top, left), (bottom, right), depth.size, strict=True)
    )
    return rows, columns


def surface_under(
    mask: Patch, depth: DepthMap, camera: Camera, plane: Plane | None, samples: int | None
) -> Surface | None:
    """samples: about how many pixels to read, or None for all. None if none has depth."""
    area, edge = np.count_nonzero(mask.pixels), max(LEAST_EDGE_PX, round(EDGE * camera.fx))
    step = max(1, round(math.sqrt(area / samples))) if samples else 1
    left, top, right, bottom = mask.box
    window = _grown(mask.box, 2 * edge + 0.2 * math.sqrt(area), depth)
    grid, corner = Grid.over(depth, camera, window, step), (window[0].start, window[1].start)
    whole = np.zeros(depth.values[window].shape, np.uint8)
    tight = mask.pixels[top - mask.top : bottom - mask.top, left - mask.left : right - mask.left]
    whole[top - corner[0] : bottom - corner[0], left - corner[1] : right - corner[1]] = tight
    inset = cv2.distanceTransform(whole, cv2.DIST_L2, 3)[::step, ::step]
    known, solid = (inset > 0) & (grid.depths > 0), grid.solid(camera.fx)
    if not known.any():
        return surface_under(mask, depth, camera, plane, None) if step > 1 else None
    # A thin part keeps its middle, however near to the edge that is.
    widest = cv2.dilate(inset, np.ones((2 * math.ceil(edge / step) + 1,) * 2, np.uint8))
    inner = inset > np.minimum(edge, 0.75 * widest)
    trusted = _narrowed(known, solid, inner)
    if plane is not None:
        raised = plane.heights(grid.points) > NOISE * grid.depths
        if (raised & trusted).sum() > 0.5 * trusted.sum():
            trusted = _narrowed(trusted, raised)
    depths = grid.depths[trusted]
    breadth = max(right - left, bottom - top) / camera.fx
    near, far = _main_range(depths, breadth)
    trusted &= (grid.depths >= near) & (grid.depths <= far)

    contours, _ = cv2.findContours(whole, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    xs, ys = np.concatenate(contours)[:: 2 * step, 0].T
    _, nearest = cv2.distanceTransformWithLabels(
        (~trusted).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    edge_depths = grid.depths[trusted][nearest[ys // step, xs // step] - 1]
    outline = unproject(camera, depth.size, xs + corner[1], ys + corner[0], edge_depths)
    silhouette = cv2.dilate(whole, np.ones((2 * edge + 1,) * 2, np.uint8)).view(bool)
    return Surface(
        grid.points[trusted],
        np.argwhere(trusted) * step + corner,
        outline[np.isfinite(outline[:, 0])],
        grid.points[solid & ~silhouette[::step, ::step]],
        Patch(*corner, silhouette),
    )


def _narrowed(pixels: np.ndarray, *conditions: np.ndarray) -> np.ndarray:
    """By each condition in turn that leaves enough."""
    for condition in conditions:
        if np.count_nonzero(fewer := pixels & condition) >= LEAST_POINTS:
            pixels = fewer
    return pixels


def _main_range(depths: np.ndarray, breadth: float) -> tuple[float, float]:
    """The least and greatest depth that is the object's. breadth: its angle in the image.

    Gaps part the depths into layers. One that is large and near, such as a mug's far wall, counts.
    """
    depths = np.sort(depths)
    median = float(depths[len(depths) // 2])
    reach = breadth * median
    starts = np.flatnonzero(np.diff(depths) > max(0.1 * reach, 2 * NOISE * median)) + 1
    layers = np.split(depths, starts)
    main = max(layers, key=len)
    kept = [
        layer
        for layer in layers
        if layer is main
        or (
            len(layer) > STRAY_SHARE * len(depths)
            and main[0] - reach < layer[len(layer) // 2] < main[-1] + reach
        )
    ]
    return kept[0][0], kept[-1][-1]


def mask_in_box(
    box: np.ndarray, depth: DepthMap, camera: Camera, plane: Plane | None
) -> Patch | None:
    """The smooth pieces of surface that lie inside a box, and neither on the plane nor far off."""
    ys, xs, weights = in_box(box, depth.values)
    if not len(weights):
        return None
    sides = box[2:] - box[:2]
    window = _grown(tuple(box), 0.15 * sides.max() + 2, depth)
    grid = Grid.over(depth, camera, window, max(1, round(math.sqrt(sides.prod()) / 48)))
    top, left, step = window[0].start, window[1].start, grid.step
    rows, columns = (np.arange(span.start, span.stop, step) + 0.5 for span in window)
    inside = ((rows > box[1]) & (rows < box[3]))[:, None] & (columns > box[0]) & (columns < box[2])
    votes = np.zeros(grid.depths.shape)
    np.add.at(votes, ((ys - top) // step, (xs - left) // step), weights)
    free = grid.solid(camera.fx)
    if plane is not None:
        raised = plane.heights(grid.points) > 1.5 * NOISE * grid.depths
        free = free & raised if votes[free & raised].sum() > 0.15 * votes.sum() else free
    if not (free := _narrowed(inside & (grid.depths > 0), free) | (free & ~inside))[inside].any():
        return None
    z = weighted_median(grid.depths[free & inside], votes[free & inside] + 1e-9)
    free &= np.abs(grid.depths - z) < sides.max() / camera.fx * z + NOISE * z
    down, across = grid.jumps(camera.fx)
    joined = free.copy()
    joined[1:] &= ~(down[1:-1] & free[:-1])
    joined[:, 1:] &= ~(across[:, 1:-1] & free[:, :-1])
    count, pieces = cv2.connectedComponents(joined.view(np.uint8), connectivity=4)
    within, beyond, voted = (
        np.bincount(pieces.ravel(), (own * joined).ravel(), count)
        for own in (inside, ~inside, votes)
    )
    # What goes on past the box is a neighbour or the background, unless nothing else is there.
    kept = (beyond < 0.1 * within) & (within > STRAY_SHARE * within.sum())
    kept[(voted * within / (within + beyond + 1e-9)).argmax()] = True
    kept[0] = False
    square = np.ones((3, 3), np.uint8)
    chosen = cv2.morphologyEx(kept[pieces].view(np.uint8), cv2.MORPH_CLOSE, square).view(bool)
    pixels = _narrowed(free & inside, chosen) | (chosen & inside)
    height, width = depth.values[window].shape
    return Patch(top, left, pixels.repeat(step, 0).repeat(step, 1)[:height, :width].copy())
