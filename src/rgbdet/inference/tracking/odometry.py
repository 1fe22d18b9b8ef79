"""How the camera moved between two frames, from corners that are followed by optical flow."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from rgbdet.inference.geometry.rays import rays_at, unproject
from rgbdet.structures import Camera, DepthMap, Pose, Size, box_scale

LONG_SIDE, CORNERS, LEAST_CORNERS, LEAST_BACKGROUND = 213, 80, 10, 4
STILL_PX, INLIER_PX = 0.15, 1.5
STILL_SHARE = 0.3
"""If this share of the background's corners stays put, the camera is still."""


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A small grey image with its camera, and its corners as pixels (N, 2) and points (N, 3).

    background: (N,) whether a corner is on none of the objects, which may move by themselves.
    """

    grey: np.ndarray
    camera: Camera
    pixels: np.ndarray
    points: np.ndarray
    background: np.ndarray

    @classmethod
    def of(
        cls, image: np.ndarray, depth: DepthMap | None, camera: Camera, boxes: np.ndarray, z: float
    ) -> Keyframe:
        """boxes: (N, 4) the objects'. z: the depth that all pixels are given, without `depth`."""
        full: Size = image.shape[0], image.shape[1]
        step = max(1, round(max(full) / LONG_SIDE))
        size = max(1, full[0] // step), max(1, full[1] // step)
        grey = cv2.cvtColor(image[: size[0] * step, : size[1] * step], cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, size[::-1], interpolation=cv2.INTER_AREA)
        values = depth.at(size).values if depth else np.full(size, z, np.float32)
        background = np.ones(size, bool)
        for left, top, right, bottom in (boxes * box_scale(full, size)).clip(0).astype(int):
            background[max(top - 2, 0) : bottom + 3, max(left - 2, 0) : right + 3] = False
        found = cv2.goodFeaturesToTrack(grey, CORNERS, 0.01, 8, mask=(values > 0).view(np.uint8))
        pixels = np.zeros((0, 2), np.float32) if found is None else found.reshape(-1, 2)
        xs, ys = pixels.T.astype(int)
        camera = camera.at(size)
        points = unproject(camera, size, xs, ys, values[ys, xs])
        valid = np.isfinite(points).all(1)
        pixels, points = pixels[valid], points[valid].astype(float)
        return cls(grey, camera, pixels, points, background[ys, xs][valid])


def _flow(start: np.ndarray, end: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        start, end, pixels, pixels.copy(), winSize=(9, 9), maxLevel=4
    )
    return moved, found.ravel().astype(bool)


def camera_motion(before: Keyframe, after: Keyframe) -> Pose | None:
    """What takes a resting point from the earlier camera's frame to the later one's.

    None where the images do not tell.
    """
    if len(before.pixels) < LEAST_CORNERS or before.grey.shape != after.grey.shape:
        return None
    moved, found = _flow(before.grey, after.grey, before.pixels)
    still = found & before.background & (np.abs(moved - before.pixels).max(1) < STILL_PX)
    if still.sum() >= max(STILL_SHARE * before.background.sum(), LEAST_BACKGROUND):
        return Pose(np.eye(4))
    back, returned = _flow(after.grey, before.grey, moved)
    found &= returned & (np.abs(back - before.pixels).max(1) < 1)
    size = after.grey.shape[0], after.grey.shape[1]
    rays = rays_at(after.camera, size, *moved.T).T.astype(float)
    if (valid := found & np.isfinite(rays).all(1)).sum() < LEAST_CORNERS:
        return None
    focal = after.camera.fx
    solved, turn, shift, inliers = cv2.solvePnPRansac(
        before.points[valid],
        focal * rays[valid],
        np.diag([focal, focal, 1]),
        np.zeros(4),
        np.zeros((3, 1)),
        np.zeros((3, 1)),
        useExtrinsicGuess=True,
        iterationsCount=30,
        reprojectionError=INLIER_PX,
    )
    if not solved or len(inliers) < max(LEAST_CORNERS, valid.sum() / 4):
        return None
    if before.background[valid][inliers].sum() < LEAST_BACKGROUND:
        return None
    return Pose.of(shift.ravel(), turn)
