"""One ONNX file that predicts what its run does."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

import rgbdet
from rgbdet import RgbdetError
from rgbdet.data.loading import resizing
from rgbdet.data.synthetic import render
from rgbdet.exporting import operators, quantising
from rgbdet.exporting.depth_unit import units_per_metre
from rgbdet.inference.exported import inputs_for
from rgbdet.structures.resampling import resize_nearest

SMALL = {"backbone": "test_resnet", "pretrained": False, "heads": "light", "size": 96}
SMALL |= {"batch_size": 1, "steps": 1, "learning_rate": 1e-9, "subset": 4, "score_subset": 1}


@pytest.fixture(scope="module")
def exported(model, tmp_path_factory):
    return Path(rgbdet.export(model, tmp_path_factory.mktemp("export"))["file"])


@pytest.fixture
def graph(exported, monkeypatch):
    """The next export of `model` takes this graph, and does not spend time on building it."""
    graph = onnx.load(exported)
    monkeypatch.setattr("rgbdet.exporting.export.build_graph", lambda *_: graph)
    return graph


def test_the_file_is_valid_onnx_with_the_documented_signature(exported):
    onnx.checker.check_model(exported)
    session = onnxruntime.InferenceSession(exported)
    assert {one.name: one.shape for one in session.get_inputs() + session.get_outputs()} == {
        "image": ["height", "width", 3],
        "depth": ["depth_height", "depth_width"],
        "intrinsics": [3, 3],
        "boxes": ["objects", 4],
        "scores": ["objects"],
        "labels": ["objects"],
        "masks": ["full_masks", "height", "width"],
        "distances": ["objects"],
        "positions": ["objects", 3],
        "roi_masks": ["objects", "roi_height", "roi_width"],
        "roi_windows": ["objects", 4],
    }
    assert str(Path(rgbdet.__file__).parent).encode() not in exported.read_bytes()


def test_an_export_scores_as_its_run(model, exported, scenes):
    scores = rgbdet.evaluate(exported, scenes)
    for shape in ("box", "mask"):
        assert scores[shape]["AP"] == pytest.approx(model.metrics[shape]["AP"], abs=0.2)


def test_it_predicts_positions_without_pytorch(model, exported, scenes):
    image = scenes / "images/0020.jpg"
    code = "import rgbdet, sys, json; found = rgbdet.predict(*sys.argv[1:]); "
    code += "print(json.dumps(['torch' in sys.modules, found]))"
    imported, found = json.loads(
        subprocess.check_output([sys.executable, "-c", code, exported, image])
    )
    own = model.predict(image)
    assert not imported
    assert [record["label"] for record in found] == own.names != []
    assert np.array([r["position_m"] for r in found]) == pytest.approx(own.positions, abs=0.01)


@pytest.mark.parametrize("size", [(96, 128), (480, 270), (50, 333), (540, 610)])
@pytest.mark.parametrize("camera", [True, False])
def test_onnx_runtime_alone_gives_final_detections_at_any_size(model, exported, size, camera):
    session = onnxruntime.InferenceSession(exported)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == ["ball", "cube", "can"]
    assert float(metadata["threshold"]) == model.threshold
    image, depth, _ = render(np.random.default_rng(5), size)
    depth = depth.astype(np.float32)
    matrix = np.float32([[300, 0, size[1] / 2], [0, 310, size[0] / 2], [0, 0, 1]])
    depth[:9, :9] = np.nan
    feed = {"image": image, "depth": depth, "intrinsics": matrix * camera}
    assert (session.run(None, feed)[1] >= model.threshold).all()
    outputs = session.run(None, feed | {"threshold": np.array(0, np.float32)})
    boxes, scores, labels, masks, _, positions, *_ = outputs
    assert camera or np.isnan(positions).all()
    own = model.predict(image, depth, camera=matrix if camera else None, threshold=0)[:2]
    assert scores[:2] == pytest.approx(own.scores, abs=0.02)
    for box, score, label, mask in zip(own.boxes, own.scores, own.labels, own.masks, strict=True):
        # Matched by place, since near ties come in another order on another CPU.
        row = (np.abs(boxes - box).max(1) + 1000 * (labels != label)).argmin()
        assert boxes[row] == pytest.approx(box, abs=1)
        assert (labels[row], scores[row]) == (label, pytest.approx(score, abs=0.02))
        assert (masks[row] != mask).mean() < 0.004


@pytest.mark.parametrize("per_metre", [1, 1000])
def test_the_files_positions_are_those_of_predict(model, exported, scenes, per_metre):
    own = rgbdet.load(exported).predict(scenes / "images/0020.jpg")
    feed = inputs_for(model, own.source)
    feed["depth"] = feed["depth"] * per_metre
    session = onnxruntime.InferenceSession(exported)
    distances, positions = session.run(["distances", "positions"], feed)
    assert len(own) > 0
    assert distances == pytest.approx(own.distances, abs=0.03)
    assert positions == pytest.approx(own.positions, abs=0.03)


def test_a_threshold_saves_work_and_changes_no_detection(model, exported, scenes):
    image = scenes / "images/0020.jpg"
    for one in (model, rgbdet.load(exported)):
        everything = one.predict(image, threshold=0)
        for threshold in (everything.scores[2] - 1e-3, 1):
            assert one.predict(image, threshold=threshold).boxes == pytest.approx(
                everything[everything.scores >= threshold].boxes, abs=0.01
            )


def test_the_file_takes_millimetres_and_refuses_other_units(exported, scenes):
    session = onnxruntime.InferenceSession(exported)
    image = np.asarray(Image.open(scenes / "images/0020.jpg"))
    metres = rgbdet.read_depth(scenes / "depth/0020.png").values
    feed = {"image": image, "intrinsics": np.zeros((3, 3), np.float32)}
    right, millimetres, withheld = (
        session.run(["scores"], feed | {"depth": metres * n})[0] for n in (1, 1000, 0)
    )
    assert len(right) > 0
    assert millimetres == pytest.approx(right, abs=1e-3)
    assert withheld != pytest.approx(right, abs=1e-3)
    for per_metre in (100, 10_000, 0.001):
        with pytest.raises(Exception, match="the unit of `depth` is wrong or unclear"):
            session.run(None, feed | {"depth": metres * per_metre})


def test_depth_that_fits_both_units_is_refused():
    for value, metres, clear in ((30.0, 30, True), (3000.0, 3, True), (150.0, 150, False)):
        per_metre, unit_is_clear = units_per_metre(torch.full((2, 2), value), (0.1, 80))
        assert (value / float(per_metre), unit_is_clear) == (metres, clear)


@pytest.mark.parametrize("size", [(48, 64), (97, 131), (20, 31), (240, 33)])
def test_the_graphs_resizing_is_opencvs(size, monkeypatch):
    # In an export, sizes become tensors.
    monkeypatch.setattr(operators, "real", lambda size: torch.tensor(size).double())
    image = np.random.default_rng(0).integers(0, 256, (97, 131, 3), np.uint8)
    images = torch.from_numpy(image).permute(2, 0, 1)[None]
    nearest = operators.resize_nearest(images, size)[0].permute(1, 2, 0)
    assert np.array_equal(nearest, resize_nearest(image, size))
    smooth = operators.resize_images(images, size) - resizing.resize_images(images, size)
    assert smooth.abs().max() <= 1


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(21, 28), (48, 30)])
def test_the_graphs_antialiasing_is_pytorchs(mode, size):
    maps = torch.rand(1, 2, 37, 37, generator=torch.Generator().manual_seed(0))
    ours, theirs = (
        resize(maps, size, mode=mode, antialias=True)
        for resize in (operators.interpolate, torch.nn.functional.interpolate)
    )
    assert torch.allclose(ours, theirs, atol=1e-5)


def test_the_graphs_unfold_is_pytorchs():
    maps = torch.arange(120).reshape(2, 12, 5)
    assert torch.equal(operators.unfold(maps, 1, 5, 3), maps.unfold(1, 5, 3))


@pytest.mark.usefixtures("traced_export")
def test_train_predict_and_export_at_both_precisions(precision, scenes, quick, monkeypatch):
    model = rgbdet.train(scenes, **quick | {"subset": 4, "score_subset": 2})
    assert rgbdet.evaluate(model.folder, scenes, score_subset=2) == model.metrics
    # Tighter than bfloat16 could meet, so the check must compute in float32 as the file does.
    monkeypatch.setattr("rgbdet.exporting.export.SCORE_TOLERANCE", 2e-4)
    exported, image = rgbdet.load(rgbdet.export(model)["file"]), scenes / "images/0020.jpg"
    own, theirs = (m.predict(image, threshold=0).scores[:3] for m in (model, exported))
    assert theirs == pytest.approx(own, abs=0.03)


@pytest.mark.parametrize(
    ("detector", "fusion", "encoding"),
    [
        ("faster-rcnn", "stack", "jet"),
        pytest.param("mask-rcnn", "mix", "gray", marks=pytest.mark.slow),
        pytest.param("solov2", "add", "surface", marks=pytest.mark.slow),
        pytest.param("faster-rcnn-c4", "late", "hha", marks=pytest.mark.slow),
        pytest.param("faster-rcnn-c4", "middle-raw", "gray", marks=pytest.mark.slow),
        *(
            pytest.param("faster-rcnn-c4", fusion, "hha", marks=pytest.mark.slow)
            for fusion in [
                "none",
                "early",
                "middle",
                "early-raw",
                "late-raw",
                "split-hha",
                "gate",
                "product",
                "auxiliary",
                "depth-only",
            ]
        ),
    ],
)
def test_the_studies_detectors_export(scenes, monkeypatch, detector, fusion, encoding):
    for name in ("LEAST_SCORE", "KEPT_SCORE"):  # So that an untrained model finds something.
        monkeypatch.setattr(f"rgbdet.models.solo.detector.{name}", 0.001)
    model = rgbdet.train(scenes, detector=detector, fusion=fusion, encoding=encoding, **SMALL)
    image = scenes / "images/0020.jpg"
    own, theirs = (
        m.predict(image, threshold=0) for m in (model, rgbdet.load(rgbdet.export(model)["file"]))
    )
    assert len(own) > 0
    assert theirs.scores[:3] == pytest.approx(own.scores[:3], abs=0.01)


def test_a_wrong_export_is_never_written(model, graph, shell):
    for weight in graph.graph.initializer:
        if len(weight.dims) == 4:
            weight.raw_data = bytes(len(weight.raw_data))
    code, _, error = shell("export", model.folder, out="wrong.onnx")
    assert code == 1
    assert "No file was written" in error
    assert not list(Path().iterdir())


def test_another_file_is_never_replaced(model):
    Path("mine.onnx").write_text("mine")
    with pytest.raises(RgbdetError, match="holds another model"):
        rgbdet.export(model, "mine.onnx")
    assert Path("mine.onnx").read_text() == "mine"


def test_int8_prints_its_speed_and_cost(model, scenes, exported, graph, shell):
    code, result, _ = shell("export", shutil.copytree(model.folder, "run"), "--json", int8=scenes)
    assert (code, result["file"]) == (0, "run/model-int8.onnx")
    assert result["bytes"] < 0.7 * exported.stat().st_size
    assert result["int8"]["int8"]["AP"] == pytest.approx(result["int8"]["float32"]["AP"], abs=8)
    assert result["int8"]["int8"]["milliseconds"] > 0


def test_a_model_without_wide_layers_keeps_32_bits(model, scenes, exported, graph, monkeypatch):
    monkeypatch.setattr(quantising, "MIN_WEIGHTS", 10**9)
    assert not quantising.quantise_dynamic(exported, Path("small.onnx"))
    with pytest.raises(RgbdetError, match="--int8: the model has no layer wide enough"):
        rgbdet.export(model, "small.onnx", int8=scenes)
    assert not list(Path().iterdir())


def test_a_missing_extra_is_named(model, monkeypatch, shell):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert 'pip install "rgbdet[onnx]"' in shell("export", model.folder)[2]


@pytest.mark.slow
def test_the_fast_preset_is_exported_in_8_bits(scenes):
    small = {"size": 96, "steps": 30, "batch_size": 4, "score_subset": 1, "views": 0}
    model = rgbdet.train(scenes, preset="fast", pretrained=False, **small)
    result, image = rgbdet.export(model), scenes / "images/0020.jpg"
    assert result["bytes"] < 40e6
    own, theirs = (m.predict(image, threshold=0) for m in (model, rgbdet.load(result["file"])))
    assert theirs.scores[:3] == pytest.approx(own.scores[:3], abs=0.1)
