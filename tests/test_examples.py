"""The examples, with mocks in place of the camera's and ROS's libraries."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from PIL import Image

from rgbdet import Camera

EXAMPLES = Path(__file__).parents[1] / "examples"
LENS = Camera.typical((96, 128))


@pytest.fixture
def frame(model, scenes):
    """Colour, millimetres, and what is in them."""
    paths = scenes / "images/0010.jpg", scenes / "depth/0010.png"
    return *(np.asarray(Image.open(path)) for path in paths), model.predict(*paths).to_records()


def test_the_realsense_loop(model, frame, monkeypatch, capsys):
    image, depth, expected = frame
    monkeypatch.setitem(sys.modules, "pyrealsense2", rs := MagicMock())
    rs.pipeline().start().get_device().first_depth_sensor().get_depth_scale.return_value = 0.001
    rs.pipeline().wait_for_frames.side_effect = [None, KeyboardInterrupt]
    frames = rs.align().process()
    frames.get_color_frame().get_data.return_value = image
    frames.get_depth_frame().get_data.return_value = depth
    frames.get_color_frame().profile.as_video_stream_profile().intrinsics = SimpleNamespace(
        fx=LENS.fx, fy=LENS.fy, ppx=LENS.cx, ppy=LENS.cy, width=128, height=96
    )
    with pytest.raises(KeyboardInterrupt):
        runpy.run_path(str(EXAMPLES / "realsense.py"))["main"](model.folder)
    assert str(expected[0]["position_m"]) in capsys.readouterr().out
    rs.pipeline().stop.assert_called_once()


def test_the_ros_node(model, frame, monkeypatch):
    (image, depth, expected), ros = frame, MagicMock()
    for name in (
        "message_filters",
        "rclpy",
        "rclpy.qos",
        "cv_bridge",
        "sensor_msgs.msg",
        "vision_msgs.msg",
    ):
        monkeypatch.setitem(sys.modules, name, ros)
    ros.CvBridge().imgmsg_to_cv2.side_effect = [image, depth]
    ros.Detection3D.side_effect = lambda header: MagicMock()
    ros.Detection3DArray().detections = published = []
    runpy.run_path(str(EXAMPLES / "ros2_node.py"))["main"](model.folder)
    (answer,) = ros.ApproximateTimeSynchronizer().registerCallback.call_args.args
    matrix = np.array([LENS.fx, 0, LENS.cx, 0, LENS.fy, LENS.cy, 0, 0, 1])
    answer(
        MagicMock(),
        SimpleNamespace(encoding="16UC1"),
        SimpleNamespace(width=128, height=96, k=matrix),
    )
    centres = [detection.bbox.center.position for detection in published]
    assert [[c.x, c.y, c.z] for c in centres] == [record["position_m"] for record in expected] != []
