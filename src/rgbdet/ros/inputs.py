"""The node's subscriptions, and what `predict` takes from their messages."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import tf2_ros
from rclpy.duration import Duration
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from rgbdet.base.errors import RgbdetError, explaining
from rgbdet.data.frames.frame import Frame
from rgbdet.data.recordings.recording import RecordedDepth, RecordedImage
from rgbdet.data.recordings.ros import images
from rgbdet.data.recordings.ros.calibration import calibrate
from rgbdet.data.recordings.ros.camera_info import info_fields
from rgbdet.data.recordings.ros.chunked import Topic
from rgbdet.data.recordings.ros.topics import ImageTopic, describe
from rgbdet.depth.calibration.rig import Rig
from rgbdet.depth.units import Unit
from rgbdet.inference.poses import read_pose
from rgbdet.ros.newest import NewestFrame
from rgbdet.ros.parameters import NodeOptions
from rgbdet.structures import Camera, Pose, Sample

POSE_WAIT_S = 0.2


class Inputs:
    """topics: the full names of `image`, `depth`, `camera_info` and `depth_camera_info`."""

    def __init__(self, node: Any, options: NodeOptions, unit: Unit, max_gap: float | None) -> None:
        self._node, self._options, self._unit = node, options, unit
        self.frames = NewestFrame(options.depth is None, max_gap)
        self.topics: dict[str, str] = {}
        self._infos: dict[str, Any] = {}
        self._calibrated: tuple[Any, tuple[Camera | None, Rig | None]] = None, (None, None)
        self._subscribe("image", "camera_info", self.frames.add_colour)
        if self.frames.with_depth:
            self._subscribe("depth", "depth_camera_info", self.frames.add_depth)
        if options.target_frame:
            _ = self._tf

    def _subscribe(self, name: str, info: str, callback: Any) -> None:
        """Unless it is remapped, a CameraInfo lies beside its image, as in image_transport."""
        resolve = self._node.resolve_topic_name
        image = ImageTopic(Topic(resolve(name), "", "cdr"), "colour")
        remapped = resolve(info) != resolve(info, only_expand=True)
        beside = f"{image.namespace}/camera_info"
        # Two images in one namespace have one camera_info, which is the colour camera's.
        own = info if remapped or beside in self.topics.values() else beside
        self.topics |= {name: image.name, info: resolve(own)}
        subscribe = partial(self._node.create_subscription, qos_profile=qos_profile_sensor_data)
        subscribe(Image if image.name == image.base else CompressedImage, name, callback)
        subscribe(CameraInfo, own, lambda message: self._infos.update({image.name: message}))

    @cached_property
    def _tf(self) -> Any:
        """Begun only when it is needed, since a busy /tf costs Python much time."""
        buffer = tf2_ros.Buffer()
        self._listener = tf2_ros.TransformListener(buffer, self._node)
        return buffer

    def read(self, image: Any, depth: Any | None) -> Sample:
        """Of two messages, with depth in the colour camera's view."""
        pixels, colour = self._decode("image", image)
        values, own = (pixels, None) if depth is None else self._decode("depth", depth)
        if own and own.kind != "depth":
            cure = "Remap `depth` to a topic of 16UC1 or 32FC1 images, raw or compressedDepth."
            raise RgbdetError(own.name, "its images hold no distances", cure)
        camera, rig = self._calibrate(replace(colour, rectified=self._options.rectified), own)
        source = RecordedDepth(Path(own.name), lambda: values, self._unit, rig) if own else None
        # Frame takes `rect` in a path for a statement, which `camera` has already followed.
        picture = RecordedImage(Path("image"), lambda: pixels)
        return Frame(0, colour.name, picture, depth=source, camera=camera).load()

    def _decode(self, name: str, message: Any) -> tuple[np.ndarray, ImageTopic]:
        topic = Topic(self.topics[name], "", "cdr")
        with explaining(topic.name, "a message cannot be decoded", "Check its publisher."):
            pixels = images.decode(message)
        return pixels, describe(topic, message, pixels)

    def _calibrate(
        self, colour: ImageTopic, depth: ImageTopic | None
    ) -> tuple[Camera | None, Rig | None]:
        stated = colour, depth, self.info(colour), depth and self.info(depth)
        if stated != self._calibrated[0]:
            given = self._options.camera
            camera, rig = calibrate(self, Path("the camera"), colour, depth, given, [])
            self._calibrated = stated, (None if given == "none" else camera, rig)
        return self._calibrated[1]

    def info(self, image: ImageTopic) -> dict[str, Any] | None:
        message = self._infos.get(image.name)
        return None if message is None else info_fields(message)

    def transform(self, depth: ImageTopic, colour: ImageTopic) -> np.ndarray:
        cure = "Have the driver publish it or registered depth, or give both cameras with --camera."
        return self._look_up(colour.frame_id, depth.frame_id, Time(), 0, cure).matrix

    def optical_frame(self, image: Any) -> str:
        info = self._infos.get(self.topics["image"])
        named = image.header.frame_id or (info.header.frame_id if info else "")
        return self._options.optical_frame or named.lstrip("/")

    def pose(self, image: Any) -> Pose | None:
        """The camera's in the target frame, when it took this image."""
        if not (target := self._options.target_frame):
            return None
        time, cure = Time.from_msg(image.header.stamp), "Check --target-frame, and the tf tree."
        return self._look_up(target, self.optical_frame(image), time, POSE_WAIT_S, cure)

    def _look_up(self, target: str, source: str, time: Any, wait: float, cure: str) -> Pose:
        with explaining("tf", f"there is no transform from {source!r} to {target!r}", cure):
            found = self._tf.lookup_transform(target, source, time, Duration(seconds=wait))
        return read_pose(found.transform)
