"""The same command goes on with what 0.3.0 began. The identities here were written by 0.3.0."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rgbdet
from rgbdet.config.presets import OPTIONS_OF_0_3_0
from rgbdet.models.backbone_specs import BACKBONES, BackboneSpec

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TINY = {"backbone": "tiny", "pretrained": False, "device": "cpu"}
SHORT = TINY | {"size": 64, "steps": 2, "batch_size": 2}
IDENTITIES = json.loads((Path(__file__).parent / "stored/identities-0.3.0.json").read_text())


def write_data(root):
    """30 labelled frames of one scene, with depth and intrinsics, and no split."""
    random, images, objects = np.random.RandomState(0), [], []
    background = random.randint(0, 256, (8, 8, 3)).repeat(8, 0).repeat(8, 1)
    for name in ("images", "depth"):
        (root / name).mkdir(parents=True)
    for n in range(30):
        image, depth = background.astype(np.uint8), np.full((64, 64), 1500, np.uint16)
        x, y = random.randint(0, 44, 2).tolist()
        image[y : y + 20, x : x + 20], depth[y : y + 20, x : x + 20] = 8 * n, 1000 + n
        Image.fromarray(image).save(root / f"images/{n}.png")
        Image.fromarray(depth).save(root / f"depth/{n}.png")
        images.append({"id": n, "file_name": f"{n}.png", "width": 64, "height": 64})
        outline = [[x, y, x + 20, y, x + 20, y + 20, x, y + 20]]
        objects.append(
            {"id": n, "image_id": n, "category_id": 1, "bbox": [x, y, 20, 20]}
            | {"segmentation": outline}
        )
    labels = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "box"}]}
    (root / "labels.json").write_text(json.dumps(labels))
    (root / "camera.json").write_text(json.dumps({"fx": 60, "fy": 60, "cx": 31.5, "cy": 31.5}))


@pytest.fixture(autouse=True)
def begun_by_0_3_0(private_folder, monkeypatch):
    monkeypatch.setitem(BACKBONES, "tiny", BackboneSpec("dinov2", None, SIZES))
    write_data(Path("data"))
    for folder, identity in IDENTITIES.items():
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, ".rgbdet").write_text(identity)
        Path(folder, "log.csv").touch()


def has_the_old_recipe(folder):
    recipe = json.loads(Path(folder, "run.json").read_text())["recipe"]
    return recipe.items() >= OPTIONS_OF_0_3_0.items()


def test_a_run_keeps_its_folder_split_and_recipe(capsys):
    assert rgbdet.train("data", **SHORT).folder == Path("runs/train")
    assert has_the_old_recipe("runs/train")
    assert "the split of rgbdet 0.3.0 is kept" in capsys.readouterr().err
    rgbdet.train("data", "runs/train", **SHORT)
    assert "already finished" in capsys.readouterr().err


@pytest.mark.parametrize("change", [{"seed": 1}, {"nms": "matrix"}, {"depth_unit": 0.002}])
def test_another_command_does_not_take_its_folder(change):
    with pytest.raises(rgbdet.RgbdetError, match="other work"):
        rgbdet.train("data", "runs/train", **SHORT | change)


@pytest.mark.parametrize(
    ("folder", "options"),
    [
        ("quick", {}),
        ("full", {"preset": "full", "fusion": "none"}),
        ("rcnn", {"detector": "faster-rcnn", "backbone": "resnet18"}),
    ],
)
def test_each_preset_gives_the_recipe_of_0_3_0(folder, options, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt  # The folder was accepted.

    monkeypatch.setattr("rgbdet.training.train._train", stop)
    with pytest.raises(KeyboardInterrupt):
        rgbdet.train("data", folder, **TINY | options)


def test_a_study_keeps_the_recipe_in_all_its_arms():
    arms = rgbdet.compare("data", "study", seeds=1, control="always", **SHORT)["arms"]
    runs = [Path(run) for arm in arms for run in arm["runs"]]
    assert set(runs) == {Path(folder) for folder in IDENTITIES if folder.startswith("study/")}
    assert all(map(has_the_old_recipe, runs))


def test_an_estimator_keeps_its_folder():
    assert Path(rgbdet.train_depth("data", **SHORT)["run"]) == Path("runs/depth-train")
