"""Calibration files, lens distortion and EXIF orientation."""

import copy
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from layouts import put
from PIL import ExifTags, Image

from rgbdet import Camera, DepthMap, Detections, RgbdetError, read_depth
from rgbdet.data.dataset import open_dataset
from rgbdet.data.frames.images import EXIF_TRANSFORMS
from rgbdet.depth.calibration.cameras import camera_for, read_camera
from rgbdet.inference.positions import locate
from rgbdet.structures import Masks

K = np.array([[410.0, 0, 322], [0, 412, 237], [0, 0, 1]])
P = [380.0, 0, 325, 0, 0, 390, 236, 0, 0, 0, 1, 0]
SIZE = {"width": 640, "height": 480}
PINHOLE = SIZE | {"fx": 410.0, "fy": 412.0, "cx": 322.0, "cy": 237.0}
REALSENSE = SIZE | {"fx": 410.0, "fy": 412.0, "ppx": 322.0, "ppy": 237.0}
BROWN = [-0.28, 0.08, 0.002, -0.003, 0.01]
FULL = [*BROWN, 0.05, 0.01, 0.002, 0.001, -0.002, 0.003, 0.001, 0.01, -0.02]
FISHEYE = [-0.01, 0.04, -0.04, 0.007]
ROS = SIZE | {"k": K.ravel().tolist(), "p": P, "r": np.eye(3).ravel().tolist()}
POINTS = np.random.default_rng(0).uniform((-0.7, -0.5, 1), (0.7, 0.5, 1), (50, 3))
STILL = np.zeros(3)


def brown(coefficients, points=POINTS):
    return cv2.projectPoints(points, STILL, STILL, K, np.array(coefficients, float))[0][:, 0]


def fisheye(coefficients):
    return cv2.fisheye.projectPoints(POINTS[None], STILL, STILL, K, np.array(coefficients))[0][0]


def realsense():
    """Its tangential terms take the radially distorted point, and the ideal radius."""
    k1, k2, p1, p2, k3 = BROWN
    r2 = (POINTS[:, :2] ** 2).sum(1)
    x, y = POINTS[:, :2].T * (1 + k1 * r2 + k2 * r2**2 + k3 * r2**3)
    u = x + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
    v = y + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
    return np.column_stack([410 * u + 322, 412 * v + 237])


def matrix(values):
    return {"rows": 1, "cols": np.size(values), "data": np.ravel(values).tolist()}


OAK = SIZE | {"cameraType": 0, "intrinsicMatrix": K.tolist(), "distortionCoeff": FULL}
KALIBR = {"intrinsics": [410, 412, 322, 237], "resolution": [640, 480], "camera_model": "pinhole"}
FORMATS = {
    "ours.json": (PINHOLE, brown([0] * 5)),
    "named.json": (
        PINHOLE | dict(zip(["k1", "k2", "p1", "p2", "k3"], BROWN, strict=True)),
        brown(BROWN),
    ),
    "bop.json": ({"0": {"cam_K": K.ravel().tolist(), "depth_scale": 1.0}}, brown([0] * 5)),
    "brown.json": (
        REALSENSE | {"model": "distortion.brown_conrady", "coeffs": BROWN},
        brown(BROWN),
    ),
    "inverse.json": (REALSENSE | {"model": "Inverse Brown Conrady", "coeffs": BROWN}, realsense()),
    "numbered.json": (REALSENSE | {"model": 1, "coeffs": BROWN}, realsense()),
    "none.json": (REALSENSE | {"model": "distortion.none", "coeffs": BROWN}, brown([0] * 5)),
    "t265.json": (
        REALSENSE | {"model": "kannala_brandt4", "coeffs": [*FISHEYE, 0]},
        fisheye(FISHEYE),
    ),
    "ros.yaml": (ROS | {"distortion_model": "plumb_bob", "d": BROWN}, brown(BROWN)),
    "rational.yaml": (
        ROS | {"distortion_model": "rational_polynomial", "d": FULL[:8]},
        brown(FULL[:8]),
    ),
    "equidistant.yaml": (
        ROS | {"distortion_model": "equidistant", "d": [0] * 4},
        fisheye([0.0] * 4),
    ),
    "opencv.yaml": (
        {"camera_matrix": matrix(K), "distortion_coefficients": matrix(BROWN)},
        brown(BROWN),
    ),
    "kalibr.yaml": (
        {"cam0": KALIBR | {"distortion_model": "equidistant", "distortion_coeffs": FISHEYE}},
        fisheye(FISHEYE),
    ),
    "oak.json": ({"cameraData": [[0, OAK]]}, brown(FULL)),
}


def save(path, document):
    return put(path, (json.dumps if path.suffix == ".json" else yaml.safe_dump)(document))


@pytest.mark.parametrize("name", FORMATS)
def test_pixels_give_back_the_rays_that_were_projected(tmp_path, name):
    document, pixels = FORMATS[name]
    camera = camera_for(read_camera(save(tmp_path / name, document)), (480, 640), name)
    np.testing.assert_allclose(camera.rays(*pixels.T).T, POINTS[:, :2], atol=1e-6)


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from leaves(value[key], (*path, key))


DAMAGE = [None, "", "abc", "nan", "-inf", "1,5", True, [], {}, [[1]], -1, 0, 1e30, 10**400, "gone"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_field_is_refused_or_harmless(tmp_path, name):
    document, pixels = FORMATS[name]
    random = np.random.default_rng(0)
    for *path, last in leaves(document):
        for index in random.choice(len(DAMAGE), 4, replace=False):
            damaged = parent = copy.deepcopy(document)
            for key in path:
                parent = parent[key]
            parent[last] = DAMAGE[index]
            if DAMAGE[index] == "gone":
                del parent[last]
            file = save(tmp_path / name, damaged)
            try:
                depth = read_depth(np.full((480, 640), 1000, np.uint16), camera=file)
            except RgbdetError as error:
                depth = str(error)
            if isinstance(depth, str):
                assert name in depth or "depth_scale" in depth
                continue
            # A lost or zeroed coefficient leaves a valid lens, but never another focal length.
            pinhole = replace(depth.camera, distortion=None)
            assert pinhole == Camera(410.0, 412.0, 322.0, 237.0, (480, 640)), damaged
            assert depth.values[0, 0] == 1
            near = np.hypot(*POINTS[:, :2].T) < 0.35
            assert np.abs(depth.camera.rays(*pixels[near].T).T - POINTS[near, :2]).max() < 0.07, (
                damaged
            )


@pytest.mark.parametrize(
    ("centre", "size", "sound"),
    [
        ((424, 240), (480, 640), False),
        ((320, 240), (480, 848), False),
        ((320, 180), (480, 640), False),
        ((320, 200), (480, 640), False),
        ((640, 400), (720, 1280), False),
        ((318.6, 255.3), (480, 640), True),
        ((609.6, 172.9), (375, 1242), True),
        ((816.3, 491.5), (900, 1600), True),
    ],
)
def test_intrinsics_without_a_size(centre, size, sound):
    camera = Camera(600, 600, *centre)
    if sound:
        assert camera_for(camera, size, "k.txt").size == size
    else:
        with pytest.raises(RgbdetError, match="another size"):
            camera_for(camera, size, "k.txt")


@pytest.mark.parametrize("masked", [True, False])
def test_position_and_size_through_a_distorting_lens(masked):
    side = np.linspace(0, 1, 400)
    xs, ys = np.meshgrid(0.9 + 0.3 * side, -0.1 + 0.2 * side)
    pixels = brown(BROWN, np.column_stack([xs.ravel(), ys.ravel(), np.full(xs.size, 1.5)]))
    mask = np.zeros((480, 640), bool)
    mask[tuple(pixels.round().astype(int).T[::-1])] = True
    box = np.concatenate([pixels.min(0), pixels.max(0)]) + 0.5
    masks = Masks.from_pixels([mask], mask.shape) if masked else None
    found = Detections(box[None], np.zeros(1, int), np.ones(1), masks=masks)
    camera = read_camera(FORMATS["ros.yaml"][0])
    found = locate(
        found, DepthMap(np.where(mask, 1.5, 3).astype(np.float32), camera=camera), mask.shape
    )
    assert found.positions[0] == pytest.approx([1.05, 0, 1.5], abs=0.005)
    assert found.sizes[0, :2] == pytest.approx([0.3, 0.2], abs=0.01)


@pytest.mark.parametrize(("folder", "fx"), [("image_raw", 410), ("image_rect_color", 380)])
def test_ros_uses_p_for_rectified_images(tmp_path, folder, fx):
    put(tmp_path / f"set/{folder}/1.png", np.zeros((480, 640, 3), np.uint8))
    put(tmp_path / "set/depth/1.png", np.full((480, 640), 900, np.uint16))
    save(tmp_path / "set/camera_info.yaml", FORMATS["ros.yaml"][0])
    camera = open_dataset(tmp_path / "set").frames[0].load().camera
    assert (camera.fx, camera.distortion is None) == (fx, fx == 380)
    assert read_camera(FORMATS["ros.yaml"][0] | {"rectified": True}).fx == 380


@pytest.mark.parametrize("depth_upright", [False, True])
@pytest.mark.parametrize("code", EXIF_TRANSFORMS)
def test_exif_orientation_turns_depth_and_camera(scenes, tmp_path, code, depth_upright):
    turn, exif = EXIF_TRANSFORMS[code], Image.Exif()
    exif[ExifTags.Base.Orientation] = code
    raw = np.asarray(Image.open(scenes / "depth/0003.png"))
    put(tmp_path / "set/a_depth.png", turn.pixels(raw) if depth_upright else raw)
    Image.open(scenes / "images/0003.jpg").save(tmp_path / "set/a.jpg", exif=exif)
    fields = {"width": 128, "height": 96, "fx": 110, "fy": 112, "cx": 60, "cy": 50, "d": FULL}
    put(tmp_path / "set/camera.json", fields)
    depth = open_dataset(tmp_path / "set").frames[0].load().depth
    np.testing.assert_allclose(depth.values, turn.pixels(raw) / 1000, atol=1e-6)
    if not depth_upright:

        def off_axis(camera):
            ys, xs = np.indices(camera.size).reshape(2, -1)
            return np.hypot(*camera.rays(xs, ys)).reshape(camera.size)

        np.testing.assert_allclose(
            off_axis(depth.camera), turn.pixels(off_axis(read_camera(fields))), atol=1e-6
        )


def test_a_matrix_that_a_spreadsheet_quoted(tmp_path):
    (path := tmp_path / "k.csv").write_text('"410","0","322"\n"0","412","237"\n"0","0","1"\n')
    assert read_camera(path) == Camera(410, 412, 322, 237)
