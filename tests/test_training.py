"""Runs: what they hold, how they resume, and what they never overwrite."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from layouts import put
from PIL import Image
from safetensors.torch import load_file

import rgbdet
from rgbdet import RgbdetError
from rgbdet.config.options import Recipe
from rgbdet.config.presets import Shape, scale_to_data
from rgbdet.evaluation.calibration import calibrate
from rgbdet.models.feature_cache import CachedBackbone
from rgbdet.storage.cache import ArrayCache
from rgbdet.storage.outputs import claim
from rgbdet.training import loop
from rgbdet.training.checkpoint import load_checkpoint, save_checkpoint
from rgbdet.training.log import Log, read_log
from rgbdet.training.muon import orthogonalise
from rgbdet.training.optimizers import learning_rate

SGD = {
    "detector": "faster-rcnn-c4",
    "backbone": "test_resnet",
    "pretrained": False,
    "heads": "light",
}
SGD |= {"optimizer": "sgd", "fusion": "mix", "score_subset": 2}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_is_enough_by_itself(scenes, quick, tiny_dinov2, tmp_path, monkeypatch):
    backbone = shutil.copytree(tiny_dinov2, tmp_path / "backbone")
    model = rgbdet.train(scenes, "run", **quick | {"backbone": backbone})
    expected = model.predict(scenes / "images/0020.jpg", threshold=0)
    shutil.rmtree(backbone)
    monkeypatch.setenv("RGBDET_CACHE", str(tmp_path / "empty"))
    found = rgbdet.load(shutil.move("run", "moved")).predict(
        scenes / "images/0020.jpg", threshold=0
    )
    assert found.to_records() == expected.to_records() != []
    assert not (tmp_path / "empty").exists()
    assert {path.suffix for path in Path("moved").glob("[a-z]*")} == {
        ".json",
        ".safetensors",
        ".csv",
        ".jpg",
    }


@pytest.mark.parametrize("recipe", [{}, SGD])
def test_an_interrupted_run_resumes_to_the_same_weights(scenes, quick, monkeypatch, recipe):
    options = quick | recipe | {"steps": 6}
    rgbdet.train(scenes, "whole", **options)
    step, seen = loop._update, []

    def interrupted(*arguments):
        seen.append(arguments[-1])
        if seen == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SAVES", -1e9)
    monkeypatch.setattr(loop, "_update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rgbdet.train(scenes, "broken", **options)
    rgbdet.train(scenes, "broken", **options)
    assert seen == [0, 1, 2, 3, 3, 4, 5]
    whole, broken = (load_file(f"{name}/model.safetensors") for name in ("whole", "broken"))
    assert all(torch.equal(whole[name], broken[name]) for name in whole)


def test_other_work_is_never_overwritten(data, quick):
    rgbdet.train(data, "run", **quick)
    put(Path("mine/notes.txt"), "mine")
    before = contents(".")
    rgbdet.train(data, "run", **quick)
    for attempt in (
        lambda: rgbdet.train(data, "run", **quick, seed=1),
        lambda: rgbdet.train(data, "mine", **quick),
        lambda: rgbdet.train(data, "mine/notes.txt", **quick),
        lambda: rgbdet.compare(data, "run", **quick),
        lambda: rgbdet.evaluate("run", data, "run"),
        lambda: rgbdet.predict("run", data / "images/0001.jpg", "mine"),
        lambda: rgbdet.check(data, "run"),
        lambda: rgbdet.encode_folder(data, "run"),
        lambda: rgbdet.demo("mine"),
    ):
        with pytest.raises(RgbdetError, match="holds other work"):
            attempt()
    Image.open(data / "images/0001.jpg").save(data / "images/0001.jpg", quality=50)
    with pytest.raises(RgbdetError, match="other data or options"):
        rgbdet.train(data, "run", **quick)
    assert contents(".") == before


def test_two_commands_cannot_share_a_folder():
    with (
        claim("out", "job"),
        pytest.raises(RgbdetError, match="another command"),
        claim("out", "job"),
    ):
        pass


def test_features_are_computed_once_for_all_arms_and_seeds(data, quick, tmp_path, monkeypatch):
    monkeypatch.setenv("RGBDET_CACHE", str(tmp_path / "cache"))
    compute, calls = CachedBackbone._compute, []
    monkeypatch.setattr(CachedBackbone, "_compute", lambda *a: calls.append(1) or compute(*a))
    options = quick | {"steps": 12, "views": 8}
    rgbdet.train(data, **options)
    assert len(calls) == 2 * 16 + 8 + 10
    rgbdet.train(shutil.move(data, tmp_path / "moved"), **options, fusion="none", seed=5)
    assert len(calls) == 2 * 16 + 8 + 10
    Image.open(tmp_path / "moved/images/0020.jpg").save(
        tmp_path / "moved/images/0020.jpg", quality=50
    )
    rgbdet.train(tmp_path / "moved", **options)
    assert len(calls) == 2 * 16 + 8 + 11


def test_a_cache_entry_cut_short_is_computed_again(tmp_path):
    cache = ArrayCache(tmp_path)
    cache.fetch("key", lambda: np.arange(500))
    (path,) = tmp_path.rglob("*.npy")
    path.write_bytes(path.read_bytes()[:300])
    assert cache.fetch("key", lambda: np.arange(3)).tolist() == [0, 1, 2]


def test_mixed_sizes_missing_depth_and_no_camera(data, quick, capsys):
    document = json.loads((data / "train.json").read_text())
    Image.open(data / "images/0001.jpg").resize((90, 200)).save(data / "images/tall.jpg")
    document["images"].append({"id": 99, "file_name": "tall.jpg"})
    document["annotations"].append({"image_id": 99, "category_id": 1, "bbox": [5, 5, 30, 60]})
    put(data / "train.json", document)
    (data / "depth/0002.png").unlink()
    (data / "camera.json").unlink()
    found = rgbdet.train(data, **quick | {"steps": 5}).predict(
        data / "images/0020.jpg", threshold=0
    )
    assert "17 frames" in (said := capsys.readouterr().err)
    assert "15 with depth" in said
    assert found.to_records()[0]["distance_m"] > 0
    assert {record["position_m"] for record in found.to_records()} == {None}


def test_relative_depth_trains_and_gives_no_metres(data, quick, scenes):
    for path in data.glob("depth/*"):
        put(path, (np.asarray(Image.open(path)) // 10).astype(np.uint8))
    model = rgbdet.train(data, **quick)
    assert np.isnan(model.predict(data / "images/0020.jpg", threshold=0).distances).all()
    with pytest.raises(RgbdetError, match="trained on relative"):
        model.predict(scenes / "images/0020.jpg")


def test_without_depth_train_uses_colour(scenes, quick):
    assert rgbdet.train(scenes, depth="none", **quick).run.recipe.fusion == "none"
    with pytest.raises(RgbdetError, match="needs depth"):
        rgbdet.train(scenes, depth="none", fusion="add", **quick)


def test_a_seeded_split_is_recorded_and_evaluation_keeps_to_it(data, quick):
    (data / "val.json").unlink()
    (data / "train.json").rename(data / "labels.json")
    model = rgbdet.train(data, "run", **quick)
    split = json.loads(Path("run/split.json").read_text())
    assert len(split["train"]) + len(split["scored"]) == len(split["train"] | split["scored"]) == 16
    assert rgbdet.evaluate("run", data) == model.metrics
    assert rgbdet.evaluate("run/results.json", data)["box"] == model.metrics["box"]
    assert rgbdet.evaluate("run", data, split="train")["images"] == len(split["train"])


def test_the_backbone_can_be_held_still(scenes, quick):
    held, free = (
        rgbdet.train(scenes, **quick | SGD | {"hold_backbone": 1, "steps": steps}).detector.trunk
        for steps in (1, 2)
    )
    assert torch.equal(held.body.stem[0][0].weight, free.body.stem[0][0].weight)
    assert not torch.equal(*(trunk.entry.merges[0].layers[0].weight for trunk in (held, free)))


def test_a_loss_that_is_not_finite_stops_the_run(scenes, quick):
    with pytest.raises(RgbdetError, match="not finite"):
        rgbdet.train(
            scenes,
            **quick | {"optimizer": "sgd", "learning_rate": 1e9, "clip_norm": 0, "steps": 20},
        )


def test_schedules():
    falling = Recipe(steps=100, learning_rate=1, warmup=0.1)
    assert [learning_rate(falling, step) for step in (0, 9, 55)] == pytest.approx([0.1, 1, 0.5])
    stepped = Recipe(steps=100, learning_rate=1, warmup=0, drops=(0.5, 0.9))
    assert [learning_rate(stepped, step) for step in (0, 49, 50, 99)] == pytest.approx(
        [1, 1, 0.1, 0.01]
    )
    small, large = (scale_to_data(Recipe(), Shape(frames, 1080)) for frames in (200, 3200))
    assert (large.steps / small.steps, large.size) == (pytest.approx(4, rel=0.1), 336)


def test_muon_evens_out_singular_values():
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalise(torch.randn(300, 40) * torch.linspace(0.1, 3, 40)))
    assert 0.6 < values.min() < values.max() < 1.25


def test_small_objects_and_crowds_raise_the_size_and_the_candidates():
    usual, small = (
        scale_to_data(Recipe(), Shape(800, 1080, side, n)) for side, n in ((0.1, 9), (0.02, 60))
    )
    assert (usual.size, usual.candidates) == (336, 32)
    assert (small.size, small.candidates) == (704, 120)


def test_full_fine_tunes_the_backbone_and_quick_does_not(scenes, quick):
    name = "feature_extractor.backbone.body.blocks.0.mlp.fc1.weight"
    frozen, tuned = (
        rgbdet.train(scenes, **quick | {"preset": p}).detector.state_dict()[name]
        for p in ("quick", "full")
    )
    assert 0 < (frozen - tuned).abs().max() < 0.01
    plan = rgbdet.plan_training(scenes, preset="full", backbone="dinov2-large")
    assert plan["trainable"] > 300e6


def test_calibration_makes_scores_chances_and_finds_the_best_cut():
    random = np.random.default_rng(0)
    scores = np.sort(random.uniform(0.02, 0.6, 4000))[::-1]
    chances = 1 / (1 + np.exp(-2 * np.log(scores / (1 - scores)) - 1))
    hit = random.random(4000) < chances
    calibration, threshold = calibrate(scores, hit, 1400)
    mended = calibration.apply(torch.tensor(scores.copy())).numpy()
    assert mended == pytest.approx(chances, abs=0.03)
    f1 = 2 * hit.cumsum() / (np.arange(1, 4001) + 1400)
    assert f1[(mended >= threshold).sum() - 1] > f1.max() - 0.01


def test_the_scored_split_has_no_say_in_the_threshold(data, quick):
    first = rgbdet.train(data, **quick | {"steps": 40, "calibration": 0.25}).run
    document = json.loads((data / "val.json").read_text())
    put(data / "val.json", document | {"annotations": document["annotations"][:3]})
    second = rgbdet.train(data, **quick | {"steps": 40, "calibration": 0.25}).run
    assert (first.threshold, first.calibration) == (second.threshold, second.calibration)
    assert first.threshold != 0.5


def test_logs_go_to_csv_and_tensorboard(scenes, quick):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder = rgbdet.train(scenes, tensorboard=True, **quick).folder
    events = EventAccumulator(str(folder / "tensorboard")).Reload().Scalars("loss")
    losses = [row["loss"] for row in read_log(folder)]
    assert [event.value for event in events] == pytest.approx(losses, rel=1e-4)
    assert len(losses) == 3


def test_a_checkpoint_whose_optimizer_had_another_order_restores_the_weights(tmp_path):
    old, new = (torch.nn.Linear(3, 2) for _ in range(2))
    before, now = torch.optim.AdamW([old.bias, old.weight]), torch.optim.AdamW(new.parameters())
    old(torch.ones(3)).sum().backward()
    before.step()
    save_checkpoint(tmp_path / "checkpoint", old, [before], {"step": 1})
    assert load_checkpoint(tmp_path / "checkpoint", new, [now]) == {"step": 1}
    assert torch.equal(new.weight, old.weight)
    assert not now.state


def test_the_log_takes_a_loss_that_earlier_rows_lack(tmp_path):
    Log(tmp_path, False, [{"step": 0, "a": 1}, {"step": 1, "b": 2}]).save()
    assert read_log(tmp_path) == [{"step": 0, "a": 1, "b": 0}, {"step": 1, "a": 0, "b": 2}]
