"""The folder that `extract` writes. It is the user's dataset, so no file in it is ever replaced.

Unlike rgbdet's other outputs it has no marker, which would hide it from a dataset around it.
"""

from __future__ import annotations

import json
import math
import re
import struct
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.frames.frame import Frame
from rgbdet.data.recordings.names import RECORDING_ID
from rgbdet.data.recordings.recording import RecordedImage, Recording
from rgbdet.depth.calibration.cameras import read_camera
from rgbdet.depth.units import SATURATED, UNIT_CURE
from rgbdet.storage.files import replacing, write_json
from rgbdet.structures import Camera, DepthMap

CAMERA_FILE = "camera.json"
# Autofocus moves a phone's intrinsics by less than this from frame to frame.
SAME_CAMERA = 0.002
PNG_SIGNATURE, PNG_FILTER_UP = b"\x89PNG\r\n\x1a\n", 2


class EncodedFrame(NamedTuple):
    name: str
    image: bytes | memoryview
    depth: bytes | None
    camera: Camera | None
    span: tuple[float, float] | None


def encode(frame: Frame) -> EncodedFrame:
    """A recorded JPEG stays as it is, and anything else becomes a PNG."""
    assert isinstance(frame.image, RecordedImage)
    sample = frame.load()
    image = frame.image.jpeg or encode_png(sample.image)
    if sample.depth is None:
        return EncodedFrame(frame.name, image, None, sample.camera, None)
    depth = encode_png(_millimetres(sample.depth, frame.image.path))
    return EncodedFrame(frame.name, image, depth, sample.camera, sample.depth.span)


def _millimetres(depth: DepthMap, where: Path) -> np.ndarray:
    """Always this unit, so that the files are read right without camera.json too."""
    if depth.kind != "metres":
        raise RgbdetError(where, "its depth is relative, and holds no distances", UNIT_CURE)
    in_range = cv2.threshold(depth.values, (SATURATED - 1) / 1000, 0, cv2.THRESH_TOZERO_INV)[1]
    return cv2.multiply(in_range, np.array([1000.0]), dtype=cv2.CV_16U)


def encode_png(pixels: np.ndarray) -> bytes:
    """(H, W, 3) uint8 RGB or (H, W) uint16. libdeflate takes half the time of libpng's zlib."""
    import imagecodecs

    height, width = pixels.shape[:2]
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).view(np.uint8)
    rows = rows.reshape(height, -1)
    filtered = np.full((height, 1 + rows.shape[1]), PNG_FILTER_UP, np.uint8)
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    colour_type = 2 if pixels.ndim == 3 else 0
    chunks = (
        b"IHDR" + struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, colour_type),
        b"IDAT" + imagecodecs.deflate_encode(filtered.tobytes(), level=1),
        b"IEND",
    )
    return PNG_SIGNATURE + b"".join(
        (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")
        for chunk in chunks
    )


def _recordings_in(folder: Path) -> set[str]:
    return {p.stem for p in folder.glob("rec*.json") if re.fullmatch(RECORDING_ID, p.stem)}


def require_extendable(folder: Path) -> None:
    """A folder may be new, empty, or one that `extract` wrote to before."""
    occupied = folder.is_dir() and any(not p.name.startswith(".") for p in folder.iterdir())
    if folder.is_file() or (occupied and not _recordings_in(folder)):
        cure = "Choose a new folder for --out, such as one inside it; nothing was changed."
        raise RgbdetError(folder, "it holds other work", cure)


class ExtractedFolder:
    """Adds one recording's frames to `folder`."""

    def __init__(self, folder: Path, recording: Recording) -> None:
        self.folder, self._recording = folder, recording
        self._camera: Camera | None = None
        self._started = False

    def add(self, frame: EncodedFrame) -> None:
        if not self._started:
            self._start(frame.camera)
        stem = Path(frame.name).stem
        files = {self.folder / "depth" / f"{stem}.png": frame.depth}
        if frame.camera and self._camera and not _same_camera(frame.camera, self._camera):
            text = json.dumps(camera_document(frame.camera), indent=2)
            files[self.folder / "intrinsics" / f"{stem}.json"] = text.encode()
        # The image comes last, so that an interruption leaves none without its depth.
        for path, data in (*files.items(), (self.folder / "images" / frame.name, frame.image)):
            if data is not None:
                _write_new(path, data)

    def _start(self, camera: Camera | None) -> None:
        """One camera.json serves the folder. A frame of another camera gets a file of its own."""
        path, recording = self.folder / CAMERA_FILE, self._recording
        if _recordings_in(self.folder) - {recording.id} and path.is_file() != bool(camera):
            cause = "frames with and without intrinsics cannot share it"
            raise RgbdetError(self.folder, cause, "Choose another --out, or give --camera.")
        if not (source := self.folder / f"{recording.id}.json").exists():
            name = recording.path.resolve().name
            write_json(source, {"source": name, "format": recording.format} | recording.streams)
        if camera and not path.exists():
            write_json(path, camera_document(camera))
        self._camera, self._started = read_camera(path) if camera else None, True


def _write_new(path: Path, data: bytes | memoryview) -> None:
    if not path.exists():
        with replacing(path) as scratch:
            scratch.write_bytes(data)
    elif path.read_bytes() != data:
        cause = "it was changed, or extracted with other options, and would be overwritten"
        raise RgbdetError(path, cause, "Choose another --out, or move the file away.")


def camera_document(camera: Camera) -> dict[str, Any]:
    assert camera.size is not None
    document: dict[str, Any] = {"width": camera.size[1], "height": camera.size[0]}
    document |= {name: float(getattr(camera, name)) for name in ("fx", "fy", "cx", "cy")}
    if lens := camera.distortion:
        document |= {"distortion_model": lens.model, "distortion_coefficients": lens.coefficients}
    return document


def _same_camera(a: Camera, b: Camera) -> bool:
    numbers = ("fx", "fy", "cx", "cy")
    close = (math.isclose(getattr(a, n), getattr(b, n), rel_tol=SAME_CAMERA) for n in numbers)
    return all(close) and a == replace(b, **{name: getattr(a, name) for name in numbers})
