"""A depth map with its unit and camera."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from rgbdet.structures.camera import Camera, Size
from rgbdet.structures.resampling import resize_nearest
from rgbdet.structures.sizes import within

DepthKind = Literal["metres", "relative"]


@dataclass(frozen=True, eq=False)
class DepthMap:
    """Distance along the optical axis.

    values: (H, W) float32, 0 at a hole. Metres if `kind` says so, else of unknown scale.
    camera: intrinsics at this map's own size, if known.
    unit: how the stored numbers were read, in words.
    estimated: whether it comes from the image, and not from a sensor.
    dataset_unit: the unit that its format or camera file states, even if another was used.
    """

    values: np.ndarray
    kind: DepthKind = "metres"
    camera: Camera | None = None
    unit: str = "metres"
    estimated: bool = False
    dataset_unit: str | float | None = None

    @property
    def size(self) -> Size:
        return self.values.shape[0], self.values.shape[1]

    @property
    def known(self) -> np.ndarray:
        """(H, W) bool, false at holes."""
        return self.values > 0

    @property
    def span(self) -> tuple[float, float] | None:
        """The least and greatest depth, or None if all is holes."""
        known = self.known.view(np.uint8)
        return cv2.minMaxLoc(self.values, known)[:2] if known.any() else None

    @property
    def median(self) -> float:
        """Of a few thousand known pixels, spread evenly; 0 if all is holes."""
        holes = np.flatnonzero(~self.known)
        count = self.values.size - len(holes)
        # A valid pixel's index is its rank plus the holes before it, which saves copying them all.
        ranks = np.arange(0, count, count // 2000 + 1)
        places = ranks + np.searchsorted(holes - np.arange(len(holes)), ranks, "right")
        return float(np.sort(self.values.flat[places])[len(places) // 2]) if count else 0.0

    def at(self, size: Size) -> DepthMap:
        """The same view at `size`, by nearest neighbour, so that no hole is blended in."""
        if size == self.size:
            return self
        values = resize_nearest(self.values, size)
        return replace(self, values=values, camera=self.camera and self.camera.at(size))

    def within(self, short_side: int | None) -> DepthMap:
        """Downscaled with its aspect ratio, if its short side is longer than that."""
        return self.at(within(self.size, short_side))
