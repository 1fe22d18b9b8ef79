"""The pixels of sensor_msgs' Image and CompressedImage."""

from __future__ import annotations

import struct
from typing import Any

import cv2
import numpy as np

from rgbdet.data.recordings.recording import decode_image_file, plain_jpeg
from rgbdet.data.recordings.ros.rvl import decode_rvl
from rgbdet.storage.files import require_pixels

# Number type, channels, and the conversion to RGB.
ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **dict.fromkeys(("mono8", "8uc1"), ("u1", 1, None)),
    **dict.fromkeys(("mono16", "16uc1"), ("u2", 1, None)),
    **dict.fromkeys(("bgr8", "8uc3"), ("u1", 3, cv2.COLOR_BGR2RGB)),
    **dict.fromkeys(("bgra8", "8uc4"), ("u1", 4, cv2.COLOR_BGRA2RGB)),
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2RGB_YUY2)),
    "32fc1": ("f4", 1, None),
    "64fc1": ("f8", 1, None),
    "rgb8": ("u1", 3, None),
    "rgba8": ("u1", 4, cv2.COLOR_RGBA2RGB),
    "rgb16": ("u2", 3, None),
    "bgr16": ("u2", 3, cv2.COLOR_BGR2RGB),
    "rgba16": ("u2", 4, cv2.COLOR_RGBA2RGB),
    "bgra16": ("u2", 4, cv2.COLOR_BGRA2RGB),
    "nv12": ("u1", 1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": ("u1", 1, cv2.COLOR_YUV2RGB_NV21),
    **{
        f"bayer_{order}{8 * size}": (f"u{size}", 1, getattr(cv2, f"COLOR_Bayer{order.upper()}2RGB"))
        for order in ("rggb", "bggr", "gbrg", "grbg")
        for size in (1, 2)
    },
}
# Before the image of a compressedDepth message: a format code and two quantisation parameters.
DEPTH_HEADER = struct.Struct("<iff")
PNG_MAGIC = b"\x89PNG"


def decode(message: Any) -> np.ndarray:
    """(H, W, 3) RGB, or (H, W) grey or depth, in the message's own number type."""
    if not hasattr(message, "format"):
        return _raw(message)
    data, encoding = memoryview(message.data), message.format.partition(";")[0].strip().lower()
    if "compressedDepth" in message.format:
        return _compressed_depth(data, encoding, "rvl" in message.format)
    pixels = decode_image_file(data)
    if pixels.ndim == 2 and encoding.startswith("bayer"):
        return _to_rgb(pixels, encoding)
    return pixels[..., ::-1] if pixels.ndim == 3 and _is_swapped(message) else pixels


def as_jpeg(message: Any) -> bytes | memoryview | None:
    """The message's own bytes, if they are a JPEG of the image that `decode` gives."""
    if not hasattr(message, "format") or _is_swapped(message) or "bayer" in message.format:
        return None
    return plain_jpeg(memoryview(message.data))


def _is_swapped(message: Any) -> bool:
    """Old publishers gave RGB to OpenCV's encoder, which takes BGR."""
    return "compressed rgb" in message.format


def _raw(message: Any) -> np.ndarray:
    if (encoding := message.encoding.lower()) not in ENCODINGS:
        raise ValueError(f"the encoding {message.encoding!r} is not supported")
    require_pixels("an image", message.height, message.width)
    kind, channels, _ = ENCODINGS[encoding]
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    height = message.height * 3 // 2 if encoding.startswith("nv") else message.height
    # Rows may be padded. The data's length tells, since publishers often get `step` wrong.
    rows = np.frombuffer(message.data, np.uint8).reshape(height, -1)
    rows = rows[:, : message.width * channels * dtype.itemsize]
    pixels = np.ascontiguousarray(rows).view(dtype).astype(kind, copy=False)
    shape = (height, message.width, channels)
    return _to_rgb(pixels.reshape(shape if channels > 1 else shape[:2]), encoding)


def _to_rgb(pixels: np.ndarray, encoding: str) -> np.ndarray:
    conversion = ENCODINGS[encoding][2]
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def _compressed_depth(data: memoryview, encoding: str, rvl: bool) -> np.ndarray:
    body = data if data[:4] == PNG_MAGIC else data[DEPTH_HEADER.size :]
    if rvl:
        width, height = struct.unpack_from("<II", body)
        require_pixels("an image", height, width)
        stored = decode_rvl(body[8:], height * width).reshape(height, width)
    else:
        stored = decode_image_file(body)
    if encoding != "32fc1":
        return stored
    # Floats are stored as quantised inverse depth, with 0 at holes.
    _, scale, offset = DEPTH_HEADER.unpack_from(data)
    with np.errstate(divide="ignore"):
        return np.where(stored > 0, scale / (stored.astype(np.float32) - offset), 0)
