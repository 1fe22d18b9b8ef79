"""Reading the camera's pose."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rgbdet import RgbdetError
from rgbdet.inference.poses import read_pose, read_poses, time_in_name

TURN, SHIFT = Rotation.from_euler("xyz", (-120, 10, 75), degrees=True), [0.4, -0.1, 1.2]
MATRIX = np.vstack([np.column_stack([TURN.as_matrix(), SHIFT]), [0, 0, 0, 1]])
QUATERNION = TURN.as_quat().tolist()
XYZ, XYZW = dict(zip("xyz", SHIFT, strict=True)), dict(zip("xyzw", QUATERNION, strict=True))
ROS = {"translation": XYZ, "rotation": XYZW}


def text(*rows):
    return "\n".join(" ".join(map(str, row)) for row in rows)


def given(name, content):
    if name:
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return name or content


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (None, MATRIX),
        (None, MATRIX[:3].tolist()),
        (
            None,
            SimpleNamespace(position=SimpleNamespace(**XYZ), orientation=SimpleNamespace(**XYZW)),
        ),
        ("a.txt", text(*MATRIX.round(4))),
        ("a.csv", ",".join(map(str, MATRIX.ravel()))),
        ("a.txt", "# time x y z qx qy qz qw\n" + text([7, *SHIFT, *QUATERNION])),
        ("a.json", MATRIX.tolist()),
        ("a.json", {"matrix": MATRIX.tolist()}),
        ("a.yaml", MATRIX.tolist()),
        ("a.yaml", {"header": {"frame_id": "base"}, "child_frame_id": "optical", "transform": ROS}),
        ("a.yaml", {"transformation": XYZ | {f"q{k}": v for k, v in XYZW.items()}}),
        ("a.json", {"translation": SHIFT, "rotation": TURN.as_matrix().tolist()}),
        ("a.json", {"translation": SHIFT, "quaternion_xyzw": QUATERNION}),
        ("a.json", {"translation": SHIFT, "quaternion_wxyz": np.roll(QUATERNION, 1).tolist()}),
    ],
)
def test_each_form_of_one_pose(name, content):
    assert read_pose(given(name, content)).matrix == pytest.approx(MATRIX, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (None, MATRIX.T, "transposed"),
        (None, MATRIX * (2, 2, 2, 1), "not rigid"),
        (None, MATRIX * (-1, 1, 1, 1), "not rigid"),
        (None, MATRIX * np.nan, "not finite"),
        (None, np.eye(3), r"shape \(3, 3\)"),
        (None, [MATRIX, MATRIX], "2 poses for 1 frames"),
        (None, {"translation": SHIFT, "rotation": QUATERNION}, "first or last"),
        (None, {"translation": SHIFT, "rotation": [0, 0, 90]}, "neither a quaternion"),
        (None, {"translation": SHIFT, "rotation": dict.fromkeys("xyzw", 0)}, "length is not 1"),
        (None, {"header": {"frame_id": "color_optical"}, "transform": ROS}, "in the camera's"),
        ("a.txt", text([*SHIFT, *QUATERNION]), "a.txt.*7 bare numbers"),
        ("a.txt", text(*([t, *SHIFT, *QUATERNION] for t in (2, 1))), "do not rise"),
        ("a.txt", "", "equally many"),
        ("a.json", {"fx": 500}, "lacks a translation"),
        (None, "absent.txt", "absent.txt"),
    ],
)
def test_what_is_ambiguous_or_not_rigid_is_refused(name, content, message):
    with pytest.raises(RgbdetError, match=message):
        read_pose(given(name, content))


def test_a_pose_for_each_frame():
    stack = np.array([np.eye(4)] * 10 + [MATRIX])
    np.save("all.npy", stack)
    Path("each").mkdir()
    for number, matrix in enumerate(stack):
        given(f"each/{number}.txt", text(*matrix))
    kitti = given("kitti.txt", text(*stack[:, :3].reshape(-1, 12)))
    for source in (stack, "all.npy", "each", kitti, [np.eye(4)] * 10 + [ROS]):
        assert read_poses(source).matrices == pytest.approx(stack)


def test_a_trajectory_is_interpolated_but_not_extended():
    rows = [[10, 0, 0, 0, 0, 0, 0, 1], [10.4, *SHIFT, *QUATERNION], [20, *SHIFT, *QUATERNION]]
    poses = read_poses(given("tum.txt", text(*rows)))
    pose = poses.of_frame(0, time_in_name("rgb/10.100000.png"))
    assert pose.translation == pytest.approx(np.divide(SHIFT, 4))
    assert pose.rotation == pytest.approx((TURN**0.25).as_matrix())
    assert time_in_name("0010.png") is None
    for time in (9.9, 15, 21):
        with pytest.raises(RgbdetError, match="no pose near"):
            poses.of_frame(0, time)
