"""What is kept of a frame in order to recognise it, and its near duplicates, later."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from rgbdet.structures import Detections

SIDE, COARSE_SIDE = 96, 12
MOST_BOXES = 32


@dataclass(frozen=True, slots=True)
class Signature:
    """Both images are grey and stretched to a square, so that resizing leaves them as they are.

    digest: of the decoded pixels. Runs from before 0.4.0 recorded nothing else.
    coarse: COARSE_SIDE x COARSE_SIDE bytes, enough to recognise a copy.
    corners: its largest objects' boxes, as float16 shares of width and height.
    thumbnail: a JPEG of SIDE x SIDE, enough to recognise another view of the same scene.
    """

    digest: str
    coarse: bytes = b""
    corners: bytes = b""
    thumbnail: bytes = b""

    @classmethod
    def of(cls, digest: str, image: np.ndarray, truth: Detections | None) -> Signature:
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        small = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        coarse = cv2.resize(small, (COARSE_SIDE, COARSE_SIDE), interpolation=cv2.INTER_AREA)
        boxes = np.zeros((0, 4))
        if truth:
            largest = np.argsort(-truth.xywh[:, 2:].prod(1), kind="stable")[:MOST_BOXES]
            boxes = (truth.boxes[largest] / np.tile(grey.shape[::-1], 2)).clip(0, 1)
        jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
        return cls(digest, coarse.tobytes(), boxes.astype("<f2").tobytes(), jpeg.tobytes())

    @property
    def boxes(self) -> np.ndarray:
        """(N, 4) x1, y1, x2, y2 in the thumbnail's pixels."""
        return np.frombuffer(self.corners, "<f2").reshape(-1, 4).astype(np.float32) * SIDE

    def coarse_image(self) -> np.ndarray:
        return np.frombuffer(self.coarse, np.uint8).reshape(COARSE_SIDE, COARSE_SIDE)

    def image(self) -> np.ndarray:
        return np.asarray(
            cv2.imdecode(np.frombuffer(self.thumbnail, np.uint8), cv2.IMREAD_GRAYSCALE)
        )
