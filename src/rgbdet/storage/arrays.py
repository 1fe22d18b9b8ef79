"""The numbers stored in an image or array file, at their full bit depth."""

from __future__ import annotations

import csv
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.storage.files import MAX_FRAME_BYTES, parsing, read_text, require_file, require_pixels

DEPTH_NAME = "depth(_?map)?"
PNG_GREY_ALPHA = 4
REALSENSE_SIZES = [(240, 320), (240, 424), (270, 480), (360, 640), (480, 640), (480, 848)]
REALSENSE_SIZES += [(720, 1280), (768, 1024), (800, 1280)]


def _require_shape(path: Path, shape: tuple[int, ...]) -> None:
    sides = sorted((n for n in shape if n != 1), reverse=True)
    if len(sides) > 3 or (len(sides) == 3 and sides[2] > 4):
        raise RgbdetError(path, f"an array of shape {shape} is not one image", "Save one per file.")
    require_pixels(path, *([*sides, 1, 1][:2]))


def _png(path: Path) -> np.ndarray:
    import cv2

    with path.open("rb") as file:
        head = file.read(24)
        if head[12:16] != b"IHDR":
            raise ValueError("it is no PNG file")
        require_pixels(path, *struct.unpack(">II", head[16:])[::-1])
        data = head + file.read()
    if b"IEND" not in data:
        raise RgbdetError(path, "the file is incomplete", "Copy or record it again.")
    array = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if array is None:
        raise ValueError("the file is damaged")
    if array.ndim == 2:
        return array
    # OpenCV gives BGR, and repeats the grey of a grey image with alpha.
    return array.take([0, 3] if data[25] == PNG_GREY_ALPHA else [2, 1, 0, 3][: array.shape[2]], 2)


def _jpeg(path: Path) -> np.ndarray:
    from PIL import Image

    with Image.open(path) as image:
        require_pixels(path, image.height, image.width)
        return np.asarray(image)


def _tiff(path: Path) -> np.ndarray:
    import tifffile

    with tifffile.TiffFile(path) as file:
        _require_shape(path, file.series[0].shape)
        page, known = file.series[0].keyframe, tifffile.TIFF
        if page.compression not in known.DECOMPRESSORS or page.predictor not in known.UNPREDICTORS:
            import imagecodecs  # noqa: F401  # Where it is missing, this names the install.
        return file.asarray()


def _netpbm(path: Path) -> np.ndarray:
    # Pillow would stretch a PGM whose maximum is not 65535, and with it every distance.
    import cv2

    with path.open("rb") as file:
        width, height = re.sub(rb"#.*", b"", file.read(4096)).split()[1:3]
    require_pixels(path, int(height), int(width))
    array = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if array is None:
        raise ValueError("the file is incomplete or damaged")
    return array


def _npy_stream(path: Path, file: IO[bytes]) -> np.ndarray:
    npy = np.lib.format
    header = (
        npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
    )
    shape, _, dtype = header(file)
    if dtype.kind not in "uif":
        raise ValueError(f"it holds {dtype}, not numbers")
    _require_shape(path, shape)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _npy(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        return _npy_stream(path, file)


def _only(path: Path, names: list[str], wanted: str) -> str:
    """The one array or channel that is depth: the only one, or the only one called so."""
    chosen = names if len(names) == 1 else [n for n in names if re.search(wanted, n, re.IGNORECASE)]
    if len(chosen) != 1:
        raise RgbdetError(
            path, f"it holds several arrays ({', '.join(names)})", "Name one of them depth."
        )
    return chosen[0]


def _npz(path: Path) -> np.ndarray:
    import zipfile

    with zipfile.ZipFile(path) as archive:
        name = _only(path, archive.namelist(), rf"^{DEPTH_NAME}\.npy$")
        with archive.open(name) as file:
            return _npy_stream(path, file)


def _exr(path: Path) -> np.ndarray:
    import OpenEXR

    low, high = OpenEXR.File(str(path), header_only=True).header()["dataWindow"]
    require_pixels(path, int(high[1]) - int(low[1]) + 1, int(high[0]) - int(low[0]) + 1)
    channels = OpenEXR.File(str(path), separate_channels=True).channels()
    if set(channels) in ({*"RGB"}, {*"RGBA"}):
        return np.dstack([channels[name].pixels for name in "RGBA" if name in channels])
    return channels[_only(path, list(channels), r"(^|\.)z$|depth")].pixels


def _hdf5(path: Path) -> np.ndarray:
    """The dataset called `depth`, as BlenderProc writes it."""
    import h5py

    with h5py.File(path, "r") as file:
        # Links and virtual or external datasets would read other files.
        names = [n for n in file if isinstance(file.get(n, getlink=True), h5py.HardLink)]
        names = [name for name in names if re.fullmatch(DEPTH_NAME, name, re.IGNORECASE)]
        if len(names) != 1 or file[names[0]].is_virtual or file[names[0]].external:
            raise RgbdetError(path, "it holds no array called depth", "Save depth under that name.")
        _require_shape(path, file[names[0]].shape)
        return np.asarray(file[names[0]])


def read_realsense_metadata(path: Path) -> dict[str, str]:
    """The rows of a RealSense Viewer snapshot's `_metadata.csv`, by their lower-case names."""
    return {row[0].lower(): row[1] for row in csv.reader(read_text(path).splitlines()) if row[1:]}


def _realsense_raw(path: Path) -> np.ndarray:
    """Little-endian uint16 with no header. The size is in its metadata, or is a sensor mode's."""
    if (metadata := path.with_name(f"{path.stem}_metadata.csv")).is_file():
        rows = read_realsense_metadata(metadata)
        sizes = [(int(rows["resolution y"]), int(rows["resolution x"]))]
    else:
        sizes = REALSENSE_SIZES
    for height, width in sizes:
        if 2 * height * width == path.stat().st_size:
            require_pixels(path, height, width)
            return np.fromfile(path, "<u2").reshape(height, width)
    cure = f"Keep RealSense Viewer's {metadata.name} beside it, or save depth as 16-bit PNG."
    raise RgbdetError(path, "its length fits no known size of 16-bit depth", cure)


DECODERS: dict[str, Callable[[Path], np.ndarray]] = {
    ".png": _png,
    ".tif": _tiff,
    ".tiff": _tiff,
    ".pgm": _netpbm,
    ".pfm": _netpbm,
    ".npy": _npy,
    ".npz": _npz,
    ".exr": _exr,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".raw": _realsense_raw,
    ".jpg": _jpeg,
    ".jpeg": _jpeg,
}


def as_array(values: Any) -> np.ndarray:
    """Also of a tensor that is on a GPU or has a gradient."""
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def channels_last(array: np.ndarray) -> np.ndarray:
    """(H, W) or (H, W, C), from those or from (C, H, W), with or without axes of length 1."""
    array = array.squeeze() if array.ndim > 2 else array
    if array.ndim == 3 and array.shape[0] <= 4 < array.shape[2]:
        return np.moveaxis(array, 0, 2)
    return array


def read_array(path: Path) -> np.ndarray:
    """(H, W) or (H, W, C) in the file's own number type. Nothing is scaled or unpickled."""
    require_file(path, MAX_FRAME_BYTES)
    suffix = path.suffix.lower()
    if suffix not in DECODERS:
        raise RgbdetError(path, "this kind of file is not read", f"Use {', '.join(DECODERS)}.")
    with parsing(path, suffix[1:].upper()):
        array = channels_last(DECODERS[suffix](path))
    return array.astype(array.dtype.newbyteorder("="), copy=False)
