"""The edges of an image and of its depth, as fields that can be correlated."""

from __future__ import annotations

import math

import cv2
import numpy as np

from rgbdet.structures import DepthMap, Size

WORKING_PIXELS, DEPTH_ROWS = 128 * 96, 480
MIN_VALID_FRACTION = 0.3
# A depth edge departs from its neighbourhood by this fraction. Few edge pixels, or those of one
# straight line, match some part of any image by chance. Count and spread are in working pixels.
MIN_EDGE_STEP, MIN_EDGE_PIXELS, MIN_EDGE_SPREAD = 0.005, 200, 3
CLEAR_AGREEMENT, CLEAR_LEAD = 0.1, 1.25


def working_scale(size: Size) -> float:
    """An image's pixels for each pixel of its edge fields."""
    return math.sqrt(math.prod(size) / WORKING_PIXELS)


def _downscaled(array: np.ndarray, size: Size) -> np.ndarray:
    height, width = (max(8, round(side / working_scale(size))) for side in size)
    return cv2.resize(array, (width, height), interpolation=cv2.INTER_AREA)


def _directions(planes: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
    """(H, W, 2) of unit norm: edges with their angle doubled, so that sign does not count."""
    planes = np.atleast_3d(planes)
    dx, dy = (np.atleast_3d(cv2.Sobel(planes, cv2.CV_32F, *order)) for order in ((1, 0), (0, 1)))
    field = np.dstack([(dx * dx - dy * dy).sum(2) * weight, (2 * dx * dy).sum(2) * weight])
    energy = np.hypot(field[..., 0], field[..., 1])
    field /= (energy + np.quantile(energy[::2, ::2], 0.9) + 1e-4 * energy.max() + 1e-12)[..., None]
    field -= cv2.blur(field, (9, 9))
    return (field / (np.linalg.norm(field) + 1e-12)).astype(np.float32)


def rgb_edges(image: np.ndarray, size: Size) -> np.ndarray:
    return _directions(np.sqrt(_downscaled(image, size).astype(np.float32)))


def depth_edges(depth: DepthMap, size: Size) -> np.ndarray:
    """size: that of its image. All zeros for depth with too few edges to judge by."""
    coarse = depth.within(DEPTH_ROWS)
    known = _downscaled(coarse.known.astype(np.float32), size)
    logs = _downscaled(np.log(np.where(coarse.known, coarse.values, 1)), size)
    logs /= known.clip(MIN_VALID_FRACTION)
    valid = cv2.erode((known > MIN_VALID_FRACTION).astype(np.uint8), np.ones((3, 3), np.uint8))
    interior = cv2.erode(valid, np.ones((3, 3), np.uint8), iterations=2, borderValue=0)
    points = np.argwhere(np.abs(logs - cv2.blur(logs, (5, 5))) * interior > MIN_EDGE_STEP)
    enough = (
        len(points) >= MIN_EDGE_PIXELS
        and np.linalg.eigvalsh(np.cov(points.T))[0] >= MIN_EDGE_SPREAD**2
    )
    return _directions(logs, valid * enough)


def correlate(rgb: np.ndarray, depth: np.ndarray, max_shift: int) -> np.ndarray:
    """The correlation of two fields at each shift, as a square of side 2 max_shift + 1."""
    padded = np.pad(rgb.astype(np.float32), ((max_shift,), (max_shift,), (0,)))
    return cv2.matchTemplate(padded, depth.astype(np.float32), cv2.TM_CCORR)


def zoomed(field: np.ndarray, factor: float) -> np.ndarray:
    """Magnified about its centre, at the same size and with unit norm."""
    height, width = field.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, factor)
    field = cv2.warpAffine(field.astype(np.float32), matrix, (width, height))
    # The floor keeps noise small where the zoom has pushed the real edges out of view.
    return field / max(float(np.linalg.norm(field)), 0.4)


def agreements(image: np.ndarray, *maps: DepthMap) -> np.ndarray:
    """How well each map fits the image: about 0.27 if it is registered, and 0.03 if not."""
    size = image.shape[0], image.shape[1]
    rgb = rgb_edges(image, size)
    return np.array([correlate(rgb, depth_edges(depth, size), 1).max() for depth in maps])


def clearly_better(agreement: float, other: float) -> bool:
    return bool(agreement > max(CLEAR_AGREEMENT, CLEAR_LEAD * other))
