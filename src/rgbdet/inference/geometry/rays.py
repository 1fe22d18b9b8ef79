"""Between pixels and points, quickly, through any lens."""

from __future__ import annotations

from functools import lru_cache

import cv2
import numpy as np

from rgbdet.structures import Camera, Size

TABLE_SIDE = 96


@lru_cache(maxsize=4)
def _table(camera: Camera, size: Size) -> tuple[np.ndarray, float]:
    """Rays at every `step` pixels from (-step, -step), since inverting a lens is slow."""
    step = max(size) / TABLE_SIDE
    xs, ys = np.meshgrid(*(np.arange(-step, side + 2 * step, step) for side in size[::-1]))
    rays = camera.rays(xs.ravel(), ys.ravel()).T.reshape(*xs.shape, 2)
    return np.ascontiguousarray(rays, np.float32), step


def rays_at(camera: Camera, size: Size, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """`Camera.rays` for N pixels of an image of `size`: (2, N)."""
    if camera.distortion is None or not len(xs):
        return camera.rays(xs, ys)
    table, step = _table(camera, size)
    # OpenCV takes maps of fewer than 32,767 columns, so many pixels go in as rows of 1,024.
    columns = min(len(xs), 1024)
    places = np.zeros((2, -(-len(xs) // columns) * columns), np.float32)
    places[0, : len(xs)], places[1, : len(xs)] = xs / step + 1, ys / step + 1
    across, down = places.reshape(2, -1, columns)
    return cv2.remap(table, across, down, cv2.INTER_LINEAR).reshape(-1, 2)[: len(xs)].T


def unproject(
    camera: Camera, size: Size, xs: np.ndarray, ys: np.ndarray, depths: np.ndarray
) -> np.ndarray:
    """(N, 3) points. NaN outside the range of the distortion model."""
    return np.vstack([rays_at(camera, size, xs, ys) * depths, depths]).T
