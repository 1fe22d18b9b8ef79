"""The node: ROS's thread only stores messages, and the main thread predicts on the newest."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, Detection3DArray

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DepthOptions, Runtime, build
from rgbdet.config.predicting import PredictOptions
from rgbdet.config.recordings import RecordingOptions
from rgbdet.depth.calibration.cameras import read_rig
from rgbdet.depth.units import parse_unit
from rgbdet.inference.loading import load
from rgbdet.inference.selection import Filter
from rgbdet.inference.tracking.tracker import Tracker
from rgbdet.ros import messages
from rgbdet.ros.inputs import Inputs
from rgbdet.ros.parameters import PARAMETERS, NodeOptions, ros_message

WARNING_PERIOD_S = 5.0
"""How long it waits for a frame before it says why none came, and the time between warnings."""
QUEUE = 10


def _declare(node: Any) -> dict[str, Any]:
    """Of any type, so that `2` serves for 2.0 and a list for names. `build` checks them."""
    return {
        name: node.declare_parameter(
            name, None, ParameterDescriptor(description=text, dynamic_typing=True, read_only=True)
        ).value
        for name, text in PARAMETERS.items()
    }


class Detector:
    """model: the file to use where the parameter names none."""

    def __init__(self, node: Any, model: str | None) -> None:
        given, self.log = _declare(node), node.get_logger()
        classes = given.pop("classes")
        self.options, wanted = build(NodeOptions, given), build(PredictOptions, given)
        if not (model := self.options.model or model):
            raise RgbdetError("rgbdet-ros", "no model was given", "Run: rgbdet-ros MODEL.onnx")
        self.model = load(model, build(Runtime, given).device)
        self.threshold, self.tracker = wanted.threshold, Tracker() if self.options.track else None
        self.kept = Filter.of(self.model.classes, classes, wanted.min_distance, wanted.max_distance)
        if self.options.camera not in (None, "none"):
            read_rig(self.options.camera)  # A bad file should stop it now, not spoil each frame.
        unit = parse_unit(build(DepthOptions, given).depth_unit)
        self.inputs = Inputs(node, self.options, unit, build(RecordingOptions, given).max_gap)
        self.publish_3d = node.create_publisher(Detection3DArray, "detections", QUEUE).publish
        self.publish_2d = node.create_publisher(Detection2DArray, "detections_2d", QUEUE).publish
        self.log.info(f"{model} waits for {', '.join(self.inputs.topics.values())}")

    def step(self, timeout: float) -> None:
        """Predict on the next frame. A bad one is logged, and nothing is published for it."""
        try:
            if pair := self.inputs.frames.take(timeout):
                self.publish(*pair)
            elif timeout and not self.inputs.frames.closed:
                self.log.warning(self._why_idle(timeout))
        except RgbdetError as error:
            self.log.error(ros_message(error), throttle_duration_sec=WARNING_PERIOD_S)

    def publish(self, image: Any, depth: Any) -> None:
        sample, pose = self.inputs.read(image, depth), self.inputs.pose(image)
        found = self.model.detect_and_locate(sample, self.threshold)
        found = self.model.track_and_filter(found, self.kept, pose, self.tracker)
        stamp, optical = image.header.stamp, self.inputs.optical_frame(image)
        self.publish_2d(messages.boxes_2d(found, Header(stamp=stamp, frame_id=optical)))
        # An empty array would say that nothing is there.
        if found.depth and found.depth.kind == "metres" and found.depth.camera:
            header = Header(stamp=stamp, frame_id=self.options.target_frame or optical)
            self.publish_3d(messages.boxes_3d(found, header))
        elif sample.camera is None and (depth is not None or found.depth):
            self.log.warning(
                f"no boxes in 3D: {self.inputs.topics['camera_info']} is silent or uncalibrated. "
                "Remap camera_info, or name a calibration file in the parameter camera.",
                throttle_duration_sec=WARNING_PERIOD_S,
            )

    def _why_idle(self, seconds: float) -> str:
        if silent := self.inputs.frames.silent(seconds):
            topics = " and ".join(self.inputs.topics[name] for name in silent)
            return f"no messages on {topics}. Remap with --ros-args -r {silent[0]}:=TOPIC."
        return "no depth is near an image in time. Raise the parameter max_gap."


def run(arguments: list[str], model: str | None) -> None:
    """Until Ctrl-C, or ROS shuts down."""
    rclpy.init(args=arguments)
    with ThreadPoolExecutor(1) as pool:
        try:
            node = rclpy.create_node("rgbdet")
            detector = Detector(node, model)
            spinning = pool.submit(rclpy.spin, node)
            spinning.add_done_callback(lambda _: detector.inputs.frames.close())
            while not spinning.done():
                detector.step(WARNING_PERIOD_S)
            spinning.result()
        except Exception:
            if rclpy.ok():  # Else a signal has ended ROS, and with it whatever was under way.
                raise
        finally:
            rclpy.try_shutdown()
