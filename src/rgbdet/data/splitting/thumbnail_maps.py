"""Affine maps that may lay one thumbnail on another. Each is a 2x3 matrix on pixel centres."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from rgbdet.data.splitting.signature import SIDE, Signature

KEYPOINTS, FEWEST_INLIERS, INLIER_PIXELS, LOWE_RATIO = 64, 5, 2.5, 0.85
IDENTITY = np.eye(2, 3)
# The eight flips and quarter turns of a square, the identity first.
_FLIPS = [(swap, x, y) for swap in (False, True) for x in (1, -1) for y in (1, -1)]


class Keypoints(NamedTuple):
    """SIFT keypoints: (N, 2) places, (N, 128) descriptors, and those of the mirrored image."""

    places: np.ndarray
    descriptors: np.ndarray
    mirrored: np.ndarray


def flipped(images: np.ndarray) -> list[np.ndarray]:
    """(..., H, W) under each flip and quarter turn."""
    return [(images.swapaxes(-1, -2) if s else images)[..., ::y, ::x] for s, x, y in _FLIPS]


def flip_matrix(index: int) -> np.ndarray:
    """The map that `flipped(image)[index]` applies."""
    swap, x, y = _FLIPS[index]
    linear = np.diag([x, y]) @ (np.eye(2)[::-1] if swap else np.eye(2))
    return np.column_stack([linear, (SIDE - 1) / 2 * (1 - linear.sum(1))])


def map_boxes(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The (N, 4) boxes around the mapped ones."""
    corners = boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]] - 0.5
    moved = corners @ matrix[:, :2].T + matrix[:, 2] + 0.5
    return np.hstack([moved.min(1), moved.max(1)])


@lru_cache(maxsize=2048)
def keypoints(signature: Signature) -> Keypoints:
    sift = cv2.SIFT.create(KEYPOINTS, contrastThreshold=0.02)
    points, found = sift.detectAndCompute(signature.image(), None)
    descriptors = np.asarray(found if points else np.zeros((0, 128)), np.uint8)
    # Mirroring reverses the rows of a descriptor's 4x4 cells, and the sense of its 8 angles.
    mirrored = descriptors.reshape(-1, 4, 4, 8)[:, ::-1, :, -np.arange(8)].reshape(-1, 128)
    places = np.array([point.pt for point in points], np.float32).reshape(-1, 2)
    return Keypoints(places, descriptors, mirrored)


def by_keypoints(source: Signature, target: Signature) -> Iterator[np.ndarray]:
    """Finds crops, rotations, mirroring and a camera's motion, where there is texture."""
    ours, theirs = keypoints(source), keypoints(target)
    if min(len(ours.places), len(theirs.places)) < FEWEST_INLIERS:
        return
    known = theirs.descriptors.astype(np.float32)
    for descriptors in (ours.descriptors, ours.mirrored):
        distances, nearest = cv2.batchDistance(
            descriptors.astype(np.float32), known, cv2.CV_32F, normType=cv2.NORM_L2, K=2
        )
        clear = distances[:, 0] < LOWE_RATIO * distances[:, 1]
        if len(set(nearest[clear, 0])) < FEWEST_INLIERS:
            continue
        matrix, inliers = cv2.estimateAffine2D(
            ours.places[clear],
            theirs.places[nearest[clear, 0].astype(int)],
            ransacReprojThreshold=INLIER_PIXELS,
            maxIters=200,
        )
        if matrix is not None and inliers.sum() >= FEWEST_INLIERS and np.isfinite(matrix).all():
            most, least = np.linalg.svd(matrix[:, :2], compute_uv=False)
            if 0.4 < least <= most < min(2.5, 2 * least):
                yield matrix


def by_shift(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The shift that fits the middle of `source` best. It needs no keypoints."""
    half = SIDE // 2
    a, b = (cv2.resize(i, (half, half), interpolation=cv2.INTER_AREA) for i in (source, target))
    margin = half // 5
    fits = cv2.matchTemplate(b, a[margin:-margin, margin:-margin], cv2.TM_CCOEFF_NORMED)
    return np.column_stack([np.eye(2), 2.0 * (np.array(cv2.minMaxLoc(fits)[3]) - margin)])
