"""What every kind of recording gives: frames that are decoded only when they are loaded."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_low

import numpy as np
from PIL import Image

from rgbdet.data.frames.frame import Frame
from rgbdet.data.frames.images import FORMATS, UPRIGHT, ExifTransform, as_rgb
from rgbdet.data.recordings.names import frame_stem
from rgbdet.depth.calibration.cameras import CameraLike
from rgbdet.depth.calibration.rig import Rig
from rgbdet.depth.files import read_depth
from rgbdet.depth.registration import register_depth
from rgbdet.depth.units import Unit
from rgbdet.storage.files import parsing, require_pixels
from rgbdet.structures import DepthMap

DAMAGED = "The recording is damaged at this frame."
NOTICEABLE_GAP_MS = 40


def decode_image_file(data: bytes | memoryview) -> np.ndarray:
    """A JPEG or PNG in memory, as (H, W) in its own number type or as (H, W, 3) RGB."""
    with Image.open(io.BytesIO(data), formats=FORMATS) as image:
        require_pixels("an image", image.height, image.width)
        plain = image.mode in ("RGB", "L") or image.mode[0] in "FI"
        return np.asarray(image if plain else image.convert("RGB"))


def plain_jpeg(data: bytes | memoryview) -> bytes | memoryview | None:
    """`data` if it is a JPEG without EXIF data, by which a viewer might turn it."""
    return data if data[:2] == b"\xff\xd8" and b"Exif\0" not in bytes(data[: 1 << 16]) else None


@dataclass(frozen=True, slots=True)
class RecordedImage:
    """path: names the frame in messages. jpeg: the image as it was recorded, if it was one."""

    path: Path
    decode: Callable[[], np.ndarray]
    jpeg: bytes | memoryview | None = None

    def read(self) -> tuple[np.ndarray, ExifTransform]:
        with parsing(self.path, "an image", DAMAGED):
            return as_rgb(self.decode(), str(self.path)), UPRIGHT


@dataclass(frozen=True, slots=True)
class RecordedDepth:
    """rig: registers it to colour; None if it is registered already."""

    path: Path
    decode: Callable[[], np.ndarray]
    unit: Unit = None
    rig: Rig | None = None

    def read(self) -> DepthMap:
        with parsing(self.path, "depth", DAMAGED):
            stored = self.decode()
        depth = read_depth(stored, self.unit)
        if depth.kind == "relative" and self.unit is None:  # A sensor's floats are never that.
            depth = read_depth(stored, "m")
        if self.rig is None:
            return depth
        with parsing(self.path, "depth", "Give its camera's calibration with --camera."):
            if (source := self.rig.depth_at(depth.size)) is None:
                raise ValueError("the depth camera's intrinsics are for images of another shape")
        return register_depth(depth, source, self.rig.rgb[0], self.rig.depth_to_rgb)


@dataclass
class Recording:
    """frames: starts a pass over its colour frames. count: their number, if it is known.

    files: those that it is read from. streams: the topics in use. rate: frames a second.
    notes: what the user should know. A pass may add to them.
    gaps_ms, unpaired: of the latest pass, how far apart the pairs are, and the frames without.
    """

    path: Path
    format: str
    id: str
    count: int | None
    rate: float
    files: list[Path]
    has_depth: bool
    frames: Callable[[], Iterator[Frame]] = field(init=False)
    streams: dict[str, str] = field(default_factory=dict)
    registers: bool = False
    truncated: bool = False
    notes: list[str] = field(default_factory=list)
    gaps_ms: Counter[int] = field(default_factory=Counter)
    unpaired: int = 0

    def where(self, number: int) -> Path:
        return Path(f"{self.path}, frame {number}")

    def frame(
        self,
        number: int,
        image: RecordedImage,
        depth: RecordedDepth | None,
        camera: CameraLike | None,
    ) -> Frame:
        self.unpaired += self.has_depth and depth is None
        name = frame_stem(self.id, number) + (".jpg" if image.jpeg else ".png")
        return Frame(number, name, image, depth=depth, camera=camera, recording=self.id)

    def start_pass(self) -> None:
        self.gaps_ms.clear()
        self.unpaired = 0

    def gap_range(self) -> tuple[int, int] | None:
        """The median and the largest time between an image and its depth, in milliseconds."""
        gaps = self.gaps_ms
        return (median_low(gaps.elements()), max(gaps)) if gaps else None

    def remarks(self) -> list[str]:
        """The notes, with what the latest pass found."""
        lines = list(self.notes)
        if self.truncated:
            lines.append("the recording is cut short or damaged; the frames that it has were read")
        if gaps := self.gap_range():
            lines.append(
                f"images and their depth are {gaps[0]} ms apart (median), and {gaps[1]} ms at most"
                + ", so depth is off where things move" * (gaps[0] > NOTICEABLE_GAP_MS)
            )
        if self.unpaired:
            lines.append(f"{self.unpaired} images have no depth of their own time")
        return lines
