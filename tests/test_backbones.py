"""Backbones from timm and from folders: each works or is refused before training."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import save_file
from timm.layers import freeze_batch_norm_2d

import rgbdet
from rgbdet import RgbdetError
from rgbdet.models.backbone import Dinov2, build_backbone
from rgbdet.models.backbone_lookup import find_backbone
from rgbdet.models.convs import FastConv2d, fold_norms, use_fast_convs


@pytest.mark.usefixtures("traced_export")
@pytest.mark.slow
def test_a_vit_trains_loads_and_exports(scenes, quick):
    model = rgbdet.train(scenes, **quick | {"backbone": "test_vit", "pretrained": False})
    own, loaded, exported = (
        m.predict(scenes / "images/0020.jpg", threshold=0).scores[:3]
        for m in (model, rgbdet.load(model.folder), rgbdet.load(rgbdet.export(model)["file"]))
    )
    assert loaded == pytest.approx(own, abs=1e-5)
    assert exported == pytest.approx(own, abs=0.02)


@pytest.mark.parametrize(
    ("name", "strides"),
    [
        ("vit_tiny_patch16_224", (16,)),
        ("vit_small_patch14_dinov2", (16,)),
        ("swin_tiny_patch4_window7_224", (4, 8, 16, 32)),
    ],
)
def test_transformers_take_any_size(name, strides):
    with torch.device("meta"):
        backbone = build_backbone(find_backbone(name), False, strides)
        maps = backbone(torch.zeros(1, 3, 96, 160))
    assert [tuple(one.shape[1:]) for one in maps] == [
        (channels, 96 // n, 160 // n)
        for channels, n in zip(backbone.channels, strides, strict=True)
    ]
    assert len(strides) > 1 or len(backbone.body.model.blocks) == 12


@pytest.mark.parametrize(
    ("detector", "backbone"),
    [
        ("closeup", "mixer_s16_224"),  # One input size.
        ("closeup", "inception_v3"),  # Unpadded convs.
        ("solov2", "test_vit"),  # No pyramid.
        ("faster-rcnn-c4", "resnet32ts"),  # No ResNet, despite its name.
    ],
)
def test_a_dry_run_refuses_what_would_fail(scenes, detector, backbone):
    with pytest.raises(RgbdetError, match=f"cannot stand on {backbone}"):
        rgbdet.plan_training(scenes, detector=detector, backbone=backbone, pretrained=False)


def test_a_dry_run_refuses_weights_that_timm_lacks(scenes):
    with pytest.raises(RgbdetError, match="no pretrained weights for resnet200"):
        rgbdet.plan_training(scenes, backbone="resnet200")
    with pytest.raises(RgbdetError, match="unknown value"):
        rgbdet.plan_training(scenes, backbone="resnet34.typo")


@pytest.mark.parametrize("key", ["hidden_size", "num_hidden_layers", "num_attention_heads"])
@pytest.mark.parametrize("value", [None, "32", 0])
def test_a_damaged_dinov2_config_is_named(tiny_dinov2, key, value):
    config = json.loads((tiny_dinov2 / "config.json").read_text()) | {key: value}
    Path("config.json").write_text(json.dumps({k: v for k, v in config.items() if v is not None}))
    with pytest.raises(RgbdetError, match=f"config.json: its {key} is"):
        find_backbone(".")


def test_without_antialiasing_dinov2_equals_transformers_at_any_size(tiny_dinov2):
    from transformers import Dinov2Model

    spec, image = find_backbone(str(tiny_dinov2)), torch.randn(1, 3, 48, 112)
    small = torch.nn.functional.interpolate(image, (42, 98), mode="bilinear", antialias=True)
    with torch.no_grad():
        expected = Dinov2Model.from_pretrained(tiny_dinov2)(small).last_hidden_state[0, 1:]
        absent, on, off = (
            Dinov2(replace(spec, settings=sizes | choice), True)(image)[0][0, -32:]
            for sizes in [{k: v for k, v in spec.settings.items() if k != "antialias"}]
            for choice in ({}, {"antialias": True}, {"antialias": False})
        )
    torch.testing.assert_close(off.flatten(1).T, expected, atol=1e-4, rtol=0)
    assert torch.equal(absent, on)
    assert not torch.allclose(on, off, atol=1e-3)


def test_the_digest_follows_the_weights_and_not_the_folder(tiny_dinov2):
    path = Path(shutil.copytree(tiny_dinov2, "copy"), "model.safetensors")
    assert find_backbone("copy").digest == find_backbone(str(tiny_dinov2)).digest
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    assert find_backbone("copy").digest != find_backbone(str(tiny_dinov2)).digest
    assert find_backbone("copy", pretrained=False).digest is None


def test_a_run_is_not_finished_once_its_starting_weights_were_replaced(scenes, quick):
    options = quick | {"backbone": shutil.copytree(quick["backbone"], "copy"), "steps": 1}
    options |= {"subset": 2, "score_subset": 1}
    folder = rgbdet.train(scenes, **options).folder
    path = Path("copy/model.safetensors")
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    with pytest.raises(RgbdetError, match="other weights"):
        rgbdet.train(scenes, folder, **options)
    assert rgbdet.train(scenes, **options).folder != folder


def test_fast_convs_keep_names_numbers_and_the_random_state():
    network = freeze_batch_norm_2d(timm.create_model("test_resnet")).eval()
    for buffer in network.buffers():
        buffer.uniform_(0.5, 1)
    image, names = torch.randn(1, 3, 64, 64), list(network.state_dict())
    expected, state = network(image), torch.get_rng_state()
    use_fast_convs(fold_norms(network))
    assert torch.equal(torch.get_rng_state(), state)
    assert list(network.state_dict()) == names
    assert {type(m) for m in network.modules() if isinstance(m, torch.nn.Conv2d)} == {FastConv2d}
    torch.testing.assert_close(network(image), expected, atol=1e-4, rtol=1e-4)


def test_cached_timm_weights_load_without_asking_the_hub(tmp_path, monkeypatch):
    name, commit = "test_resnet.r160_in1k", "0" * 40
    home, published = tmp_path / f"models--timm--{name}", timm.create_model(name).state_dict()
    for folder in ("refs", f"snapshots/{commit}"):
        (home / folder).mkdir(parents=True)
    (home / "refs/main").write_text(commit)
    save_file(published, home / f"snapshots/{commit}/model.safetensors")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", None)
    loaded = build_backbone(find_backbone(name), True, (16,)).body.state_dict()
    assert torch.equal(loaded["layer1.0.conv1.weight"], published["layer1.0.conv1.weight"])
