"""Stated depth scales, and floats that are no metres."""

import json
import shutil

import numpy as np
import pytest
from layouts import put
from PIL import Image

import rgbdet
from rgbdet import RgbdetError, read_depth
from rgbdet.data.dataset import open_dataset
from rgbdet.depth.units import UnitHints

METRES = np.linspace(0.8, 2, 48).reshape(6, 8).round(2)
CAMERA = {"width": 8, "height": 6, "fx": 9, "fy": 9, "cx": 3.5, "cy": 2.5}


def stored(unit):
    return (METRES / unit).round().astype(np.uint16)


@pytest.mark.parametrize(
    ("statement", "unit"),
    [
        ({"depth_scale": 0.0002500000118743628}, 0.00025),
        ({"depth_scale": 0.1}, 0.0001),
        ({"depth_scale": 1.0}, 0.001),
        ({"depth_scale": 0.01}, 0.01),
        ({"depth_scale": 5000}, 0.0002),
        ({"DepthMapFactor": "5000.0"}, 0.0002),
        ({"depth": {"scale": 0.0001}}, 0.0001),
        ({"depth_units": 0.0001}, 0.0001),
        ({"depth_unit": "cm"}, 0.01),
        ({"scale": 6553.5}, 1 / 6553.5),
    ],
)
def test_a_stated_scale_in_each_meaning(tmp_path, statement, unit):
    camera = put(tmp_path / "set/intrinsics.json", CAMERA | statement)
    put(tmp_path / "set/a.png", np.zeros((6, 8, 3), np.uint8))
    put(tmp_path / "set/a_depth.png", stored(unit))
    for depth in (
        read_depth(stored(unit), camera=camera),
        read_depth(METRES, camera=camera),
        open_dataset(tmp_path / "set").frames[0].load().depth,
    ):
        np.testing.assert_allclose(depth.values, METRES, atol=1e-4)
    np.testing.assert_allclose(read_depth(stored(0.002), 0.002, camera).values, METRES, atol=1e-6)


def test_a_scale_that_is_ambiguous_or_absurd_is_named():
    with pytest.raises(RgbdetError, match=r"depth_scale 0.01 may mean 1e-05 or 0.01"):
        read_depth(stored(0.0002), camera=CAMERA | {"depth_scale": 0.01})
    with pytest.raises(RgbdetError, match=r"depth_scale 0.0001 states.*absurd"):
        read_depth(stored(0.1), camera=CAMERA | {"depth_scale": 0.0001})


def test_predictions_use_the_stated_scale(model, data):
    expected = model.predict(data / "images/0001.jpg")
    depth = read_depth(data / "depth/0001.png")
    raw = (depth.values * 4000).round().astype(np.uint16)
    put(data / "depth/0001.png", raw)
    text = (data / "camera.json").read_text().replace("{", '{"depth_scale": 0.00025,', 1)
    camera = put(data / "camera.json", text)
    for found in (
        model.predict(data / "images/0001.jpg"),
        model.predict(expected.source.image, raw, camera=camera),
    ):
        assert len(found) > 0
        np.testing.assert_allclose(found.positions, expected.positions, atol=1e-3)


@pytest.mark.parametrize(
    ("hints", "values"),
    [
        (UnitHints(of_training_set="tum"), stored(0.0002)),
        (UnitHints(of_training_set="tum"), METRES),
        (UnitHints(of_training_set="sunrgbd"), stored(0.001) << 3),
        (UnitHints(of_training_set="sunrgbd"), stored(0.001)),
        (UnitHints(format="tum", of_training_set=0.0001), stored(0.0002)),
        (UnitHints(format="tum", given_in_training="cm"), stored(0.0002)),
        (UnitHints(format="tum", given_in_training="mm", of_training_set="tum"), stored(0.001)),
        (UnitHints("cm", format="tum", given_in_training="mm"), stored(0.01)),
    ],
)
def test_which_unit_wins(hints, values):
    np.testing.assert_allclose(read_depth(values, hints).values, METRES, atol=1e-6)


SCENE = np.random.default_rng(0).uniform(0.3, 0.9, (40, 50))
HOLES = np.arange(50) > 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ((SCENE - SCENE.min()) / np.ptp(SCENE), "relative"),
        (SCENE / SCENE.max(), "relative"),
        ((SCENE * 255).round() / 255, "relative"),
        ((SCENE * 65535).round() / 65535, "relative"),
        (SCENE * HOLES, "metres"),
        (SCENE.round(3), "metres"),
        ((SCENE * 1.5).round(3).clip(0, 1) * HOLES, "metres"),
        (np.where(SCENE > 0.5, 1, 0.8), "metres"),
    ],
)
def test_floats_up_to_one(values, kind, dtype):
    assert read_depth(values.astype(dtype)).kind == kind
    assert read_depth(values.astype(dtype), "m").kind == "metres"


@pytest.mark.parametrize("layout", ["depth_scale_in_intrinsics", "bop_no_coco", "oak_calib_json"])
def test_shared_layouts(shared, layout):
    depth = rgbdet.check(shared / "layouts" / layout)["depth"]
    assert [depth["near"], depth["far"], depth["with_camera"]] == pytest.approx([0.8, 2, 4])


@pytest.mark.parametrize("fusion", ["add", "none"])
def test_a_run_keeps_the_unit_that_its_data_stated(data, scenes, quick, tmp_path, fusion):
    for path in data.glob("depth/*"):
        put(path, (read_depth(path).values * 5000).round().astype(np.uint16))
    put(data / "rgb.txt", "#")
    put(data / "depth.txt", "#")
    lens = json.loads((data / "camera.json").read_text()) | {"k1": -0.1}
    put(data / "camera.json", lens)
    model = rgbdet.load(rgbdet.train(data, "run", fusion=fusion, **quick).folder)
    (data / "rgb.txt").unlink()
    image, metres = data / "images/0001.jpg", read_depth(scenes / "depth/0001.png").values

    def check(**given):
        found = model.predict(image, threshold=0, **given)
        np.testing.assert_allclose(found.source.depth.values, metres, atol=1e-4)
        return [record["distance_m"] for record in found.to_records()]

    distances = check()
    check(depth=metres)
    check(depth=np.asarray(Image.open(data / "depth/0001.png")))
    assert [r["distance_m"] for r in rgbdet.predict(model, image, threshold=0)] == distances
    assert rgbdet.evaluate(model, data)["box"] == model.metrics["box"]

    shutil.copy(scenes / "depth/0001.png", data / "depth")
    put(data / "camera.json", lens | {"depth_scale": 0.001})
    distances = check()
    assert [r["distance_m"] for r in rgbdet.predict(model, image, threshold=0)] == distances
