"""Registering depth to colour."""

import json

import cv2
import numpy as np
import pytest
from layouts import put

import rgbdet
from rgbdet import Camera, DepthMap, read_depth
from rgbdet.data.dataset import open_dataset
from rgbdet.depth.calibration.cameras import read_rig
from rgbdet.depth.registration import register_depth
from rgbdet.inference.positions import locate
from rgbdet.structures.distortion import Distortion

ROTATION, SHIFT = cv2.Rodrigues(np.array([0.03, -0.02, 0.02]))[0], np.array([0.04, 0.002, 0.003])
TRANSFORM = tuple(np.column_stack([ROTATION, SHIFT]).ravel())
LENS = Distortion("brown_conrady", (-0.2, 0.05, 0.002, -0.001, 0))


def render(camera, rotation=None, shift=(0, 0, 0)):
    """A plate at 0.8 m before a slanted wall. The pose takes this camera's points to the world."""
    ys, xs = np.indices(camera.size).reshape(2, -1)
    rays = np.vstack([camera.rays(xs, ys), np.ones(len(xs))])
    rays = rays if rotation is None else rotation @ rays
    plate = (0.8 - shift[2]) / rays[2]
    x, y, _ = rays * plate + np.array(shift)[:, None]
    normal = np.array([0.2, 0, 1])
    wall = (2 - normal @ shift) / (normal @ rays)
    depth = np.where((abs(x - 0.1) < 0.12) & (abs(y) < 0.1), plate, wall)
    return depth.reshape(camera.size).astype(np.float32)


@pytest.mark.parametrize("lenses", [(None, None), (LENS, None), (LENS, LENS)])
@pytest.mark.parametrize("focal", [200, 300, 700])
def test_against_a_rendering_from_the_colour_camera(lenses, focal):
    source = Camera(190, 190, 158, 121, (240, 320), lenses[0])
    colour = Camera(focal, focal, 121, 88, (180, 240), lenses[1])
    result = register_depth(DepthMap(render(source, ROTATION, SHIFT)), source, colour, TRANSFORM)
    values, truth = result.values, render(result.camera)
    # Nothing lies between the plate and the wall, and no wall shines through the plate.
    assert not ((values > 0.81) & (values < 1.6)).any()
    plate = (truth < 1).astype(np.uint8)
    inner, outer = (f(plate, np.ones((5, 5))) > 0 for f in (cv2.erode, cv2.dilate))
    assert np.abs(values[inner] - 0.8).max() < 0.002
    assert not ((values > 0) & (values < 1))[~outer].any()
    assert np.abs(values - truth)[~outer & result.known].max() < 0.01
    # The only holes are the plate's shadow.
    assert result.known[cv2.dilate(plate, np.ones((9, 31))) == 0].all()
    assert np.argwhere(result.known & (values < 1)).mean(0) == pytest.approx(
        np.argwhere(plate).mean(0), abs=1
    )


COLOUR = {"width": 240, "height": 180, "fx": 300, "fy": 300, "ppx": 121, "ppy": 88}
DEPTH = {"width": 320, "height": 200, "fx": 190, "fy": 190, "ppx": 158, "ppy": 101}
STREAMS = {"color": COLOUR, "depth": DEPTH}
POSE = np.vstack([np.reshape(TRANSFORM, (3, 4)), (0, 0, 0, 1)])
RIGS = {
    "realsense": STREAMS | {"extrinsics": {"rotation": ROTATION.T.ravel(), "translation": SHIFT}},
    "rows": STREAMS | {"depth_to_color": {"rotation": ROTATION, "translation": SHIFT * 1000}},
    "backward": STREAMS | {"color_to_depth": np.linalg.inv(POSE)},
    "from": STREAMS | {"T_color_depth": POSE},
    "opencv": {
        "K_rgb": [[300, 0, 121], [0, 300, 88], [0, 0, 1]],
        "K_depth": [[190, 0, 158], [0, 190, 101], [0, 0, 1]],
        "rgb_width": 240,
        "rgb_height": 180,
        "R": ROTATION,
        "T": SHIFT[:, None],
    },
}


@pytest.mark.parametrize("name", RIGS)
def test_calibrations_of_two_cameras(tmp_path, name):
    camera = put(tmp_path / "set/calib.json", json.dumps(RIGS[name], default=np.ndarray.tolist))
    assert read_rig(camera).depth_to_rgb == pytest.approx(TRANSFORM)
    raw = (1000 * render(Camera(190, 190, 158, 101, (200, 320)), ROTATION, SHIFT)).round()
    file = put(tmp_path / "set/a_depth.png", raw.astype(np.uint16))
    put(tmp_path / "set/a.png", np.zeros((180, 240, 3), np.uint8))
    truth = render(Camera(300, 300, 121, 88, (180, 240)))
    for depth in (
        read_depth(file, camera=camera),
        open_dataset(file.parent).frames[0].load().depth,
    ):
        assert (np.abs(depth.values - truth) < 0.01).mean() > 0.96


@pytest.mark.parametrize("aligned", [True, False])
def test_the_frames_tell_whether_depth_is_registered_already(data, aligned):
    colour = json.loads((data / "camera.json").read_text())
    wide = colour | {"fx": colour["fx"] / 1.4, "fy": colour["fy"] / 1.4}
    before = [frame.load().depth.values for frame in open_dataset(data).frames]
    put(data / "camera.json", {"color": colour, "depth": wide})
    matrix = cv2.getRotationMatrix2D((63.5, 47.5), 0, 1 / 1.4)
    for path in () if aligned else data.glob("depth/*"):
        raw = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        put(path, cv2.warpAffine(raw, matrix, (128, 96), flags=cv2.INTER_NEAREST))
    after = [frame.load().depth.values for frame in open_dataset(data).frames]
    assert np.isclose(after, before, rtol=0 if aligned else 0.05).mean() >= (1 if aligned else 0.9)
    assert rgbdet.check(data)["problems"] == []


def test_ros_keeps_each_camera_in_its_own_file(tmp_path):
    def info(camera):
        k = [camera["fx"], 0, camera["ppx"], 0, camera["fy"], camera["ppy"], 0, 0, 1]
        return f"width: {camera['width']}\nheight: {camera['height']}\nk: {k}\n"

    put(tmp_path / "set/color_camera_info.yaml", info(COLOUR))
    put(tmp_path / "set/depth_camera_info.yaml", info(DEPTH) + "depth_scale: 0.0001")
    pose = f"rotation: {ROTATION.T.ravel().tolist()}\ntranslation: {SHIFT.tolist()}"
    put(tmp_path / "set/depth_to_color.yaml", pose)
    raw = 10000 * render(Camera(190, 190, 158, 101, (200, 320)), ROTATION, SHIFT)
    put(tmp_path / "set/depth/a.png", raw.astype(np.uint16))
    put(tmp_path / "set/images/a.png", np.zeros((180, 240, 3), np.uint8))
    dataset = open_dataset(tmp_path / "set")
    errors = dataset.frames[0].load().depth.values - render(Camera(300, 300, 121, 88, (180, 240)))
    assert (list(dataset.problems), (np.abs(errors) < 0.01).mean() > 0.96) == ([], True)


@pytest.mark.parametrize("name", ["backward", "from"])
def test_a_transform_may_be_an_array(name):
    assert read_rig(RIGS[name]).depth_to_rgb == pytest.approx(TRANSFORM)


def test_a_pose_in_the_world_is_no_transform_between_the_cameras():
    pose = {"rotation": [[1, 0, 0], [0, 0, -1], [0, 1, 0]], "translation": [0, 0, 0.4]}
    assert read_rig(STREAMS | {"extrinsics": pose}).depth_to_rgb is None


def test_oak_follows_its_chain_of_extrinsics():
    def camera(to, rotation, x):
        link = {"toCameraSocket": to, "rotationMatrix": rotation}
        return {
            "width": 1280,
            "height": 800,
            "intrinsicMatrix": [[800, 0, 640], [0, 800, 400], [0, 0, 1]],
            "extrinsics": link | {"translation": {"x": x, "y": 0, "z": 0}},
        }

    cameras = [
        [1, camera(2, np.eye(3), -7.5)],
        [2, camera(0, ROTATION, 3.75)],
        [0, camera(-1, [], 0)],
    ]
    stereo = {"rightCameraSocket": 2, "rectifiedRotationRight": ROTATION}
    dump = {"cameraData": cameras, "stereoRectificationData": stereo}
    assert read_rig(dump).depth == ()
    rig = read_rig(dump | {"depth_align": "rectified_right"})
    assert rig.depth_to_rgb == pytest.approx([1, 0, 0, 0.0375, 0, 1, 0, 0, 0, 0, 1, 0])
    assert (rig.depth_at((720, 1280)).cy, rig.depth_at((400, 640)).fx) == (360, 400)


def test_zed_gives_the_rectified_left_camera_of_each_mode(tmp_path):
    text = "[STEREO]\nBaseline=120\n" + "".join(
        f"[{side}_CAM_{mode}]\nfx={focal}\nfy={focal}\ncx={cx}\ncy={cy}\nk1=0\n"
        for side in ("LEFT", "RIGHT")
        for mode, focal, cx, cy in (("HD", 700, 639.5, 359.5), ("FHD", 1400, 959.5, 539.5))
    )
    file = put(tmp_path / "SN1.conf", text)
    for size, focal in (((720, 1280), 700), ((1080, 1920), 1400)):
        camera = read_depth(np.ones(size), camera=file).camera
        assert (camera.fx, camera.cx) == pytest.approx((focal, size[1] / 2), abs=2)


def test_azure_kinect_in_each_mode():
    def camera(location, parameters, translation):
        model = "CALIBRATION_LensDistortionModelBrownConrady"
        return {
            "Location": f"CALIBRATION_CameraLocation{location}",
            "Intrinsics": {"ModelType": model, "ModelParameters": parameters},
            "Rt": {"Rotation": ROTATION.ravel().tolist(), "Translation": translation},
        }

    lens = [0.06, 0.05, 0.04, 0.03, 0.02, 0.01, 0, 0, 0.002, 0.001]
    cameras = [
        camera("D0", [0.5, 0.5, 0.5, 0.5, *lens], [0, 0, 0]),
        camera("PV0", [0.5, 0.5, 0.48, 0.64, *lens], SHIFT.tolist()),
    ]
    rig = read_rig({"CalibrationInformation": {"Cameras": cameras}})
    colour, depth = rig.rgb_at((720, 1280)).at((720, 1280)), rig.depth_at((288, 320))
    assert (colour.fx, colour.fy, colour.cx, colour.cy) == pytest.approx(
        (614.4, 614.4, 639.5, 359.5)
    )
    assert (depth.fx, depth.cx, depth.cy) == (256, 159.5, 165.5)
    assert depth.distortion.coefficients == (0.06, 0.05, 0.001, 0.002, 0.04, 0.03, 0.02, 0.01)
    assert rig.rgb_at((3072, 4096)).size == (1536, 2048)
    assert rig.depth_to_rgb == pytest.approx(TRANSFORM)


def test_the_shared_layout(shared):
    folder = shared / "layouts/unregistered_wide_depth"
    for frame in open_dataset(folder).frames:
        truth = locate(frame.truth, frame.load().depth, frame.size)
        assert sorted(truth.distances) == pytest.approx([0.8, 1.2])
    (problem,) = rgbdet.check(folder, camera="none")["problems"]
    assert (problem["severity"], "1.6 times wider" in problem["cause"]) == ("error", True)
