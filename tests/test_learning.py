"""Each detector and each fusion really learns a tiny set. Those at full width are slow."""

import pytest
import torch

import rgbdet
from rgbdet.data.synthetic import write_synthetic
from rgbdet.models.fusions import FUSIONS
from rgbdet.training.muon import Muon

SMALL = {"backbone": "test_resnet", "pretrained": False, "heads": "tiny", "views": 0}
CASES = [
    # Without colour, a can and a cube take longer to tell apart.
    *(("faster-rcnn-c4", name, 192, 400 if name == "depth-only" else 200) for name in FUSIONS),
    ("faster-rcnn", "stack", 96, 80),
    ("mask-rcnn", "add", 96, 80),
    ("solov2", "stack", 128, 260),
]


def test_closeup_learns_and_generalises(model):
    assert model.metrics["box"]["AP50"] > 40
    assert model.metrics["mask"]["AP50"] > 40


def scores_on_two_frames(folder, detector, fusion, size, steps, rate=1e-3):
    data = write_synthetic(folder / "data", train=2, val=1, size=(96, 128), seed=1)
    options = SMALL | {"detector": detector, "fusion": fusion, "steps": steps, "batch_size": 1}
    options |= {"learning_rate": rate, "depth_dropout": 0, "size": size}
    scores = rgbdet.evaluate(rgbdet.train(data, **options), data, split="train")
    return [scores[shape]["AP50"] for shape in ("box", "mask") if scores.get(shape)]


@pytest.mark.parametrize(
    ("detector", "steps", "floor"), [("mask-rcnn", 100, 70), ("solov2", 200, 30)]
)
def test_learns_with_tiny_heads(tmp_path, detector, steps, floor):
    box, mask = scores_on_two_frames(tmp_path, detector, "stack", 96, steps, 5e-3)
    assert min(box, mask) > floor


@pytest.mark.slow
@pytest.mark.parametrize(("detector", "fusion", "size", "steps"), CASES)
def test_learns_two_frames(tmp_path, detector, fusion, size, steps):
    assert min(scores_on_two_frames(tmp_path, detector, fusion, size, steps)) > 70


def test_muon_takes_pytorchs_steps_on_a_matrix():
    torch.manual_seed(0)
    ours, theirs = (torch.nn.Parameter(torch.ones(32, 48)) for _ in range(2))
    peer = torch.optim.Muon([theirs], 0.1, 0.05, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    optimizers = Muon([ours], 0.1, 0.05), peer
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(32, 48)
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - 1).norm()


def test_depth_tells_solids_from_flat_prints_of_them(model, scenes, quick):
    twin = rgbdet.train(scenes, fusion="none", **quick | {"steps": model.run.recipe.steps})
    withheld = rgbdet.evaluate(model, scenes, depth="none")
    for scores in (twin.metrics, withheld):
        assert model.metrics["box"]["AP"] > scores["box"]["AP"] + 6
        assert model.metrics["mask"]["AP"] > scores["mask"]["AP"] + 6


def test_the_merge_carries_depth_into_masks(model, scenes):
    unmerged = rgbdet.load(model.folder, "cpu")
    torch.nn.init.zeros_(unmerged.detector.roi_head.stem.merges[0].project.weight)
    assert rgbdet.evaluate(unmerged, scenes)["mask"]["AP"] < model.metrics["mask"]["AP"] - 3
