"""Depth files, units, holes and intrinsics."""

import json
import pickle

import cv2
import numpy as np
import OpenEXR
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import put

from rgbdet import Camera, RgbdetError, read_depth
from rgbdet.depth.calibration.cameras import read_camera

MILLIMETRES = (900 + 37 * np.arange(48)).reshape(6, 8).astype(np.uint16)
MILLIMETRES[0, :2] = 0
METRES = (MILLIMETRES / 1000).astype(np.float32)


def with_holes(array, value):
    return np.where(MILLIMETRES == 0, array.dtype.type(value), array)


def exr(path, channels):
    OpenEXR.File({}, channels).write(str(path))


WRITERS = {
    "mm.png": lambda path: cv2.imwrite(str(path), MILLIMETRES),
    "three.png": lambda path: cv2.imwrite(str(path), np.dstack([MILLIMETRES] * 3)),
    "saturated.PNG": lambda path: cv2.imwrite(str(path), with_holes(MILLIMETRES, 65535)),
    "low-maximum.pgm": lambda path: path.write_bytes(
        b"P5 # note\n8 6 9000\n" + MILLIMETRES.astype(">u2").tobytes()
    ),
    "nan.tiff": lambda path: cv2.imwrite(str(path), with_holes(METRES, np.nan)),
    "m.pfm": lambda path: cv2.imwrite(str(path), METRES),
    "inf.npy": lambda path: np.save(path, with_holes(METRES.astype(float), np.inf)[None]),
    "big-endian.npy": lambda path: np.save(path, MILLIMETRES.astype(">u2")),
    "negative.npy": lambda path: np.save(path, with_holes(MILLIMETRES.astype(np.int32), -1)),
    "named.npz": lambda path: np.savez(path, depth=METRES, pose=np.eye(4)),
    "z.exr": lambda path: exr(path, {"Z": with_holes(METRES, 1e10), "R": METRES * 0}),
    "rgb.exr": lambda path: exr(path, {"RGB": np.dstack([METRES] * 3)}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_way_to_save_depth_gives_the_same_metres(tmp_path, name):
    WRITERS[name](tmp_path / name)
    depth = read_depth(tmp_path / name)
    assert (depth.kind, depth.values.dtype) == ("metres", np.float32)
    np.testing.assert_allclose(depth.values, METRES, atol=1e-6)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_cut_short_is_refused_by_name(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(RgbdetError, match=name):
        read_depth(path)


def test_the_shared_cases(shared):
    folder = shared / "depth-files"
    truth = np.load(folder / "metres.npy")
    for name, case in json.loads((folder / "expected.json").read_text()).items():
        if "refused" in case:
            with pytest.raises(RgbdetError, match=name):
                read_depth(folder / name)
        if unit := case.get("unit_that_reads_it"):
            np.testing.assert_allclose(read_depth(folder / name, unit).values, truth, atol=6e-4)
        if "tolerance_m" in case:
            values = read_depth(folder / name, case.get("unit")).values
            np.testing.assert_allclose(values, truth, atol=case["tolerance_m"], err_msg=name)
        if "kind" in case:
            assert read_depth(folder / name).kind == case["kind"]


@pytest.mark.parametrize(
    ("unit", "scale"), [("cm", 10), ("tum", 0.2), ("1/5000", 0.2), ("0.0001", 0.1)]
)
def test_units(unit, scale):
    np.testing.assert_allclose(read_depth(MILLIMETRES, unit).values, METRES * scale, rtol=1e-6)


def test_eight_bits_are_relative_until_a_unit_is_named():
    stored = (MILLIMETRES // 20).astype(np.uint8)
    assert (read_depth(stored).kind, read_depth(stored, 0.02).kind) == ("relative", "metres")


@pytest.mark.parametrize(
    ("stored", "unit", "message"),
    [
        (MILLIMETRES.astype(np.float32), None, "absurd.*--depth-unit"),
        (METRES.astype(np.uint16), None, "absurd"),
        (MILLIMETRES, "m", "absurd"),
        (MILLIMETRES, "inches", "unknown value"),
        (MILLIMETRES, -1, "unknown value"),
        (np.dstack([MILLIMETRES, MILLIMETRES // 2, MILLIMETRES]), None, "colour picture"),
        (np.zeros(5), None, "no depth map"),
    ],
)
def test_refusals(stored, unit, message):
    with pytest.raises(RgbdetError, match=message):
        read_depth(stored, unit)


def test_nothing_is_unpickled_and_no_header_is_believed(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(METRES))
    with (tmp_path / "huge.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with (tmp_path / "long.png").open("wb") as file:
        file.truncate(2 << 30)
    for name, cause in {
        "objects.npy": "not numbers",
        "pickle.npy": "magic",
        "huge.npy": "limit",
        "long.png": "limit",
    }.items():
        with pytest.raises(RgbdetError, match=cause):
            read_depth(tmp_path / name)


MATRIX = [610.5, 0, 321.25, 0, 611.5, 238.75, 0, 0, 1]
FIELDS = {"width": 640, "height": 480, "fx": 610.5, "fy": 611.5}
CAMERAS = {
    "ours.json": FIELDS | {"cx": 321.25, "cy": 238.75},
    "realsense.json": FIELDS | {"ppx": 321.25, "ppy": 238.75, "coeffs": [0] * 5},
    "streams.json": {
        "depth": FIELDS | {"ppx": 1, "ppy": 1},
        "color": FIELDS | {"ppx": 321.25, "ppy": 238.75},
    },
    "open3d.json": {
        "width": 640,
        "height": 480,
        "intrinsic_matrix": np.reshape(MATRIX, (3, 3)).T.ravel().tolist(),
    },
    "matrix.txt": "# K\n610.5 0 321.25\n0 611.5 238.75\n0 0 1\n",
    "printed.txt": str(np.reshape(MATRIX, (3, 3))),
    "kitti.txt": "P0: 1 0 1 0 0 1 1 0 0 0 1 0\n"
    "P2: 610.5 0 321.25 44 0 611.5 238.75 0.2 0 0 1 0.003",
    "ros.yaml": "image_width: 640\nimage_height: 480\n"
    f"camera_matrix:\n  rows: 3\n  cols: 3\n  data: {MATRIX}",
    "topic.yaml": f"height: 480\nwidth: 640\nK: {MATRIX}\n---\n",
}


@pytest.mark.parametrize("name", [*CAMERAS, "opencv.yml", "opencv.xml"])
def test_intrinsics(tmp_path, name):
    if name in CAMERAS:
        put(tmp_path / name, CAMERAS[name])
    else:
        storage = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
        storage.write("camera_matrix", np.reshape(MATRIX, (3, 3)))
        storage.release()
    assert read_camera(tmp_path / name).at((480, 640)) == Camera(
        610.5, 611.5, 321.25, 238.75, (480, 640)
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.json", {"fx": 500}, "no focal length"),
        ("c.json", CAMERAS["ours.json"] | {"fx": 0}, "positive"),
        ("c.json", CAMERAS["ours.json"] | {"height": 360}, "another shape"),
        ("c.txt", "0.9 0.1 0 -0.1 0.9 0 0 0 1", "camera matrix"),
        ("c.txt", CAMERAS["matrix.txt"], "another size"),
    ],
)
def test_bad_intrinsics(tmp_path, name, content, message):
    with pytest.raises(RgbdetError, match=f"{name}.*{message}"):
        read_depth(MILLIMETRES, camera=put(tmp_path / name, content))


@settings(derandomize=True, max_examples=30, database=None)
@given(st.integers(1, 8), st.floats(0, 79), st.floats(30, 900))
def test_a_scaled_camera_sees_the_same_rays(factor, x, focal):
    small = Camera(focal, focal, 41.3, 28.2, (60, 80))
    large = small.at((60 * factor, 80 * factor))
    same_place = (x + 0.5) * factor - 0.5
    assert (same_place - large.cx) / large.fx == pytest.approx((x - small.cx) / small.fx, abs=1e-9)
