"""Detectors from transformers, on small ones that are saved as the published ones are."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from conftest import with_code
from PIL import Image

import rgbdet
from rgbdet import RgbdetError
from rgbdet.config.presets import choose_recipe
from rgbdet.models.build import build_detector, validate
from rgbdet.structures.batch import Batch

LAYERS = {"encoder_layers": 1, "decoder_layers": 2, "d_model": 32, "num_queries": 20}
LAYERS |= {
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "id2label": {0: "can", 1: "N/A", 2: "dog", 3: "ball"},
}
STAGES = {"hidden_sizes": [16, 16, 32, 32], "depths": [1, 1, 1, 1], "embedding_size": 16}


def small(family):
    if family == "detr":
        backbone = transformers.ResNetConfig(**STAGES, out_features=["stage4"])
        return transformers.DetrConfig(backbone_config=backbone, **LAYERS), {
            "shortest_edge": 96,
            "longest_edge": 200,
        }
    backbone = transformers.RTDetrResNetConfig(**STAGES, out_indices=[2, 3, 4])
    widths = {
        "encoder_in_channels": [16, 32, 32],
        "encoder_hidden_dim": 32,
        "decoder_in_channels": [32] * 3,
    }
    kind = transformers.RTDetrConfig if family == "rt_detr" else transformers.DFineConfig
    return kind(backbone_config=backbone, **LAYERS, **widths), {"height": 96, "width": 128}


@pytest.fixture(scope="module", params=["detr", "rt_detr", "d_fine"])
def checkpoint(request, tmp_path_factory):
    torch.manual_seed(0)
    config, size = small(request.param)
    folder = tmp_path_factory.mktemp(request.param)
    model = transformers.AutoModelForObjectDetection.from_config(config)
    for weight in model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    model.save_pretrained(folder)
    is_detr = request.param == "detr"
    processor = transformers.DetrImageProcessor if is_detr else transformers.RTDetrImageProcessor
    processor(size=size).save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    from rgbdet.models import streams

    monkeypatch.setattr(streams, "LIGHT", streams.replace(streams.LIGHT, weights=None))


def test_it_predicts_as_transformers_does(checkpoint, scenes):
    image = Image.open(scenes / "images/0001.jpg")
    processor = transformers.AutoImageProcessor.from_pretrained(checkpoint)
    peer = transformers.AutoModelForObjectDetection.from_pretrained(checkpoint).eval()
    with torch.no_grad():
        output = peer(**processor(image, return_tensors="pt"))
    (expected,) = processor.post_process_object_detection(output, 0, [(96, 128)])
    best = expected["scores"].argmax()
    model = rgbdet.load(checkpoint)
    model.preprocessor = type(model.preprocessor)(96, 128)
    found = model.predict(image, threshold=0)
    assert found.names[0] == peer.config.id2label[int(expected["labels"][best])]
    assert found.scores[0] == pytest.approx(float(expected["scores"][best]), abs=1e-4)
    np.testing.assert_allclose(
        found.boxes[0],
        expected["boxes"][best].clamp_min(0).minimum(torch.tensor([128, 96] * 2)),
        atol=0.05,
    )


def test_classes_are_matched_by_name(checkpoint, scenes):
    rgbdet.evaluate(checkpoint, scenes, "out", score_subset=2)
    with open("out/results.json") as file:
        assert {result["category_id"] for result in json.load(file)} <= {1, 3}


def test_before_training_the_fused_model_equals_the_original(checkpoint):
    recipe = choose_recipe({"detector": str(checkpoint), "fusion": "add"}, has_gpu=False)
    fused = build_detector(recipe, validate(recipe), 4, masks=False, load=True).eval()
    image = torch.randint(256, (1, 3, 96, 128), dtype=torch.uint8)
    with torch.no_grad():
        (found,) = fused.predict(Batch(image, torch.randn(1, 4, 96, 128), [(96, 128)], []))
        (expected,) = rgbdet.load(checkpoint).detector.predict(Batch(image, None, [(96, 128)], []))
    torch.testing.assert_close(found[:3], expected[:3])


def test_it_fine_tunes_with_depth_into_a_run_of_its_own(checkpoint, scenes):
    copy = shutil.copytree(checkpoint, "copy")
    model = rgbdet.train(scenes, detector=copy, size=96, steps=3, batch_size=2, score_subset=2)
    shutil.rmtree(copy)
    image = scenes / "images/0020.jpg"
    found, loaded = (m.predict(image, threshold=0) for m in (model, rgbdet.load(model.folder)))
    assert set(found.names) <= {"ball", "cube", "can"}
    np.testing.assert_allclose(loaded.scores, found.scores, atol=1e-6)
    assert not np.array_equal(model.predict(image, "none", threshold=0).scores, found.scores)


def test_no_code_comes_from_a_config(checkpoint, no_kernels):
    path = shutil.copytree(checkpoint, "copy") + "/config.json"
    with open(path) as file:
        config = with_code(json.load(file))
    with open(path, "w") as file:
        json.dump(config, file)
    published = rgbdet.load("copy")
    # As in a run.json that somebody else wrote.
    spec = published.run.backbone
    stored = replace(spec, settings=spec.settings | {"config": json.dumps(config)})
    rebuilt = build_detector(published.run.recipe, stored, 4, masks=False, load=False)
    for model in (published.detector.model, rebuilt.model):
        for own in (model.config, model.config.backbone_config):
            assert own._attn_implementation in ("eager", "sdpa")
            assert not hasattr(own, "auto_map")

    with open(path, "w") as file:
        json.dump(config | {"quantization_config": {"quant_method": "mxfp4"}}, file)
    with pytest.raises(RgbdetError, match="quantization_config"):
        rgbdet.load("copy")


def test_refusals(tiny_dinov2, scenes):
    with pytest.raises(RgbdetError, match="it is a dinov2 model"):
        rgbdet.load(tiny_dinov2)
    with pytest.raises(RgbdetError, match="takes: add, none, gate, product"):
        rgbdet.train(scenes, detector="facebook/detr-resnet-50", fusion="late")
    with pytest.raises(RgbdetError, match="no such run"):
        rgbdet.load("runs/typo")
