"""`train --weights`: going on from an earlier run."""

import json
import shutil
from pathlib import Path

import pytest

import rgbdet
from rgbdet.data.synthetic import write_synthetic

TINY_STEP = {"steps": 1, "learning_rate": 1e-9, "device": "cpu"}


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def test_it_keeps_what_the_run_knows_when_classes_change(model, data):
    def reorder(document):
        for row in document["annotations"]:
            row["category_id"] = 5 - row["category_id"]
        names = {5 - c["id"]: c["name"] for c in document["categories"]} | {1: "cone"}
        document["categories"] = [{"id": n, "name": name} for n, name in names.items()]

    for name in ("train.json", "val.json"):
        edit(data / name, reorder)
    again = rgbdet.train(data, weights=model.folder, **TINY_STEP)
    assert [c.name for c in again.classes] == ["cone", "can", "cube", "ball"]
    for name, score in model.metrics["per_class"].items():
        assert again.metrics["per_class"][name] == pytest.approx(score, abs=3)
    assert again.run.recipe.size == model.run.recipe.size


def test_it_takes_a_quarter_of_the_steps(model, scenes):
    usual = rgbdet.plan_training(scenes)["steps"]
    assert rgbdet.plan_training(scenes, weights=model.folder)["steps"] == usual // 4


def test_frames_that_the_earlier_run_learned_are_never_scored(model, data):
    with pytest.raises(rgbdet.RgbdetError, match="trained on 16 of the frames that would be"):
        rgbdet.train(data, weights=model.folder, train_split="val", split="train", **TINY_STEP)

    more = write_synthetic(data.parent / "more", train=46, val=1, size=(96, 128))
    (more / "val.json").unlink()
    (more / "train.json").rename(more / "labels.json")
    again = rgbdet.train(more, weights=model.folder, **TINY_STEP)
    before, now = (json.loads((m.folder / "split.json").read_text()) for m in (model, again))
    assert set(before["scored"].values()) < set(now["scored"].values())
    assert set(before["train"].values()) < set(now["train"].values())


def test_another_architecture_is_refused(model, scenes):
    with pytest.raises(rgbdet.RgbdetError, match=r"--detector.*was trained with closeup"):
        rgbdet.train(scenes, weights=model.folder, detector="solov2")


@pytest.mark.parametrize("preset", ["fast", "quick", "full"])
def test_it_inherits_the_preset_and_the_model_unless_told_otherwise(model, scenes, preset):
    own = {"preset": preset, "prune": preset != "fast", "depth_size": 64}
    folder = shutil.copytree(model.folder, Path("earlier"))
    edit(folder / "run.json", lambda run: run["recipe"].update(own))
    assert own.items() <= rgbdet.plan_training(scenes, weights=folder)["recipe"].items()
    given = {"preset": "quick", "prune": False, "depth_size": 80}
    assert given.items() <= rgbdet.plan_training(scenes, weights=folder, **given)["recipe"].items()


def test_a_new_depth_size_is_used_with_the_earlier_normalisation(model, scenes):
    encoder = rgbdet.train(scenes, weights=model.folder, depth_size=48, **TINY_STEP).run.encoder
    assert (encoder.short_side, encoder.mean) == (48, model.run.encoder.mean)
