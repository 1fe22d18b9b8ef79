"""A pinhole camera, with or without lens distortion."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rgbdet.structures.distortion import Distortion
from rgbdet.structures.sizes import larger

Size = tuple[int, int]
"""Height and width in pixels."""


def same_shape(a: Size, b: Size) -> bool:
    """Whether one size is the other scaled evenly, allowing for a pixel of rounding."""
    small, large = sorted((a, b), key=math.prod)
    scale = math.sqrt(math.prod(small) / math.prod(large))
    return all(
        abs(s - scale * n) <= max(0.75, 0.004 * s) for s, n in zip(small, large, strict=True)
    )


def box_scale(old: Size, new: Size) -> np.ndarray:
    """What takes x1, y1, x2, y2 from an image of one size to the same image at another."""
    return np.tile(np.divide(new, old)[::-1], 2)


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels. The first pixel's centre is (0, 0); x is right, y down, z forward.

    `size` is the image that they describe, or None where their file does not say.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    size: Size | None = None
    distortion: Distortion | None = None

    @classmethod
    def typical(cls, size: Size) -> Camera:
        """A 60 degree lens: good enough for the slant of a surface, never used for a position."""
        focal = larger(*size) / 2 / math.tan(math.radians(30))
        return cls(focal, focal, (size[1] - 1) / 2, (size[0] - 1) / 2, size)

    def at(self, size: Size) -> Camera:
        """The same view sampled at `size`. A camera of unknown size is taken to have that one."""
        height, width = self.size or size
        x, y = size[1] / width, size[0] / height
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return Camera(self.fx * x, self.fy * y, cx, cy, size, self.distortion)

    def rays(self, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        """(X/Z, Y/Z) of N pixels, as (2, N). NaN outside the range of the distortion model."""
        points = np.stack([(xs - self.cx) / self.fx, (ys - self.cy) / self.fy])
        return self.distortion.remove(points) if self.distortion else points

    def project(self, points: np.ndarray) -> np.ndarray:
        """The pixels x and y, (2, N), of (N, 3) points in front of the camera."""
        rays = points[:, :2].T / points[:, 2]
        x, y = self.distortion.apply(rays) if self.distortion else rays
        return np.array([x * self.fx + self.cx, y * self.fy + self.cy])
