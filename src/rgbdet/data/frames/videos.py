"""Frames of a video file or a webcam."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.frames.images import UPRIGHT, ExifTransform
from rgbdet.storage.files import require_file, require_pixels

VIDEO_SUFFIXES = frozenset({".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg"})
MAX_VIDEO_BYTES = 1 << 42
USUAL_RATE = 30.0


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


@dataclass(frozen=True)
class Video:
    """source: a file, or a webcam's number. raw: keep 16-bit grey as it is, for depth."""

    source: Path | int
    raw: bool = False

    @property
    def name(self) -> str:
        return f"webcam {self.source}" if isinstance(self.source, int) else str(self.source)

    @property
    def camera_file(self) -> Path | None:
        beside = self.source.with_name("camera.json") if isinstance(self.source, Path) else None
        return beside if beside and beside.is_file() else None

    @contextmanager
    def opened(self) -> Iterator[cv2.VideoCapture]:
        if isinstance(self.source, int):
            capture = cv2.VideoCapture(self.source)
        else:
            require_file(self.source, MAX_VIDEO_BYTES)
            settings = [cv2.CAP_PROP_CONVERT_RGB, 0] if self.raw else []
            capture = cv2.VideoCapture(str(self.source.absolute()), cv2.CAP_FFMPEG, settings)
        try:
            if not capture.isOpened():
                cure = "Check that it is whole and plays, or is plugged in and free."
                raise RgbdetError(self.name, "it cannot be opened as video", cure)
            sides = (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)
            require_pixels(self.name, *(max(1, int(capture.get(side))) for side in sides))
            yield capture
        finally:
            capture.release()

    def timing(self) -> tuple[int | None, float]:
        """Its frames as the header states them, and its frames a second."""
        if isinstance(self.source, int):
            return None, USUAL_RATE
        with self.opened() as capture:
            count, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
        return int(count) if 0 < count < 1e9 else None, rate if 0 < rate <= 1000 else USUAL_RATE

    @staticmethod
    def ends_early(read: int, stated: int | None) -> bool:
        """A header's count of frames may be a guess, so only a clear shortfall counts."""
        return read == 0 or read < 0.95 * (stated or 0) - 2

    def images(self, first: int = 0) -> Iterator[np.ndarray]:
        """(H, W, 3) uint8 RGB, one at a time; (H, W) uint16 if `raw`."""
        with self.opened() as capture:
            if first:
                capture.set(cv2.CAP_PROP_POS_FRAMES, first)
            while (image := capture.read()[1]) is not None:
                if self.raw and image.dtype != np.uint16:
                    cure = "Record depth as 16-bit grey (FFV1 in .mkv), or as a folder of files."
                    raise RgbdetError(self.name, "8-bit video holds no distances", cure)
                yield image if self.raw else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


@dataclass(frozen=True, slots=True)
class VideoImage:
    """One image of a video file, as a frame's image."""

    path: Path
    number: int

    def read(self) -> tuple[np.ndarray, ExifTransform]:
        for image in Video(self.path).images(self.number):
            return image, UPRIGHT
        raise RgbdetError(self.path, f"it ends before frame {self.number}", "Copy it again.")
