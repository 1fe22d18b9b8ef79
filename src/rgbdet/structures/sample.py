"""One frame in memory."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbdet.structures.camera import Camera, Size
from rgbdet.structures.depth_map import DepthMap
from rgbdet.structures.detections import Detections


@dataclass(frozen=True, eq=False)
class Sample:
    """An image, (H, W, 3) uint8 RGB, with depth of the same view at any size, and its labels.

    camera: at the image's size. It serves estimated depth; a depth map carries its own.
    original_size: the image's size, where `image` is a smaller copy for the network.
    """

    image: np.ndarray
    depth: DepthMap | None = None
    truth: Detections | None = None
    name: str = "image"
    camera: Camera | None = None
    original_size: Size | None = None

    @property
    def size(self) -> Size:
        return self.original_size or (self.image.shape[0], self.image.shape[1])
