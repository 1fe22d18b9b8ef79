"""One camera from the fields of a calibration file. Damaged fields raise ValueError."""

from __future__ import annotations

import contextlib
import itertools
import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from rgbdet.structures import Camera, Size
from rgbdet.structures.distortion import Distortion, LensModel

Fields = dict[str, Any]
"""A mapping whose keys went through `plain_key`."""

FOCAL_KEYS = (
    *(("fx", "fy"), ("flx", "fly"), ("fu", "fv")),
    *(("focalx", "focaly"), ("focallengthx", "focallengthy")),
)
CENTRE_KEYS = (
    *(("cx", "cy"), ("ppx", "ppy"), ("cu", "cv"), ("u0", "v0"), ("x0", "y0"), ("px", "py")),
    *(("centerx", "centery"), ("principalx", "principaly"), ("principalpointx", "principalpointy")),
)
MATRIX_KEYS = ("cameramatrix", "k", "camk", "intrinsicmatrix", "intrinsics", "mtx")
SIZE_KEYS = (("height", "width"), ("imageheight", "imagewidth"), ("h", "w"))
COEFFICIENT_KEYS = (
    *("coeffs", "d", "dist", "distcoeffs", "distcoeff", "distortion", "distortioncoeff"),
    *("distortioncoeffs", "distortioncoefficients", "distortionparameters", "distcoefficients"),
)
NAMED_COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
FISHEYE = "fisheye|equi|kannala|kb4"
LENS_WORDS = f"{FISHEYE}|brown|theta|none"
# By a part of the name, in this order. librealsense projects with its "inverse" model exactly as
# with its "modified" one.
MODELS: dict[str, LensModel] = {
    "modified|inverse": "modified_brown_conrady",
    FISHEYE: "fisheye",
    "ftheta|^fov$": "fov",
    "brown|plumb|rational|radtan|radial|opencv|pinhole|perspective|^$": "brown_conrady",
}
REALSENSE_MODELS = ("none", "modified", "inverse", "ftheta", "brown", "kannala")
COUNTS = {"brown_conrady": 14, "modified_brown_conrady": 5, "fisheye": 4, "fov": 1}
ARRAYS = list, tuple, np.ndarray
MAX_SIDE = 100_000
# Tangential, prism and tilt coefficients are seldom above 0.05.
MAX_SKEW = 0.5


def plain_key(name: object) -> str:
    """A key or name without case and separators, and without ORB-SLAM's `Camera.` before it."""
    return re.sub(r"^camera1?\.|[^a-z0-9]", "", str(name).lower())


def number(value: Any) -> float:
    if isinstance(value, bool) or not math.isfinite(result := float(value)):
        raise ValueError(f"{value!r} is no number")
    return result


def is_array(value: Any) -> bool:
    """Whether it has a form that `numbers` reads."""
    return "data" in value if isinstance(value, dict) else isinstance(value, ARRAYS)


def numbers(value: Any) -> list[float]:
    """Of a list, a list of rows, or the `data` of a ROS or OpenCV matrix."""
    value = value["data"] if isinstance(value, dict) else value
    if not isinstance(value, ARRAYS):
        raise ValueError(f"{str(value)[:40]!r} is no list of numbers")
    rows = [row if isinstance(row, ARRAYS) else [row] for row in value[:17]]
    return [number(entry) for row in rows for entry in row[:17]]


def from_fields(fields: Fields, around: Fields) -> Camera | None:
    """None if these fields hold no camera. around: those of the enclosing mappings."""
    for keys in itertools.product(FOCAL_KEYS, CENTRE_KEYS):
        if fields.keys() >= {*keys[0], *keys[1]}:
            values = (number(fields[key]) for pair in keys for key in pair)
            camera = checked_camera(*values, size=_size(fields, around))
            return with_lens(camera, _distortion(fields, around))
    for key in MATRIX_KEYS:
        if is_array(value := fields.get(key)):
            if not any(matrix := numbers(value)) and (rectified := from_projection(fields, around)):
                return rectified
            size = _size(fields, around)
            kalibr = key == "intrinsics" and len(matrix) == 4
            camera = checked_camera(*matrix, size=size) if kalibr else from_matrix(matrix, size)
            return with_lens(_cropped(camera, fields), _distortion(fields, around))
    return None


def from_unusual_fields(fields: Fields, around: Fields) -> Camera | None:
    """A pinhole camera under keys that no format fixes. Only values that fit one are taken."""
    cameras = set()
    with contextlib.suppress(ValueError, TypeError, KeyError, OverflowError):
        cameras.add(_from_focal_length(fields, _size(fields, around)))
    for value in fields.values():
        with contextlib.suppress(ValueError, TypeError, KeyError, OverflowError):
            if len(numbers(value)) == 9:
                cameras.add(from_matrix(value, _size(fields, around)))
    # A focal length in millimetres, or a 2D transform, would give a view of nearly 180 degrees.
    cameras = {c for c in cameras if min(c.cx, c.cy) > 1 and c.fx > 0.3 * c.cx}
    return with_lens(cameras.pop(), _distortion(fields, around)) if len(cameras) == 1 else None


def _from_focal_length(fields: Fields, size: Size | None) -> Camera:
    if fields.get("cameramodel") == "pinhole" and "cameraaperture" in fields:  # Isaac Replicator.
        width, height = map(int, numbers(fields["renderproductresolution"]))
        aperture = numbers(fields["cameraaperture"])[0] or math.inf
        focal = width * number(fields["camerafocallength"]) / aperture
        return checked_camera(focal, focal, (width - 1) / 2, (height - 1) / 2, size=(height, width))

    def pair(*keys: str) -> list[float]:
        value = fields[next((key for key in keys if key in fields), "")]
        value = [value["x"], value["y"]] if isinstance(value, dict) else value
        return numbers(value if isinstance(value, list) else [value, value])

    focals = pair("focallength", "focallengths", "focallengthpx", "focal", "f")
    if "cx" in fields:
        return checked_camera(*focals, number(fields["cx"]), number(fields["cy"]), size=size)
    centre = pair("principalpoint", "opticalcenter", "center", "pp")
    return checked_camera(*focals, *centre, size=size)


def from_projection(fields: Fields, around: Fields) -> Camera | None:
    """ROS's P, the camera of rectified images. An uncalibrated camera leaves it at zero."""
    matrix = fields.get("p", fields.get("projectionmatrix"))
    if matrix is None or not any(entries := numbers(matrix)):
        return None
    return _cropped(from_matrix(entries, _size(fields, around)), fields)


def from_matrix(entries: Any, size: Size | None = None) -> Camera:
    if len(flat := numbers(entries)) not in (9, 12, 16):
        raise ValueError("a camera matrix has 9 numbers")
    matrix = np.reshape(flat, (-1, 3 if len(flat) == 9 else 4))[:3, :3]
    if matrix[2, :2].any():  # Open3D and MATLAB store it by columns.
        matrix = matrix.T
    if matrix[1, 0] or not np.allclose(matrix[2], (0, 0, 1)):
        raise ValueError("a camera matrix ends with the row 0 0 1")
    return checked_camera(*matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(), size=size)


def checked_camera(*values: float, size: Size | None) -> Camera:
    fx, fy, cx, cy = values
    if min(fx, fy) <= 5 or max(fx, fy) > 100 * MAX_SIDE or (size and min(size) <= 0):
        raise ValueError("focal lengths and sizes must be positive and in pixels")
    if not 1 / 4 < fx / fy < 4:
        raise ValueError(f"the focal lengths {fx:g} and {fy:g} cannot belong to one camera")
    # A crop can put the principal point outside the image, but not far.
    if size and (
        max(abs(cx / size[1] - 0.5), abs(cy / size[0] - 0.5)) > 1.5 or min(abs(cx), abs(cy)) <= 1
    ):
        raise ValueError(f"({cx:g}, {cy:g}) is no centre for {size[1]}x{size[0]} pixels")
    return Camera(fx, fy, cx, cy, size)


def with_lens(camera: Camera, distortion: Distortion | None) -> Camera:
    """Refuses coefficients that have no inverse even halfway to the image's corners."""
    if distortion is None:
        return camera
    camera = replace(camera, distortion=distortion)
    shares = np.array([[0.5, 0.5, 1.5, 1.5, 1.1], [0.5, 1.5, 0.5, 1.5, 1.1]])
    xs, ys = shares * [[camera.cx], [camera.cy]]
    ideal, seen = camera.rays(xs, ys), replace(camera, distortion=None).rays(xs, ys)
    if not (np.hypot(*(ideal - seen)) <= np.hypot(*seen) * 0.75).all():
        raise ValueError(f"no lens has the distortion coefficients {distortion.coefficients}")
    return camera


def lens(name: object, coefficients: list[float]) -> Distortion | None:
    """name: of the model, as RealSense, ROS, Kalibr or COLMAP spell it."""
    name = plain_key("" if name is None else name)
    model = next((model for pattern, model in MODELS.items() if re.search(pattern, name)), None)
    # A fisheye lens without coefficients is still no pinhole.
    if name.endswith("none") or (model != "fisheye" and not any(coefficients)):
        return None
    if model is None:
        raise ValueError(f"the distortion model {name} is not supported")
    if any(coefficients[COUNTS[model] :]) or (model == "fov" and not 0 < coefficients[0] < math.pi):
        raise ValueError(f"the distortion coefficients do not fit the model {model}")
    skews = coefficients[2:4] + coefficients[8:] if "brown" in model else []
    if max(map(abs, skews), default=0) > MAX_SKEW:
        raise ValueError(f"no lens has the distortion coefficients {coefficients}")
    return Distortion(model, tuple(coefficients[: COUNTS[model]]))


def _distortion(fields: Fields, around: Fields) -> Distortion | None:
    fields = around | fields
    stated = next((fields[key] for key in COEFFICIENT_KEYS if fields.get(key) is not None), None)
    if isinstance(stated, dict) and "data" not in stated:
        fields = {plain_key(key): value for key, value in stated.items()}
        if not fields.keys() & {"k1", "coeffs", "coefficients"}:
            raise ValueError("its distortion has no coefficients")
        stated = fields.get("coeffs", fields.get("coefficients"))
    name = fields.get("distortionmodel", fields.get("cameramodel", fields.get("model")))
    if "coeffs" in fields and str(name) in map(str, range(len(REALSENSE_MODELS))):
        name = REALSENSE_MODELS[int(str(name))]
    elif "distortionmodel" not in fields and not re.search(LENS_WORDS, plain_key(name)):
        name = None  # `model` may also be the device's name.
    if str(fields.get("fisheyemodel")) == "1" or "kannala" in plain_key(fields.get("type")):
        name = "fisheye"
    if stated is not None:
        return lens(name, numbers(stated))
    keys = ("k1", "k2", "k3", "k4") if re.search(FISHEYE, plain_key(name)) else NAMED_COEFFICIENTS
    return lens(name, [number(fields.get(key, 0)) for key in keys])


def _size(fields: Fields, around: Fields) -> Size | None:
    for scope in (fields, around):
        sides = next(([scope[h], scope[w]] for h, w in SIZE_KEYS if {h, w} <= scope.keys()), None)
        if isinstance(both := scope.get("resolution", scope.get("imagesize")), dict):
            sides = sides or ([both["height"], both["width"]] if "width" in both else None)
        elif "resolution" in scope and isinstance(both, list) and len(both) == 2:
            sides = sides or both[::-1]
        if sides:
            height, width = (int(number(side)) for side in sides)
            if max(height, width) > MAX_SIDE:
                raise ValueError(f"no camera has {width}x{height} pixels")
            return height, width
    return None


def _cropped(camera: Camera, fields: Fields) -> Camera:
    """By the region of interest of a ROS CameraInfo, which is all zeros for the full image."""
    roi = fields.get("roi")
    if not isinstance(roi, dict) or "x_offset" not in roi:
        return camera
    x, y, width, height = (number(roi[key]) for key in ("x_offset", "y_offset", "width", "height"))
    if not (width and height):
        return camera
    if min(x, y, width, height) < 0:
        raise ValueError("its region of interest has a negative number")
    return replace(camera, cx=camera.cx - x, cy=camera.cy - y, size=(int(height), int(width)))
