"""Record3D's exports: an .r3d file, that file unzipped, or the "EXR + JPG sequence"."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DepthOptions
from rgbdet.data.frames.frame import Frame
from rgbdet.data.frames.videos import USUAL_RATE
from rgbdet.data.recordings.names import recording_id
from rgbdet.data.recordings.recording import (
    RecordedDepth,
    RecordedImage,
    Recording,
    decode_image_file,
    plain_jpeg,
)
from rgbdet.depth.calibration.cameras import chosen_camera
from rgbdet.depth.calibration.intrinsics import checked_camera, from_matrix
from rgbdet.storage.arrays import read_array
from rgbdet.storage.files import MAX_FRAME_BYTES, parsing, require_pixels

CURE = "Export it from Record3D again."
Member = Path | zipfile.Path


class _Metadata(msgspec.Struct):
    """w, h, K: of the colour images. dw, dh: of depth; old versions leave them out."""

    w: int
    h: int
    K: list[float]
    dw: int | None = None
    dh: int | None = None
    fps: float = USUAL_RATE
    poses: list[msgspec.Raw] = []
    intrinsics: list[list[float]] = msgspec.field(default=[], name="perFrameIntrinsicCoeffs")


def _exr_root(path: Path) -> Path | None:
    for root in (path, path / "EXR_RGBD"):
        if (root / "metadata.json").is_file() and (root / "rgb").is_dir():
            with (root / "metadata.json").open("rb") as file:
                if next(root.glob("depth/*.exr"), None) and b'"K"' in file.read(MAX_FRAME_BYTES):
                    return root
    return None


def is_packed(path: Path) -> bool:
    """Whether it is an .r3d file, or one that was unzipped."""
    if path.is_dir():
        return (path / "metadata").is_file() and (path / "rgbd").is_dir()
    return path.suffix.lower() == ".r3d"


def is_scan(path: Path) -> bool:
    return is_packed(path) or bool(_exr_root(path))


def open_scan(path: Path, reading: DepthOptions, stack: ExitStack) -> Recording:
    with parsing(path, "a Record3D recording", CURE):
        exr = _exr_root(path)
        root: Member = exr or path
        if path.is_file():
            root = zipfile.Path(stack.enter_context(zipfile.ZipFile(path)))
        text = _read(root / ("metadata.json" if exr else "metadata"))
        metadata = msgspec.json.decode(text, type=_Metadata, strict=False)
        images = _numbered(root / ("rgb" if exr else "rgbd"), ".jpg", ".png")
        depths = _numbered(root / ("depth" if exr else "rgbd"), ".exr", ".depth")
        size = metadata.h, metadata.w
        usual = from_matrix(metadata.K, size)
        cameras = [checked_camera(*values, size=size) for values in metadata.intrinsics]
        if not images:
            raise RgbdetError(path, "it holds no images", CURE)
        identity = recording_id(_read(images[min(images)]))
    depths = {} if reading.depth == "none" else depths
    files = [file for file in (path, *images.values(), *depths.values()) if isinstance(file, Path)]
    rate = metadata.fps if 0 < metadata.fps <= 1000 else USUAL_RATE
    recording = Recording(path, "Record3D", identity, len(images), rate, files, bool(depths))
    recording.truncated = len(images) < len(metadata.poses)

    def frames() -> Iterator[Frame]:
        recording.start_pass()
        for number in sorted(images):
            where, depth = recording.where(number), None
            try:
                data = _read(images[number])
            except zipfile.BadZipFile:
                data = b""  # Loading the frame reports it, and the other frames are still read.
            if number in depths:
                decode = partial(_depth, depths[number], metadata)
                depth = RecordedDepth(where, decode, reading.depth_unit or "m")
            image = RecordedImage(where, partial(decode_image_file, data), plain_jpeg(data))
            camera = cameras[number] if number < len(cameras) else usual
            yield recording.frame(number, image, depth, chosen_camera(reading.camera, camera))

    recording.frames = frames
    return recording


def _numbered(folder: Member, *suffixes: str) -> dict[int, Member]:
    files: list[Member] = [file for file in folder.iterdir() if file.suffix in suffixes]
    return {int(file.stem): file for file in files if file.stem.isdecimal()}


def _read(member: Member) -> bytes:
    size = (
        member.stat().st_size
        if isinstance(member, Path)
        else member.root.getinfo(member.at).file_size
    )
    if size > MAX_FRAME_BYTES:
        raise RgbdetError(str(member), f"{size >> 20:,} MB is too large for it", CURE)
    return member.read_bytes()


def _depth(member: Member, metadata: _Metadata) -> np.ndarray:
    """(H, W) float metres."""
    import imagecodecs

    if isinstance(member, Path) and member.suffix == ".exr":
        return np.atleast_3d(read_array(member))[..., 0]
    # Depth is never larger than colour, which bounds what a damaged file can ask for.
    require_pixels(str(member), metadata.h, metadata.w)
    pixels = max(metadata.h * metadata.w, min((metadata.dh or 0) * (metadata.dw or 0), 1 << 22))
    values = np.frombuffer(imagecodecs.lzfse_decode(_read(member), out=4 * pixels + 4), "<f4")
    height = metadata.dh or round(math.sqrt(len(values) * metadata.h / metadata.w))
    return values.reshape(height, metadata.dw or -1)
