"""The ROS 2 node, on serialised messages that are replayed from bags."""

import importlib
import json
from dataclasses import replace
from pathlib import Path

import bags
import cv2
import light
import numpy as np
import pytest
from bags import EPOCH, MS, SIZE, BagWriter, time_of, write_bag
from fake_ros import Ros, matrix_of

import rgbdet
from rgbdet.ros.main import main
from rgbdet.ros.parameters import PARAMETERS

IMAGE, DEPTH, INFO = (
    "/camera/color/image_raw", "/camera/depth/image_rect_raw", "/camera/color/camera_info"
)  # fmt: skip
FRAME = "camera_color_optical"
# The red box of frame 0, whose middle is 0.1 m left of the axis.
BOX, CENTRE = (23, 25, 50, 47), (-0.1, 0.0)


@pytest.fixture
def ros(monkeypatch):
    light.write_model(box=BOX)
    return Ros(monkeypatch)


def arguments(image=IMAGE, depth_topic=DEPTH, **parameters):
    given = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
    return ["--ros-args", "-r", f"image:={image}", "-r", f"depth:={depth_topic}", *given]


def start(ros, *topics, **parameters):
    ros.init(args=["rgbdet-ros", *arguments(*topics, **parameters)])
    return importlib.import_module("rgbdet.ros.node").Detector(ros, "model.onnx")


def play(ros, bag, *topics, **parameters):
    """With a node that is quick enough for every frame."""
    node = start(ros, *topics, **parameters)
    ros.replay(bag, lambda: node.step(0))
    return ros.published["detections"]


def stamps(messages):
    return [m.header.stamp.sec * 10**9 + m.header.stamp.nanosec for m in messages]


def centre(message):
    (detection,) = message.detections
    return matrix_of(detection.bbox.center)[:3, 3]


def one_frame(image=None, depth=None, info=lambda info: info, topic=IMAGE):
    """A bag of frame 0 with registered depth. image, depth: pixels and their encoding."""
    with BagWriter(path := Path("one"), "mcap") as bag:
        bag.write(INFO, EPOCH, info(bag.info(bags.COLOUR_FOCAL, FRAME)))
        pixels, encoding, *width = image or (bags.colour(0), "rgb8")
        bag.write(topic, EPOCH + MS, bag.image(pixels, encoding, EPOCH, FRAME, *width))
        pixels, encoding, *width = depth or (bags.depth(0, aligned=True), "16UC1")
        bag.write(DEPTH, EPOCH + 2 * MS, bag.image(pixels, encoding, EPOCH, FRAME, *width))
    return path


def sample_of(ros, bag, *topics, **parameters):
    node = start(ros, *topics, **parameters)
    ros.replay(bag)
    return node.inputs.read(*node.inputs.frames.take(0))


def test_it_publishes_what_predict_gives_for_the_same_bag(ros):
    bag = write_bag(Path("a"), "mcap", frames=range(3))
    published = play(ros, bag)
    records = rgbdet.predict("model.onnx", bag, track=True, save=["json"])
    assert stamps(published) == stamps(ros.published["detections_2d"]) == [*map(time_of, range(3))]
    for message, record in zip(published, records, strict=True):
        (detection,), box = message.detections, record["box3d"]
        pose, size, (result,) = (
            matrix_of(detection.bbox.center),
            detection.bbox.size,
            detection.results,
        )
        assert message.header.frame_id == detection.header.frame_id == FRAME
        assert (result.hypothesis.class_id, detection.id) == (record["label"], "1")
        assert result.hypothesis.score == pytest.approx(0.9)
        assert pose[:3, 3] == pytest.approx(box["centre"], abs=1e-3)
        assert pose[:3, :3] == pytest.approx(np.array(box["rotation"]), abs=1e-3)
        assert [size.x, size.y, size.z] == pytest.approx(box["size"], abs=1e-3)
    assert centre(published[0])[:2] == pytest.approx(CENTRE, abs=0.02)
    flat = ros.published["detections_2d"][0].detections[0].bbox
    assert (flat.center.position.x, flat.center.position.y, flat.size_x) == (36.5, 36, 27)
    assert not ros.logged["error"]


def test_the_command_runs_until_ros_shuts_down(ros):
    def spin():
        ros.replay(write_bag(Path("a"), "db3", jpeg=True, form="16UC1; compressedDepth png"))
        with ros.changed:
            ros.changed.wait_for(lambda: time_of(5) in stamps(ros.published["detections"]), 60)
        ros.try_shutdown()
        raise RuntimeError("rclpy's ExternalShutdownException")

    ros.while_spinning = spin
    topics = arguments(f"{IMAGE}/compressed", f"{DEPTH}/compressedDepth")
    assert main(["model.onnx", *topics]) == 0
    assert stamps(ros.published["detections"])[-1] == time_of(5)


def test_a_slow_node_takes_only_the_newest_whole_frame(ros):
    with BagWriter(path := Path("a"), "mcap") as bag:
        bag.calibration()
        for n in range(20):
            bag.colour(n)
            bag.depth(n)
        bag.colour(20)  # Its depth is still to come, though frame 19's is within max_gap.
    node = start(ros, max_gap=150)
    ros.replay(path)
    sample = node.inputs.read(*(pair := node.inputs.frames.take(0)))
    assert stamps(pair) == [time_of(19), time_of(19) + 4 * MS]
    assert np.median(sample.depth.values) == pytest.approx(2.019)
    assert node.inputs.frames.take(0) is None


@pytest.mark.parametrize("times", [(5, 6, 0, 1), (None,) * 4], ids=["set back", "unset"])
def test_it_outlives_a_bad_clock(ros, times):
    with BagWriter(path := Path("a"), "mcap") as bag:
        bag.calibration()
        for n, time in enumerate(times):
            stamp = 0 if time is None else time_of(time)
            bag.colour(n, stamp)
            bag.depth(n, stamp)
    assert len(play(ros, path)) == 4


def padded(pixels, encoding):
    return np.pad(pixels, [(0, 0), (0, 5), (0, 0)][: pixels.ndim]), encoding, SIZE[1]


MILLIMETRES = bags.depth(0, aligned=True)
METRES = np.where(np.arange(SIZE[1]) < 3, [np.nan, np.inf, -np.inf] * 32, MILLIMETRES / 1000)
METRES = METRES.astype("f4")


@pytest.mark.parametrize(
    ("image", "depth"),
    [
        ((bags.colour(0)[..., ::-1], "bgr8"), (MILLIMETRES.astype(">u2"), "16UC1")),
        (padded(bags.colour(0), "rgb8"), padded(MILLIMETRES, "mono16")),
        ((cv2.cvtColor(bags.colour(0), cv2.COLOR_RGB2BGRA), "bgra8"), (METRES, "32FC1")),
        ((bags.colour(0).astype(">u2"), "rgb16"), padded(METRES.astype(">f4"), "32FC1")),
    ],
)  # fmt: skip
def test_encodings_steps_and_byte_orders(ros, image, depth):
    sample = sample_of(ros, one_frame(image, depth))
    assert np.array_equal(sample.image, bags.colour(0))
    assert sample.depth.values[:, 3:] == pytest.approx(MILLIMETRES[:, 3:] / 1000)
    assert depth[1] != "32FC1" or not sample.depth.values[:, :3].any()


def with_own_p(info):
    p = np.array([80.0, 0, 45, 0, 0, 80, 33, 0, 0, 0, 1, 0])
    return replace(info, p=p, d=np.array([-0.1, 0, 0, 0, 0]))


def cropped_and_binned(info):
    """The image is 192 x 72 of a sensor's 400 x 300 pixels, two to one across."""
    k = np.array([180.0, 0, 195.5, 0, 90, 145.5, 0, 0, 1])
    roi = replace(info.roi, x_offset=100, y_offset=110, width=192, height=72)
    return replace(info, width=400, height=300, k=k, p=0 * info.p, roi=roi, binning_x=2)


def far_corner(info):
    k = np.array([900.0, 0, 640, 0, 900, 360, 0, 0, 1])
    roi = replace(info.roi, x_offset=1100, y_offset=600, width=96, height=72)
    return replace(info, width=1280, height=720, k=k, p=0 * info.p, roi=roi, d=info.d + 0.01)


@pytest.mark.parametrize(
    ("info", "topic", "parameters", "expected"),
    [
        (with_own_p, IMAGE, {}, (90, 90, 47.5, 35.5, True)),
        (with_own_p, "/camera/color/image_rect_color", {}, (80, 80, 45, 33, False)),
        (with_own_p, IMAGE, {"rectified": "true"}, (80, 80, 45, 33, False)),
        (
            with_own_p,
            "/camera/color/image_rect",
            {"rectified": "false"},
            (90, 90, 47.5, 35.5, True),
        ),
        (cropped_and_binned, IMAGE, {}, (90, 90, 47.5, 35.5, False)),
        (far_corner, IMAGE, {}, (900, 900, -460, -240, True)),
    ],
)
def test_camera_info(ros, info, topic, parameters, expected):
    c = sample_of(ros, one_frame(info=info, topic=topic), topic, **parameters).depth.camera
    assert (c.fx, c.fy, c.cx, c.cy, bool(c.distortion)) == pytest.approx(expected)


def uncalibrated(info):
    return replace(info, k=np.zeros(9), p=np.zeros(12), r=np.zeros(9), d=np.zeros(0))


def test_an_uncalibrated_camera_gives_boxes_in_2d_alone(ros):
    assert play(ros, one_frame(info=uncalibrated)) == []
    assert len(ros.published["detections_2d"][0].detections) == 1
    assert f"{INFO} is silent or uncalibrated" in ros.logged["warning"][0]


def test_a_file_calibrates_it(ros):
    lens = {"width": 96, "height": 72, "fx": 90, "fy": 90, "cx": 47.5, "cy": 35.5}
    Path("lens.json").write_text(json.dumps(lens))
    (message,) = play(ros, one_frame(info=uncalibrated), camera="lens.json")
    assert centre(message)[:2] == pytest.approx(CENTRE, abs=0.02)


def test_boxes_in_a_frame_of_the_robot(ros):
    (message,) = play(ros, write_bag(Path("a"), "mcap", frames=[0]), target_frame="camera_link")
    assert message.header.frame_id == "camera_link"
    forward, left, up = centre(message)
    assert (left, up) == pytest.approx((0.1 + bags.BASELINE, 0), abs=0.02)
    assert 0.79 < forward < 0.95
    assert ros.published["detections_2d"][0].header.frame_id == FRAME


def test_parameters_that_filter_and_rename(ros):
    (message,) = play(ros, one_frame(), max_distance=0.5, optical_frame="eye", track="false")
    assert (message.detections, message.header.frame_id) == ([], "eye")


def test_without_depth_it_publishes_in_2d(ros):
    assert play(ros, one_frame(), depth="none") == []
    assert len(ros.published["detections_2d"]) == 1
    assert not ros.logged["warning"]


@pytest.mark.parametrize(
    ("bag", "parameters", "complaint"),
    [
        (lambda: write_bag(Path("a"), "mcap", [0], tf=None), {}, "with the parameter camera"),
        (one_frame, {"target_frame": "map"}, f"no transform from '{FRAME}' to 'map'"),
        (lambda: one_frame(depth=(bags.colour(0), "rgb8")), {}, "hold no distances"),
        (lambda: one_frame((bags.colour(0), "h264")), {}, "'h264' is not supported"),
        (one_frame, {"depth_unit": "m"}, "the parameter depth_unit"),
    ],
)
def test_a_bad_frame_is_logged_and_not_published(ros, bag, parameters, complaint):
    assert play(ros, bag(), **parameters) == []
    assert complaint in ros.logged["error"][0]


def test_it_names_the_topic_that_is_silent(ros):
    node = start(ros, IMAGE, "/wrong")
    node.step(0.001)
    assert "/wrong" in ros.logged["warning"][0]


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (arguments(), "no model was given"),
        (arguments(model="model.onnx", threshold=7), "the parameter threshold"),
        (arguments(model="model.onnx", classes="bal"), "Did you mean ball"),
        (arguments(model="model.onnx", camera="nowhere.yaml"), "nowhere.yaml: no such file"),
    ],
)
def test_a_bad_parameter_stops_it(ros, capsys, given, complaint):
    assert main(given) == 1
    assert complaint in capsys.readouterr().err
    assert not ros.running


def test_the_manual_has_each_parameter():
    page = (Path(__file__).parents[1] / "docs/robot.md").read_text("utf-8")
    assert [name for name in PARAMETERS if f"`{name}`" not in page] == []
