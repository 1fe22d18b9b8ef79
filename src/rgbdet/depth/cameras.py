"""Reading intrinsics from the files that cameras and calibration tools write."""

from __future__ import annotations

import math
import re
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.base.files import MAX_SMALL_BYTES, parsing, read_json, read_text, read_yaml
from rgbdet.structures import Camera, Size, same_shape

CameraLike = str | PathLike[str] | Camera | np.ndarray | list[list[float]] | dict[str, Any]

MATRIX_KEYS = ("camera_matrix", "cameramatrix", "k", "cam_k", "intrinsic_matrix", "intrinsics")
CURE = (
    'Give {"width", "height", "fx", "fy", "cx", "cy"} as JSON, a 3x3 matrix as text, ROS or OpenCV '
    "YAML, RealSense JSON or KITTI calib, or pass --camera none."
)


def read_camera(source: CameraLike) -> Camera:
    if isinstance(source, Camera):
        return source
    with parsing(_name(source), "camera intrinsics", CURE):
        if isinstance(source, dict):
            return _from_document(source)
        if not isinstance(source, str | PathLike):
            return _from_matrix(np.ravel(source).tolist())
        path = Path(source)
        if path.suffix.lower() == ".json":
            return _from_document(read_json(path, limit=MAX_SMALL_BYTES))
        if path.suffix.lower() in (".yaml", ".yml"):
            return _from_document(read_yaml(path))
        text = read_text(path)
        if (kitti := kitti_matrices(text)).keys() & {"P2", "P_rect_02"}:
            return _from_matrix(kitti.get("P2") or kitti["P_rect_02"])
        return _from_matrix(re.sub(r"#.*|[][,;]", " ", text).split())


def camera_for(camera: Camera, size: Size, source: object) -> Camera:
    """The camera at `size`, or an error if it cannot be the camera of such a picture."""
    if camera.size is not None and not same_shape(camera.size, size):
        raise RgbdetError(
            _name(source),
            f"it describes {camera.size[1]}x{camera.size[0]} pixels, "
            f"another shape than the frame's {size[1]}x{size[0]}",
            "Give the intrinsics of these frames with --camera, or pass --camera none.",
        )
    centred = 0.3 < camera.cx / size[1] < 0.7 and 0.3 < camera.cy / size[0] < 0.7
    if camera.size is None and not centred:
        raise RgbdetError(
            _name(source),
            f"its centre ({camera.cx:.0f}, {camera.cy:.0f}) is far from the middle of "
            f"{size[1]}x{size[0]} pixels, so it was probably measured at another size",
            "State its width and height in a camera.json.",
        )
    return camera.at(size)


def kitti_matrices(text: str) -> dict[str, list[str]]:
    """The `name: numbers` lines of a KITTI calibration file."""
    return {name: values.split() for name, values in re.findall(r"(?m)^(\w+):(.*)$", text)}


def _name(source: object) -> str:
    return str(source) if isinstance(source, str | PathLike) else "camera"


def _from_document(document: Any) -> Camera:
    if isinstance(document, list):
        return _from_matrix(document)
    if camera := _from_fields(document):
        return camera
    streams = {
        name: camera
        for name, fields in document.items()
        if isinstance(fields, dict) and (camera := _from_fields(fields, document))
    }
    # Depth is registered to colour, so the colour stream's intrinsics describe both.
    colour = [name for name in streams if re.search("colou?r|rgb", name, re.IGNORECASE)]
    names = colour or list(streams)
    if len(names) != 1:
        raise ValueError(f"it holds several cameras: {names}" if names else "no focal length in it")
    return streams[names[0]]


def _from_fields(document: dict[str, Any], parent: dict[str, Any] | None = None) -> Camera | None:
    fields = {key.lower(): value for key, value in document.items()}
    around = (parent or {}) | fields
    size = None
    for height, width in (("height", "width"), ("image_height", "image_width"), ("h", "w")):
        if height in around and width in around:
            size = int(float(around[height])), int(float(around[width]))
    for cx, cy in (("cx", "cy"), ("ppx", "ppy")):
        if fields.keys() >= {"fx", "fy", cx, cy}:
            return _checked(*(float(fields[key]) for key in ("fx", "fy", cx, cy)), size=size)
    for key in MATRIX_KEYS:
        matrix = fields.get(key)
        matrix = matrix.get("data") if isinstance(matrix, dict) else matrix
        if isinstance(matrix, list):
            return _from_matrix(matrix, size)
    return None


def _from_matrix(entries: list[Any], size: Size | None = None) -> Camera:
    rows = [row if isinstance(row, list) else [row] for row in entries[:17]]
    numbers = [float(number) for row in rows for number in row[:17]]
    if len(numbers) not in (9, 12, 16):
        raise ValueError("a camera matrix has 9 numbers")
    matrix = np.reshape(numbers, (-1, 3 if len(numbers) == 9 else 4))[:3, :3]
    if matrix[2, :2].any():  # Open3D and MATLAB store it by columns.
        matrix = matrix.T
    if matrix[1, 0] or not np.allclose(matrix[2], (0, 0, 1)):
        raise ValueError("a camera matrix ends with the row 0 0 1")
    return _checked(*matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(), size=size)


def _checked(*numbers: float, size: Size | None) -> Camera:
    fx, fy, cx, cy = numbers
    if not all(map(math.isfinite, numbers)) or min(fx, fy) <= 5 or (size and min(size) <= 0):
        raise ValueError("focal lengths and sizes must be positive and in pixels")
    return Camera(fx, fy, cx, cy, size)
