"""Writing an MP4 file. OpenCV raises nothing when a write fails, so the result is checked."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.storage.files import replacing
from rgbdet.structures import Size


@contextmanager
def video_file(path: Path, rate: float, size: Size) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends an (H, W, 3) uint8 RGB frame."""
    even = [side + side % 2 for side in size[::-1]]
    failure = RgbdetError(path, "it could not be written", "Check the free disk space.")
    video = cv2.VideoWriter()

    def append(frame: np.ndarray) -> None:
        with _without_opencv_log():
            written: object = video.write(cv2.resize(frame, even)[..., ::-1])
        if written is False:  # OpenCV 4 returns None either way.
            raise failure

    with replacing(path) as scratch:
        try:
            with _without_opencv_log():
                if not video.open(str(scratch), video.fourcc(*"mp4v"), rate, even):
                    raise failure
            yield append
        finally:
            video.release()
        if not _is_complete(scratch):
            raise failure


@contextmanager
def _without_opencv_log() -> Iterator[None]:
    log: Any = getattr(cv2.utils, "logging", cv2)  # Older releases keep it at the top level.
    level = log.setLogLevel(0)
    try:
        yield
    finally:
        log.setLogLevel(level)


def _is_complete(path: Path) -> bool:
    """Whether the file's boxes fill it exactly, and end with the index that is written last."""
    end, start, kind = os.path.getsize(path), 0, b""
    with path.open("rb") as file:
        while start < end:
            file.seek(start)
            header = file.read(16)
            length, kind = int.from_bytes(header[:4], "big"), header[4:8]
            if length == 1:  # Over 4 GB.
                length = int.from_bytes(header[8:], "big")
            if length < 8:
                return False
            start += length
    return start == end and kind == b"moov"
