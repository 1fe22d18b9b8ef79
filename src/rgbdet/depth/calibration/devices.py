"""The factory calibrations that Azure Kinect, OAK and ZED devices store."""

from __future__ import annotations

import configparser
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from rgbdet.depth.calibration.intrinsics import (
    Fields,
    checked_camera,
    from_matrix,
    lens,
    number,
    numbers,
    plain_key,
    with_lens,
)
from rgbdet.depth.calibration.rig import Rig, Transform
from rgbdet.structures import Camera, Size

# For each mode: the whole sensor's size, the top and left of the crop, and the image's size.
KINECT_RGB = ((1440, 1920), (180, 0), (1080, 1920)), ((1536, 2048), (0, 0), (1536, 2048))
KINECT_DEPTH = ((1024, 1024), (180, 192), (576, 640)), ((1024, 1024), (0, 0), (1024, 1024))
ZED_SIZES = {"HD": (720, 1280), "FHD": (1080, 1920), "2K": (1242, 2208), "VGA": (376, 672)}
OAK_RGB_SOCKET = 0


def rigid(rotation: Any, translation: Any, metres: float = 1, inverse: bool = False) -> Transform:
    """rotation: row by row. metres: the translation's unit."""
    matrix = np.reshape(numbers(rotation), (3, 3))
    shift = np.reshape(numbers(translation), 3) * metres
    if (
        np.abs(matrix).max() > 1.01
        or not np.allclose(matrix @ matrix.T, np.eye(3), atol=0.01)
        or np.linalg.det(matrix) < 0
    ):
        raise ValueError("the rotation between its cameras is no rotation")
    if np.abs(shift).max() > 1:
        raise ValueError("its cameras are more than a metre apart")
    if inverse:
        matrix, shift = matrix.T, -matrix.T @ shift
    return tuple(np.column_stack([matrix, shift]).ravel().tolist())


def azure_kinect(information: Any) -> Rig:
    """The raw calibration JSON, whose intrinsics are fractions of the whole sensor."""
    cameras = {camera["Location"]: camera for camera in information["Cameras"]}
    rgb, depth = (cameras[f"CALIBRATION_CameraLocation{name}"] for name in ("PV0", "D0"))

    def mode(camera: Any, sensor: Size, crop: Size, size: Size) -> Camera:
        intrinsics = camera["Intrinsics"]
        if intrinsics["ModelType"] != "CALIBRATION_LensDistortionModelBrownConrady":
            raise ValueError(f"the distortion model {intrinsics['ModelType']} is not supported")
        cx, cy, fx, fy, k1, k2, *higher, _, _, p2, p1 = numbers(intrinsics["ModelParameters"])
        (height, width), (top, left) = sensor, crop
        cx, cy = cx * width - left - 0.5, cy * height - top - 0.5
        pinhole = checked_camera(fx * width, fy * height, cx, cy, size=size)
        if len(higher) != 4:
            raise ValueError("a camera has 14 model parameters")
        return with_lens(pinhole, lens("brown_conrady", [k1, k2, p1, p2, *higher]))

    return Rig(
        tuple(mode(rgb, *sizes) for sizes in KINECT_RGB),
        tuple(mode(depth, *sizes) for sizes in KINECT_DEPTH),
        rigid(rgb["Rt"]["Rotation"], rgb["Rt"]["Translation"]),
    )


def oak(dump: Fields) -> Rig:
    """depthai's calibration dump.

    It does not say which stereo camera depth is seen from, and depthai's default has changed. So
    the depth camera is known only with an added `"depth_align": "rectified_right"`.
    """
    cameras = dict(dump["cameradata"])
    if (rgb := cameras.get(OAK_RGB_SOCKET)) is None:
        raise ValueError("it has no colour camera on socket 0")
    model = {0: "brown_conrady", 1: "fisheye"}[rgb.get("cameraType", 0)]
    distortion = lens(model, numbers(rgb.get("distortionCoeff", [])))
    rig = Rig((with_lens(_oak_pinhole(rgb), distortion),))
    if "depthalign" not in dump:
        return rig
    if plain_key(dump["depthalign"]) != "rectifiedright":
        raise ValueError("depth_align can only be rectified_right")
    stereo = dump["stereorectificationdata"]
    right = _oak_pinhole(cameras[socket := stereo["rightCameraSocket"]])
    unrectify = _square(rigid(stereo["rectifiedRotationRight"], [0, 0, 0], inverse=True))
    to_end, end = _oak_chain(cameras, socket)
    rgb_to_end, rgb_end = _oak_chain(cameras, OAK_RGB_SOCKET)
    if end != rgb_end:
        raise ValueError("no extrinsics lead from its stereo cameras to its colour camera")
    transform = np.linalg.inv(rgb_to_end) @ to_end @ unrectify
    # The 720-row mode of the 800-row sensors crops the top and bottom.
    cropped = [replace(right, cy=right.cy - 40, size=(720, 1280))] * (right.size == (800, 1280))
    return replace(rig, depth=(right, *cropped), depth_to_rgb=tuple(transform[:3].ravel().tolist()))


def _oak_pinhole(camera: Any) -> Camera:
    size = int(number(camera["height"])), int(number(camera["width"]))
    return from_matrix(camera["intrinsicMatrix"], size)


def _square(transform: Transform) -> np.ndarray:
    return np.reshape([*transform, 0, 0, 0, 1], (4, 4))


def _oak_chain(cameras: dict[int, Any], socket: int) -> tuple[np.ndarray, int]:
    """The transform to the last camera, and its socket. Each links to the next, in centimetres."""
    transform = np.eye(4)
    for _ in cameras:
        link = cameras[socket].get("extrinsics", {})
        if link.get("toCameraSocket", -1) == -1:
            return transform, socket
        step = rigid(link["rotationMatrix"], [link["translation"][axis] for axis in "xyz"], 0.01)
        transform, socket = _square(step) @ transform, link["toCameraSocket"]
    raise ValueError("its extrinsics form a loop")


def zed(text: str) -> Rig:
    """The rectified left camera, which a ZED's images and depth share, from its SN*.conf."""
    (settings := configparser.ConfigParser(interpolation=None)).read_string(text)
    stereo, modes = settings["STEREO"], []
    for mode, size in ZED_SIZES.items():
        if f"LEFT_CAM_{mode}" not in settings:
            continue
        lenses = []
        for side in (settings[f"LEFT_CAM_{mode}"], settings[f"RIGHT_CAM_{mode}"]):
            c = checked_camera(*(number(side[key]) for key in ("fx", "fy", "cx", "cy")), size=size)
            terms = [number(side.get(key, "0")) for key in ("k1", "k2", "p1", "p2", "k3")]
            with_lens(c, lens("brown_conrady", terms))
            lenses += [np.array([[c.fx, 0, c.cx], [0, c.fy, c.cy], [0, 0, 1]]), np.array(terms)]
        ty, tz, *angles = (
            number(stereo.get(f"{key}_{mode}", stereo.get(key, "0")))
            for key in ("TY", "TZ", "RX", "CV", "RZ")
        )
        shift = np.array([[-number(stereo["Baseline"])], [ty], [tz]])
        rotation = cv2.Rodrigues(np.array(angles))[0]
        projection = cv2.stereoRectify(*lenses, size[::-1], rotation, shift, alpha=0)[2]  # type: ignore[call-overload]
        modes.append(from_matrix(projection, size))
    if not modes:
        raise ValueError("no focal length in it")
    return Rig(tuple(modes))
