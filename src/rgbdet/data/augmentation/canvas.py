"""A labelled frame as plain arrays of one size, which transforms edit."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

import cv2
import numpy as np

from rgbdet.structures import DepthMap, Size

# An object is ignored once less than this share of it shows, and dropped below a few pixels.
MIN_VISIBLE, MIN_PIXELS = 0.15, 24
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def tight_box(mask: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.array([left, top, left + width, top + height], float)


@dataclass(frozen=True, eq=False)
class Instance:
    """One labelled object.

    mask: (H, W) bool, its visible pixels.
    outline: where the mask comes from. Only a labelled one is a target for training.
    margins: from the mask's tight box to the labelled box, as shares of the tight box's sides, so
        that a moved object keeps its labeller's style of box.
    visible: the share of it that transforms have left in view.
    """

    label: int
    mask: np.ndarray
    outline: Literal["labelled", "estimated", "box"] = "labelled"
    margins: np.ndarray = field(default_factory=lambda: np.zeros(4))
    ignored: bool = False
    visible: float = 1.0

    @property
    def box(self) -> np.ndarray:
        tight = tight_box(self.mask)
        box = tight + self.margins * np.tile(tight[2:] - tight[:2], 2)
        return box.clip(0, self.mask.shape[::-1] * 2)

    @property
    def has_mask(self) -> bool:
        return self.outline == "labelled"

    def flipped(self) -> Instance:
        """With the margins of its mirror image."""
        return replace(self, margins=self.margins[[2, 1, 0, 3]] * (-1, 1, -1, 1))

    def cut_to(self, mask: np.ndarray, whole: float) -> Instance | None:
        """With this mask, where the uncut one would have `whole` pixels. None if it is gone."""
        pixels = np.count_nonzero(mask)
        if pixels < min(MIN_PIXELS, whole / 2) or not pixels:
            return None
        visible = self.visible * min(1.0, pixels / whole)
        return replace(
            self, mask=mask, visible=visible, ignored=self.ignored or visible < MIN_VISIBLE
        )


@dataclass(frozen=True, eq=False)
class Canvas:
    """image: (H, W, 3) uint8.

    sensor: the depth that places objects. depth: the depth that the model gets, which may be the
    same object. Both are at the image's size.
    """

    image: np.ndarray
    sensor: DepthMap | None
    depth: DepthMap | None
    instances: list[Instance]

    @property
    def size(self) -> Size:
        return self.image.shape[0], self.image.shape[1]


def warp_depth(values: np.ndarray, matrix: np.ndarray, size: Size) -> np.ndarray:
    """An affine warp that interpolates along surfaces, and never across an edge or into a hole."""
    nearest, smooth, lowest, highest = (
        cv2.warpAffine(array, matrix[:2], size[::-1], flags=flags)
        for array, flags in (
            (values, cv2.INTER_NEAREST),
            (values, cv2.INTER_LINEAR),
            (cv2.erode(values, _NEIGHBOURS, borderValue=0), cv2.INTER_NEAREST),
            (cv2.dilate(values, _NEIGHBOURS), cv2.INTER_NEAREST),
        )
    )
    return np.where(highest < 1.04 * lowest, smooth, nearest)


def resize_matrix(old: Size, new: Size) -> np.ndarray:
    """The 3x3 matrix that takes pixel centres from one size of an image to another."""
    y, x = np.divide(new, old)
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def resized_depth(depth: DepthMap, size: Size) -> DepthMap:
    values = warp_depth(depth.values, resize_matrix(depth.size, size), size)
    return replace(depth, values=values, camera=depth.camera and depth.camera.at(size))
