"""The example, with a mock in place of the camera's library."""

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
        fx=LENS.fx, fy=LENS.fy, ppx=LENS.cx, ppy=LENS.cy, width=128, height=96,
        model="distortion.inverse_brown_conrady", coeffs=[0.0] * 5,
    )  # fmt: skip
    runpy.run_path(str(EXAMPLES / "realsense.py"))["main"](model.folder)
    first = expected[0]
    assert f"1 {first['label']} {first['score']} {first['box3d']}" in capsys.readouterr().out
    rs.pipeline().stop.assert_called_once()
