"""Estimators of every kind, their files and scores, and detectors that are fed by them."""

import json
import pickle
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import transformers
from conftest import with_code
from PIL import Image
from torchvision.models import resnet18

import rgbdet
from rgbdet import RgbdetError
from rgbdet.config.options import DepthScoreOptions, EstimatorOptions
from rgbdet.data.synthetic import render
from rgbdet.estimation.estimator import Estimator
from rgbdet.estimation.opening import open_estimator
from rgbdet.evaluation.depth import score_frame

IMAGE = "images/0020.jpg"


def opened(name, **options):
    return open_estimator(EstimatorOptions(str(name), **options), torch.device("cpu"))


def oracle(scenes, transform):
    """A function that knows each image's true depth."""
    truth = {
        np.asarray(Image.open(path)).tobytes(): rgbdet.read_depth(scenes / f"depth/{path.stem}.png")
        for path in scenes.glob("images/*")
    }

    def estimate(image):
        depth = truth[image.tobytes()]
        return transform(np.where(depth.known, depth.values, depth.median))

    return estimate


@pytest.fixture
def brightness(tmp_path):
    """An ONNX model whose depth is one more than the mean of the colours."""
    helper, kind = onnx.helper, onnx.TensorProto.FLOAT
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["mean"], axes=[1]),
        helper.make_node("Add", ["mean", "one"], ["y"]),
    ]
    ends = [helper.make_tensor_value_info(n, kind, [1, c, 48, 64]) for n, c in (("x", 3), ("y", 1))]
    graph = helper.make_graph(
        nodes, "g", ends[:1], ends[1:], [helper.make_tensor("one", kind, [], [1])]
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8),
        path := tmp_path / "m.onnx",
    )
    return path


def test_a_hub_model_equals_the_pipeline_with_near_and_far_in_order(tiny_estimator, scenes, shell):
    code, result, _ = shell(
        "depth",
        "estimate",
        scenes / IMAGE,
        "--json",
        "--previews",
        estimator=tiny_estimator,
        out="out",
    )
    depth = rgbdet.read_depth("out/0020.png")
    peer = transformers.pipeline("depth-estimation", str(tiny_estimator), device="cpu")
    inverse = peer(str(scenes / IMAGE))["predicted_depth"].numpy()
    assert (code, result["kind"], depth.kind) == (0, "relative", "relative")
    assert np.corrcoef(inverse.ravel(), 1 / depth.values.ravel())[0, 1] > 0.97
    assert Image.open("out/previews/0020.jpg").size == (128, 96)
    assert rgbdet.encode(depth, "hha").std() > 0


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")
@pytest.mark.parametrize("family", ["depth-anything", "dpt", "zoedepth"])
def test_onednn_gives_pytorchs_depth(family, tiny_estimator, tmp_path, monkeypatch):
    name = tiny_estimator if family == "depth-anything" else saved_family(family, tmp_path / "m")
    images = [render(np.random.default_rng(seed), (96, 128))[0] for seed in (1, 2)]
    estimator, maps = opened(name), []
    for is_amd in (False, True):
        monkeypatch.setattr("rgbdet.estimation.onednn._is_amd_with_avx512", partial(bool, is_amd))
        maps.append(estimator.estimate(images))
    np.testing.assert_allclose(*maps, rtol=2e-3)


def saved_family(family, folder):
    """A small DPT or ZoeDepth whose depth follows its input, as a trained one's does."""
    layers = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
    layers |= {"intermediate_size": 16, "image_size": 64, "patch_size": 16}
    neck = {"neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8, "initializer_range": 0.2}
    if family == "dpt":
        config = transformers.DPTConfig(**layers, **neck, backbone_out_indices=[0, 1, 2, 3])
        processor = transformers.DPTImageProcessor(size={"height": 64, "width": 64})
    else:
        backbone = transformers.BeitConfig(
            **layers, out_indices=[1, 2, 3, 4], reshape_hidden_states=False
        )
        config = transformers.ZoeDepthConfig(
            backbone_config=backbone, **neck, bottleneck_features=8, num_relative_features=8
        )
        processor = transformers.ZoeDepthImageProcessor(
            size={"height": 64, "width": 96}, ensure_multiple_of=32
        )
    torch.manual_seed(0)
    model = transformers.AutoModelForDepthEstimation.from_config(config)
    for weight in model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("family", ["dpt", "zoedepth"])
def test_other_hub_families(family, precision, scenes, tmp_path):
    rgbdet.estimate_depth(scenes / IMAGE, "out", estimator=saved_family(family, tmp_path / "m"))
    depth = rgbdet.read_depth("out/0020.png")
    assert (depth.kind, depth.size) == ("relative" if family == "dpt" else "metres", (96, 128))


def test_an_exported_zoedepth_gives_the_runs_depth(scenes, quick, tmp_path, monkeypatch):
    options = quick | {"subset": 4, "score_subset": 1, "encoding": "gray"}
    model = rgbdet.train(scenes, estimator=saved_family("zoedepth", tmp_path / "m"), **options)
    session = rgbdet.load(rgbdet.export(model)["file"]).session
    image = render(np.random.default_rng(1), (180, 320))[0]
    feed = {"image": image, "intrinsics": np.zeros((3, 3), np.float32)}
    (theirs,), (own,) = session.run(["estimated_depth"], feed), model.estimator.estimate([image])
    assert np.corrcoef(own.ravel(), theirs.ravel())[0, 1] > 0.99

    monkeypatch.setattr("rgbdet.estimation.hub.postprocess", lambda _, depth, size: depth)
    with pytest.raises(RgbdetError, match="its exported estimator errs by"):
        rgbdet.export(model, "uncropped.onnx")


def test_no_code_comes_from_an_estimators_config(tiny_estimator, no_kernels):
    path = Path(shutil.copytree(tiny_estimator, "copy"), "config.json")
    path.write_text(json.dumps(with_code(json.loads(path.read_text()))))
    image = [render(np.random.default_rng(1), (96, 128))[0]]
    assert np.array_equal(opened("copy").estimate(image), opened(tiny_estimator).estimate(image))


def test_a_default_that_cannot_be_fetched_names_the_ways_out(scenes, quick, monkeypatch):
    def refused(name, **_):
        raise OSError("no connection")

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", refused)
    with pytest.raises(RgbdetError, match=r"Depth-Anything-V2-Small.*no connection.*depth train"):
        rgbdet.compare(scenes, depth="none", **quick)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("kind", "transform"),
    [
        ("metres", lambda z: z),
        ("relative", lambda z: 40 * z),
        ("inverse", lambda z: 7 / z + 3),
        ("log", np.log),
    ],
)
@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_each_kind_is_scored_and_stored_as_what_it_is(scenes, kind, transform, suffix):
    options = {"estimator": oracle(scenes, transform), "estimator_kind": kind}
    scores = rgbdet.evaluate_depth(scenes, **options)
    assert (scores["aligned"], scores["delta1"], scores["images"]) == (kind != "metres", 1, 10)
    assert scores["abs_rel"] < 1e-3
    rgbdet.estimate_depth(scenes / IMAGE, "out", depth_format=suffix, **options)
    depth = rgbdet.read_depth(f"out/0020.{suffix}")
    truth = rgbdet.read_depth(scenes / "depth/0020.png")
    assert depth.kind == ("metres" if kind == "metres" else "relative")
    assert np.corrcoef(depth.values[truth.known], truth.values[truth.known])[0, 1] > 0.9
    assert kind != "metres" or np.allclose(
        depth.values[truth.known], truth.values[truth.known], atol=1e-3
    )


def test_an_unstated_or_swapped_kind_is_refused(scenes):
    with pytest.raises(RgbdetError, match="--estimator-kind"):
        rgbdet.evaluate_depth(scenes, estimator=oracle(scenes, np.log))
    with pytest.raises(RgbdetError, match="its near is the sensor's far"):
        rgbdet.evaluate_depth(
            scenes, estimator=oracle(scenes, np.reciprocal), estimator_kind="relative"
        )


def test_metrics_crops_and_caps():
    truth = np.full((480, 640), 2, np.float32)
    values = truth * 1.3
    truth[:45], truth[100:200], values[:45] = 1, 0, 50
    truth[300:], values[300:] = 20, 1
    scores = score_frame(values, truth, "metres", DepthScoreOptions("nyu", max_depth=10))
    assert [
        scores[key] for key in ("abs_rel", "rmse", "silog", "delta1", "delta2")
    ] == pytest.approx([0.3, 0.6, 0, 0, 1], abs=1e-4)


def test_each_image_is_estimated_once(tiny_estimator, data, monkeypatch, tmp_path):
    monkeypatch.setenv("RGBDET_CACHE", str(tmp_path / "cache"))
    estimate, calls = Estimator.estimate, []
    monkeypatch.setattr(
        Estimator, "estimate", lambda self, images: calls.extend(images) or estimate(self, images)
    )
    rgbdet.estimate_depth(data, estimator=tiny_estimator)
    Image.open(data / IMAGE).rotate(180).save(data / IMAGE)
    rgbdet.estimate_depth(shutil.move(data, tmp_path / "moved"), estimator=tiny_estimator)
    assert len(calls) == 27
    rgbdet.estimate_depth(tmp_path / "moved" / IMAGE, estimator=tiny_estimator, boost=True)
    assert len(calls) == 28


def test_boosting_takes_layout_from_one_pass_and_edges_from_the_other():
    from rgbdet.estimation.boosting import merge_passes

    across = torch.arange(128.0).expand(1, 64, 128)
    blurred, sharp = ((across - 63.5) / 4).sigmoid(), (across > 63).float() + across / 400
    merged = merge_passes(blurred, sharp, in_ratios=False)[0, 32]
    assert merged[64] - merged[63] > 0.6
    assert (merged - blurred[0, 32])[[10, 40, 90, 118]].abs().max() < 0.02


def test_monodepth2s_official_layout(tmp_path, scenes):
    torch.manual_seed(0)
    encoder = {f"encoder.{name}": value for name, value in resnet18().state_dict().items()}
    torch.save(encoder | {"height": 64, "width": 96, "use_stereo": True}, tmp_path / "encoder.pth")
    widths = [
        (256, 512),
        (256, 512),
        (128, 256),
        (128, 256),
        (64, 128),
        (64, 128),
        (32, 64),
        (32, 96),
        (16, 32),
        (16, 16),
    ]
    names = [f"decoder.{n}.conv" + ".conv" * (n < 10) for n in range(14)]
    decoder = {}
    for name, shape in zip(names, [*widths, (1, 16), (1, 32), (1, 64), (1, 128)], strict=True):
        decoder |= {
            f"{name}.weight": torch.zeros(*shape, 3, 3),
            f"{name}.bias": torch.zeros(shape[0]),
        }
    torch.save(decoder, tmp_path / "depth.pth")
    assert opened(tmp_path).kind == "relative"
    values = opened(tmp_path, estimator_kind="metres").estimate([np.zeros((40, 60, 3), np.uint8)])
    assert values == pytest.approx(5.4 / (0.01 + 9.99 * 0.5), rel=1e-4)

    (tmp_path / "depth.pth").write_bytes(pickle.dumps(EstimatorOptions(), 2))
    with pytest.raises(RgbdetError, match="Only plain weights"):
        opened(tmp_path)


def test_with_colour_alone_compare_estimates_depth(tiny_estimator, data, quick):
    shutil.rmtree(data / "depth")
    estimator = shutil.copytree(tiny_estimator, "estimator")
    result = rgbdet.compare(
        data, estimator=estimator, seeds=1, encoding="hha", control="always", **quick
    )
    assert [arm["depth"] for arm in result["arms"]] == [None, "estimated", "borrowed"]
    shutil.rmtree(estimator)
    model = rgbdet.load(result["arms"][1]["runs"][0])
    found, plain = (model.predict(data / IMAGE, depth, threshold=0) for depth in (None, "none"))
    assert not np.array_equal(found.scores, plain.scores)
    assert np.isnan(found.distances).all()
    assert rgbdet.evaluate(model.folder, data) == model.metrics
    exported = rgbdet.load(rgbdet.export(model)["file"]).predict(data / IMAGE, threshold=0)
    assert exported.scores[:3] == pytest.approx(found.scores[:3], abs=0.02)


@pytest.mark.slow
def test_sensor_and_onnx_estimator_give_three_arms_and_one_file(brightness, scenes, quick):
    options = {"estimator": brightness, "estimator_kind": "metres", "control": "needed"}
    result = rgbdet.compare(scenes, seeds=1, **options, **quick)
    assert [arm["name"] for arm in result["arms"]] == ["RGB", "RGB-D", "RGB-D estimated"]
    brightness.unlink()
    model = rgbdet.load(rgbdet.export(result["arms"][2]["runs"][0])["file"])
    assert model.predict(
        np.full((200, 300, 3), 51, np.uint8), threshold=0
    ).distances == pytest.approx(1.2, abs=1e-3)


def test_a_run_on_a_function_asks_for_it(scenes, quick):
    function = oracle(scenes, lambda z: z)
    folder = rgbdet.train(scenes, estimator=function, estimator_kind="metres", **quick).folder
    with pytest.raises(RgbdetError, match="Python function estimate"):
        rgbdet.load(folder)
    assert (
        rgbdet.load(folder, estimator=function)
        .predict(Image.open(scenes / IMAGE), threshold=0)
        .distances.min()
        > 0.4
    )


@pytest.mark.slow
def test_the_real_estimator_scores_as_published(shared):
    scores = rgbdet.evaluate_depth(
        shared / "nyu17", estimator=shared.parent / "models/nyu-depth-small"
    )
    assert (scores["abs_rel"], scores["delta1"]) == pytest.approx((0.109, 0.894), abs=0.002)
