"""The plane that a frame's objects rest on: a table, a bin's floor, a conveyor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbdet.structures import Camera, DepthMap

TOLERANCE = 0.012
"""A point lies on a plane if it is this near to it, as a share of its own depth."""
HYPOTHESES, POINTS, MIN_INLIERS = 200, 1500, 0.3


def pixel_rays(depth: DepthMap) -> np.ndarray:
    """(H, W, 3) with z = 1, so that a pixel's point is its ray times its depth."""
    c = depth.camera or Camera.typical(depth.size)
    rays = np.ones((*depth.size, 3), np.float32)
    rays[..., 0] = (np.arange(depth.size[1]) - c.cx) / c.fx
    rays[..., 1] = (np.arange(depth.size[0])[:, None] - c.cy) / c.fy
    return rays


@dataclass(frozen=True)
class Plane:
    """normal: of unit length, towards the camera's side. offset: the camera's height above it."""

    normal: np.ndarray
    offset: float

    def heights(self, points: np.ndarray) -> np.ndarray:
        return points @ self.normal + self.offset

    def depths(self, rays: np.ndarray) -> np.ndarray:
        """Where `pixel_rays` meet the plane; very far above its horizon."""
        return self.offset / (-rays @ self.normal).clip(1e-6)


def fit_plane(points: np.ndarray) -> Plane | None:
    """RANSAC on points (N, 3). None unless a good share of them lies on one plane."""
    if len(points) < 50:
        return None
    points = points[:: len(points) // POINTS + 1].astype(float)
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, HYPOTHESES))]
    normals = np.cross(b - a, c - a)
    lengths = np.linalg.norm(normals, axis=1)
    distances = np.abs(normals @ points.T - (normals * a).sum(1, keepdims=True))
    inliers = distances < TOLERANCE * points[:, 2] * lengths[:, None]
    if (best := inliers[inliers.sum(1).argmax()]).mean() < MIN_INLIERS:
        return None
    centre = points[best].mean(0)
    normal = np.linalg.eigh(np.cov(points[best].T))[1][:, 0].astype(np.float32)
    normal *= -np.sign(normal @ centre)
    # A plane through the camera is a row of pixels, not a surface.
    return Plane(normal, offset) if (offset := -float(normal @ centre)) > 0.1 * centre[2] else None


def surroundings(depth: DepthMap, boxes: np.ndarray) -> np.ndarray:
    """(H, W) bool: known pixels around and below these boxes (N, 4), in the depth map's pixels."""
    around = np.full(depth.size, not len(boxes))
    reach = np.tile(boxes[:, 2:] - boxes[:, :2], 2) * (-0.4, 0.2, 0.4, 0.5)
    for regions, value in ((boxes + reach, True), (boxes, False)):
        for left, top, right, bottom in regions.round().astype(int).clip(0):
            around[top:bottom, left:right] = value
    return around & depth.known


def support_plane(depth: DepthMap, boxes: np.ndarray) -> Plane | None:
    """The plane in the `surroundings` of these boxes."""
    around = surroundings(depth, boxes)
    return fit_plane(pixel_rays(depth)[around] * depth.values[around, None])
