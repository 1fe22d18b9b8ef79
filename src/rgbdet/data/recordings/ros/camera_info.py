"""A camera from sensor_msgs' CameraInfo, as rclpy and rosbags give it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from rgbdet.data.recordings.ros.topics import ImageTopic
from rgbdet.depth.calibration.cameras import camera_for
from rgbdet.depth.calibration.documents import from_document
from rgbdet.structures import Camera

CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
ROI = "x_offset", "y_offset", "height", "width"


def info_fields(message: Any) -> dict[str, Any] | None:
    """Its calibration as plain values. None if it is uncalibrated, and leaves K and P at zero."""
    # ROS 1 has K, D and P where ROS 2 has k, d and p.
    fields = {n: getattr(message, n if hasattr(message, n) else n.upper()).tolist() for n in "kdp"}
    if not any(fields["k"] + fields["p"]):
        return None
    size = ("height", "width") if message.height else ()
    for name in ("distortion_model", "binning_x", "binning_y", *size):
        fields[name] = getattr(message, name)
    return fields | {"roi": {name: getattr(message.roi, name) for name in ROI}}


def camera_of(fields: dict[str, Any], image: ImageTopic, where: str) -> Camera:
    """At the image's size: P for a rectified image, else K and D; within the ROI, and binned."""
    rig = from_document(fields)
    camera = (rig.undistorted() if image.is_rectified else rig).rgb[0]
    if camera.size and camera.size != image.size:
        down, across = fields["binning_y"] or 1, fields["binning_x"] or 1
        camera = camera.at((camera.size[0] // down, camera.size[1] // across))
    return camera_for(replace(camera, size=camera.size or image.size), image.size, where)
