"""Registering depth to the colour camera, with NumPy and OpenCV alone."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from rgbdet.depth.calibration.rig import Transform
from rgbdet.structures import Camera, DepthMap, Size

# Finer than this many pixels for each of the depth camera's, the result would gain nothing.
MAX_UPSAMPLING = 2.0
# A surface that faces the colour camera more than the depth camera spreads its samples.
SLANT_MARGIN = 1.2
MAX_TANGENT, MAX_FOOTPRINT = 2.5, 9
EMPTY = np.finfo(np.float32).max
RAY_GRID = 4


@dataclass(frozen=True)
class _Tables:
    """What depends on the calibration alone.

    A sample at depth z lands on z-buffer pixel (u/w, v/w), where (u, v, w) = z * rays + offset.
    window: the part of the depth map that `rays`, (3, N), covers.
    footprint: the side of the square that a sample fills.
    lookup: for each colour pixel its place in the z-buffer, which is free of lens distortion.
    """

    window: tuple[slice, slice]
    rays: np.ndarray
    offset: np.ndarray
    buffer: Size
    footprint: int
    lookup: np.ndarray | None


def register_depth(
    depth: DepthMap, source: Camera, rgb: Camera, transform: Transform | None = None
) -> DepthMap:
    """Depth as the colour camera sees it. `rgb` must have a size; the result may be smaller.

    source: the depth camera. transform: from its frame to the colour camera's; by default none.
    Each sample covers its footprint and the nearest wins, so surfaces have no cracks and edges are
    not blended. What the depth camera could not see is a hole.
    """
    assert rgb.size is not None
    source = source.at(depth.size)
    if (shrink := math.floor(rgb.fx / source.fx / MAX_UPSAMPLING) + 1) > 1:
        height, width = (max(1, round(side / shrink)) for side in rgb.size)
        rgb = rgb.at((height, width))
    tables = _tables(source, rgb, transform)
    (height, width), side = tables.buffer, tables.footprint

    z = depth.values[tables.window].ravel()
    u, v, w = points = tables.rays * z
    points += tables.offset
    with np.errstate(all="ignore"):
        points[:2] /= w
    seen = (z > 0) & (w > 0) & (u >= 0) & (u < width) & (v >= 0) & (v < height)
    places = v[seen].astype(np.int32) * width + u[seen].astype(np.int32)
    nearest = np.full(height * width, EMPTY, np.float32)
    np.minimum.at(nearest, places, w[seen])

    kernel = np.ones((side, side), np.uint8)
    values = cv2.erode(nearest.reshape(height, width), kernel, anchor=(0, 0))
    values = values[: height - side + 1, : width - side + 1]
    values = cv2.threshold(values, 1e30, 0, cv2.THRESH_TOZERO_INV)[1]
    if tables.lookup is not None:
        values = cv2.remap(values, tables.lookup, None, cv2.INTER_NEAREST)
    return replace(depth, values=values, camera=rgb)


@lru_cache(maxsize=4)
def _tables(source: Camera, rgb: Camera, transform: Transform | None) -> _Tables:
    assert rgb.size is not None
    matrix = np.reshape(transform, (3, 4)) if transform else np.eye(3, 4)
    focal, centre = np.array([rgb.fx, rgb.fy]), np.array([rgb.cx, rgb.cy])
    extent, lookup = np.array(rgb.size[::-1]), None
    if rgb.distortion:
        ideal = _pixel_rays(rgb) * focal
        centre = -np.nanmin(ideal, (0, 1))
        extent = np.ceil(np.nanmax(ideal, (0, 1)) + centre).astype(int) + 1
        lookup = np.nan_to_num(ideal + centre, nan=-1).round().astype(np.int16)

    rays = _pixel_rays(source)
    rays = np.dstack([rays, np.ones(rays.shape[:2])]) @ matrix[:, :3].T
    far = rays[..., :2] / rays[..., 2:] * focal + centre
    # Parallax moves a sample by less than this, if it is at least 10 cm away.
    reach = focal * np.abs(matrix[:, 3]).sum() / 0.1 + MAX_FOOTPRINT
    rows, columns = np.nonzero(((far > -reach) & (far < extent + reach)).all(2))
    window = tuple(slice(n.min(), n.max() + 1) if len(n) else slice(0) for n in (rows, columns))
    inside = np.where(((far >= 0) & (far < extent)).all(2)[..., None], far, np.nan)
    down, across = (np.abs(np.diff(inside, axis=n)).sum(2) for n in (0, 1))
    spacing = np.fmax(down[:, :-1], across[:-1])
    side = min(math.ceil(SLANT_MARGIN * np.fmax.reduce(spacing, None, initial=0.5)), MAX_FOOTPRINT)

    # The buffer has a margin for the footprint, and rounding down then finds the nearest pixel.
    x, y = centre + side / 2
    projection = np.array([[focal[0], 0, x], [0, focal[1], y], [0, 0, 1]])
    return _Tables(
        (window[0], window[1]),
        np.ascontiguousarray(projection @ rays[window].reshape(-1, 3).T, np.float32),
        (projection @ matrix[:, 3:]).astype(np.float32),
        (int(extent[1]) + side - 1, int(extent[0]) + side - 1),
        side,
        lookup,
    )


def _pixel_rays(camera: Camera) -> np.ndarray:
    """(H, W, 2): each pixel's X/Z and Y/Z, interpolated from a grid, since a lens is smooth."""
    assert camera.size is not None
    ys, xs = (RAY_GRID * np.arange(-1, n // RAY_GRID + 2) + (RAY_GRID - 1) / 2 for n in camera.size)
    grid = camera.rays(*(n.ravel() for n in np.meshgrid(xs, ys))).T.reshape(len(ys), len(xs), 2)
    if camera.distortion:
        grid = np.where(np.abs(grid) < MAX_TANGENT, grid, np.nan)
    fine = cv2.resize(np.ascontiguousarray(grid), None, fx=RAY_GRID, fy=RAY_GRID)
    return fine[RAY_GRID:, RAY_GRID:][: camera.size[0], : camera.size[1]]
