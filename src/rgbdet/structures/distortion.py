"""Lens distortion, on normalised image coordinates: (X/Z, Y/Z) for a point in the camera frame."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

LensModel = Literal["brown_conrady", "modified_brown_conrady", "fisheye", "fov"]
NEWTON_STEPS, TOLERANCE, STEP = 25, 1e-8, 1e-7


@dataclass(frozen=True)
class Distortion:
    """coefficients, by model:

    brown_conrady: OpenCV's k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4 tx ty, or the first few.
    modified_brown_conrady: RealSense's k1 k2 p1 p2 k3, with tangential terms after radial ones.
    fisheye: Kannala and Brandt's k1 k2 k3 k4. fov: Devernay and Faugeras's w.

    axes: the 2x2 matrix from the sensor's axes to those of an image that was turned or mirrored.
    """

    model: LensModel
    coefficients: tuple[float, ...]
    axes: tuple[tuple[int, int], tuple[int, int]] = ((1, 0), (0, 1))

    def turned(self, transpose: bool, mirror: bool, flip: bool) -> Distortion:
        (a, b), (c, d) = self.axes[::-1] if transpose else self.axes
        x, y = -1 if mirror else 1, -1 if flip else 1
        return replace(self, axes=((x * a, x * b), (y * c, y * d)))

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Where the lens puts ideal points, (2, N)."""
        axes = np.array(self.axes, float)
        return axes @ np.stack(self._on_sensor(*(axes.T @ points)))

    def remove(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `apply`, by Newton's method. NaN where the model has no inverse."""
        ideal, found = points.astype(float), np.full(points.shape, np.nan)
        pending = np.arange(points.shape[1])
        with np.errstate(all="ignore"):
            for _ in range(NEWTON_STEPS):
                seen = self.apply(ideal)
                (a, c), (b, d) = (
                    (self.apply(ideal + step[:, None]) - seen) / STEP for step in STEP * np.eye(2)
                )
                (x, y), determinant = seen - points[:, pending], a * d - b * c
                done = np.hypot(x, y) < TOLERANCE
                # A polynomial folds back far from the centre, and solutions out there are false.
                valid = done & (determinant > 0) & (a + d > 0)
                found[:, pending[valid]] = ideal[:, valid]
                ideal -= np.stack([d * x - b * y, a * y - c * x]) / determinant
                ideal, pending = ideal[:, ~done], pending[~done]
                if not len(pending):
                    break
        return found

    def _on_sensor(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        k, r2 = (*self.coefficients, *(0.0,) * 14)[:14], x * x + y * y
        if self.model in ("fisheye", "fov"):
            radius = np.sqrt(r2).clip(1e-12)
            if self.model == "fov":
                bent = np.arctan(2 * radius * math.tan(k[0] / 2)) / k[0]
            else:
                angle = np.arctan(radius)
                bent = angle * np.polyval([*k[3::-1], 1], angle * angle)
            return x * bent / radius, y * bent / radius
        k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tilt_x, tilt_y = k
        radial = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
        u, v = x * radial, y * radial
        if self.model == "modified_brown_conrady":
            x, y = u, v
        u = u + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + (s1 + s2 * r2) * r2
        v = v + 2 * p2 * x * y + p1 * (r2 + 2 * y * y) + (s3 + s4 * r2) * r2
        cos_x, sin_x, cos_y, sin_y = (f(t) for t in (tilt_x, tilt_y) for f in (np.cos, np.sin))
        w = sin_y * u - cos_y * sin_x * v + cos_y * cos_x
        return cos_x * u / w, (cos_y * v - sin_x * sin_y * u) / w
