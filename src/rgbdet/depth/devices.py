"""The factory calibrations that Azure Kinect and OAK devices store."""

from __future__ import annotations

from typing import Any

import numpy as np

from rgbdet.depth.intrinsics import checked, from_matrix, lens, number, numbers, with_lens
from rgbdet.depth.rig import Rig, Transform
from rgbdet.structures import Camera, Size

# For each mode: the whole sensor's size, the top and left of the crop, and the image's size.
KINECT_COLOUR = ((1440, 1920), (180, 0), (1080, 1920)), ((1536, 2048), (0, 0), (1536, 2048))
KINECT_DEPTH = ((1024, 1024), (180, 192), (576, 640)), ((1024, 1024), (0, 0), (1024, 1024))


def rigid(rotation: Any, translation: Any, metres: float = 1, inverse: bool = False) -> Transform:
    """rotation: row by row. metres: the translation's unit."""
    turn, shift = (
        np.reshape(numbers(rotation), (3, 3)),
        np.reshape(numbers(translation), 3) * metres,
    )
    if (
        np.abs(turn).max() > 1.01
        or not np.allclose(turn @ turn.T, np.eye(3), atol=0.01)
        or np.linalg.det(turn) < 0
    ):
        raise ValueError("the rotation between its cameras is no rotation")
    if np.abs(shift).max() > 1:
        raise ValueError("its cameras are more than a metre apart")
    if inverse:
        turn, shift = turn.T, -turn.T @ shift
    return tuple(np.column_stack([turn, shift]).ravel().tolist())


def azure_kinect(information: Any) -> Rig:
    """The raw calibration JSON, whose intrinsics are fractions of the whole sensor."""
    cameras = {camera["Location"]: camera for camera in information["Cameras"]}
    colour, depth = (cameras[f"CALIBRATION_CameraLocation{name}"] for name in ("PV0", "D0"))

    def mode(camera: Any, sensor: Size, crop: Size, size: Size) -> Camera:
        intrinsics = camera["Intrinsics"]
        if intrinsics["ModelType"] != "CALIBRATION_LensDistortionModelBrownConrady":
            raise ValueError(f"the distortion model {intrinsics['ModelType']} is not supported")
        cx, cy, fx, fy, k1, k2, *higher, _, _, p2, p1 = numbers(intrinsics["ModelParameters"])
        (height, width), (top, left) = sensor, crop
        cx, cy = cx * width - left - 0.5, cy * height - top - 0.5
        pinhole = checked(fx * width, fy * height, cx, cy, size=size)
        if len(higher) != 4:
            raise ValueError("a camera has 14 model parameters")
        return with_lens(pinhole, lens("brown_conrady", [k1, k2, p1, p2, *higher]))

    return Rig(
        tuple(mode(colour, *sizes) for sizes in KINECT_COLOUR),
        tuple(mode(depth, *sizes) for sizes in KINECT_DEPTH),
        rigid(colour["Rt"]["Rotation"], colour["Rt"]["Translation"]),
    )


def oak(camera_data: Any) -> Rig:
    """depthai's calibration dump. Socket 0 is the colour camera, and type 1 a fisheye lens."""
    colour = dict(camera_data).get(0)
    if colour is None:
        raise ValueError("it has no colour camera on socket 0")
    size = int(number(colour["height"])), int(number(colour["width"]))
    model = {0: "brown_conrady", 1: "fisheye"}[colour.get("cameraType", 0)]
    distortion = lens(model, numbers(colour.get("distortionCoeff", [])))
    return Rig((with_lens(from_matrix(colour["intrinsicMatrix"], size), distortion),))
