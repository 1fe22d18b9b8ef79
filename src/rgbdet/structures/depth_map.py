"""Depth that knows what its numbers mean."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rgbdet.structures.camera import Camera, Size

DepthKind = Literal["metres", "relative"]


@dataclass(frozen=True, eq=False)
class DepthMap:
    """Distance along the optical axis.

    values: (H, W) float32, 0 at a hole. Metres if `kind` says so, else of unknown scale.
    camera: intrinsics at this map's own size, if known.
    unit: how the stored numbers were read, in words.
    estimated: whether it comes from the picture, and not from a sensor.
    """

    values: np.ndarray
    kind: DepthKind = "metres"
    camera: Camera | None = None
    unit: str = "metres"
    estimated: bool = False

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
        known = self.values[self.known]
        return (float(known.min()), float(known.max())) if known.size else None

    @property
    def median(self) -> float:
        """Of a few thousand known pixels, spread evenly; 0 if all is holes."""
        known = self.values[self.known]
        some = np.sort(known[:: known.size // 2000 + 1])
        return float(some[len(some) // 2]) if known.size else 0.0
