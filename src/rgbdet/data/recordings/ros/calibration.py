"""The cameras of a bag or a running system, and whether depth is still to be registered."""

from __future__ import annotations

import re
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.recordings.ros import transforms
from rgbdet.data.recordings.ros.bag import Bag
from rgbdet.data.recordings.ros.camera_info import CAMERA_INFO, camera_of, info_fields
from rgbdet.data.recordings.ros.topics import ImageTopic
from rgbdet.depth.calibration.cameras import camera_for, read_rig
from rgbdet.depth.calibration.devices import rigid
from rgbdet.depth.calibration.rig import Rig, Transform
from rgbdet.storage.files import parsing
from rgbdet.structures import Camera, same_shape

CURE = "Give the calibration with --camera."
REALSENSE_STREAM = re.compile(r"(/device_\d+/sensor_\d+)/\w+/image/data")
MESSAGES_PROBED = 10


def is_realsense(topic: ImageTopic) -> bool:
    return bool(REALSENSE_STREAM.fullmatch(topic.name))


def realsense_depth_unit(bag: Bag, depth: ImageTopic) -> float | None:
    """Metres per stored unit, from the sensor's options."""
    if not (sensor := REALSENSE_STREAM.fullmatch(depth.name)):
        return None
    for topic in bag.topics("std_msgs/msg/Float32"):
        if re.fullmatch(f"{sensor[1]}/option/Depth[ _]Units/value", topic.name):
            return getattr(bag.first(topic), "data", None)
    return None


class Calibration(Protocol):
    """What a bag, or a running system, states of its cameras."""

    def info(self, image: ImageTopic) -> dict[str, Any] | None:
        """The `info_fields` of its CameraInfo."""

    def transform(self, depth: ImageTopic, rgb: ImageTopic, /) -> np.ndarray | None:
        """(4, 4), from the depth camera to the colour camera."""


class BagCalibration(NamedTuple):
    bag: Bag

    def info(self, image: ImageTopic) -> dict[str, Any] | None:
        """Of the topic that is named after the image's, or else the only one in its frame."""
        bag, topics = self.bag, self.bag.topics(CAMERA_INFO)
        names = (
            f"{image.base}/camera_info",
            f"{image.base.removesuffix('/image/data')}/info/camera_info",
            f"{image.base.rpartition('image')[0]}camera_info",
            f"{image.namespace}/camera_info",
        )
        found = [topic for name in names for topic in topics if topic.name == name]
        if not found and not is_realsense(image):
            frames = ((t, bag.first(t)) for t in topics)
            found = [t for t, m in frames if m and m.header.frame_id.strip("/") == image.frame_id]
            found = found if len(found) == 1 else []
        probed = islice(bag.messages(found[0]), MESSAGES_PROBED) if found else ()
        return next(filter(None, (info_fields(logged.message) for logged in probed)), None)

    def transform(self, depth: ImageTopic, rgb: ImageTopic) -> np.ndarray | None:
        find = transforms.from_realsense if is_realsense(depth) else transforms.from_tf
        return find(self.bag, depth, rgb)


def calibrate(
    source: Calibration,
    path: Path,
    rgb: ImageTopic,
    depth: ImageTopic | None,
    option: str | None,
    notes: list[str],
) -> tuple[Camera | None, Rig | None]:
    """The colour camera, and the rig that registers depth if that is needed. option: --camera."""
    given = None if option in (None, "none") else read_rig(Path(option or ""))
    camera: Camera | None
    if given:
        rig = given.undistorted() if rgb.is_rectified else given
        camera = camera_for(rig.rgb_at(rgb.size), rgb.size, option)
    else:
        camera = _camera(source, path, rgb, strict=option is None)
    if depth is None or (given and given.registered):
        return camera, None
    fits = same_shape(depth.size, rgb.size)
    if depth.is_registered_to(rgb) and fits:
        return camera, None

    one_frame = depth.frame_id == rgb.frame_id and not is_realsense(depth)
    own = given and given.depth_at(depth.size)
    transform = given.depth_to_rgb if given and own else None
    own = own or _camera(source, path, depth, strict=option is None)
    if camera is None or own is None:
        if fits and (one_frame or option):
            return camera, None
        missing = rgb if camera is None else depth
        raise RgbdetError(
            path,
            f"it has no camera_info for {missing.name}, so depth cannot be registered to colour",
            "Give both cameras' calibration with --camera. If depth is registered already, give "
            "the colour camera's alone, or --camera none.",
        )
    if transform is None and not one_frame:
        transform = _transform(source, path, depth, rgb)
    # The bag's own colour camera is the one that a driver registered depth to.
    target = (given and _camera(source, path, rgb, strict=False)) or camera
    moves = transform is not None and not np.allclose(transform, np.eye(3, 4).ravel(), atol=1e-5)
    if not moves and fits and _same_view(own, target, depth, rgb):
        return camera, None
    if transform is None and not one_frame:
        notes.append(
            "the bag has no transform between the two cameras, so the depth of near objects is a "
            "little off; record /tf_static too, or give the calibration with --camera"
        )
    return camera, Rig((camera,), (own,), transform)


def _same_view(own: Camera, camera: Camera, depth: ImageTopic, rgb: ImageTopic) -> bool:
    a, b = own.at(rgb.size), camera
    same_lens = a.distortion == b.distortion or depth.is_rectified == rgb.is_rectified
    return same_lens and np.allclose((a.fx, a.fy, a.cx, a.cy), (b.fx, b.fy, b.cx, b.cy), atol=0.5)


def _transform(
    source: Calibration, path: Path, depth: ImageTopic, rgb: ImageTopic
) -> Transform | None:
    with parsing(path, "the transform between its cameras", CURE):
        matrix = source.transform(depth, rgb)
        # At right angles, one frame is a link's (x forward), as simulators often have it.
        if matrix is None or matrix[2, 2] < 0.5:
            return None
        return rigid(matrix[:3, :3], matrix[:3, 3])


def _camera(source: Calibration, path: Path, image: ImageTopic, strict: bool) -> Camera | None:
    """At the image's size. Unless `strict`, a camera_info that is wrong counts as none."""
    try:
        with parsing(where := f"{path}, camera_info of {image.name}", "intrinsics", CURE):
            fields = source.info(image)
            return camera_of(fields, image, where) if fields else None
    except RgbdetError:
        if strict:
            raise
        return None
