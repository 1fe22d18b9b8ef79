"""Training estimators, and keeping their training frames out of every score."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch.nn import functional as F

import rgbdet
from rgbdet import RgbdetError
from rgbdet.data.synthetic import write_synthetic
from rgbdet.estimation.estimator import Estimator
from rgbdet.estimation.networks.alignment import aligned, rigid_motion
from rgbdet.estimation.networks.hu import three_part_loss, upsampled_conv
from rgbdet.estimation.networks.reprojection import Views, reprojection_losses, warp

SMALL = {"backbone": "test_resnet", "pretrained": False, "size": 64, "batch_size": 2}


@pytest.fixture(scope="module")
def trained(scenes, quick, tmp_path_factory):
    return rgbdet.train_depth(scenes, tmp_path_factory.mktemp("estimator"), **quick | {"steps": 40})


def test_the_default_learns_metres(trained, scenes, shell):
    code, scores, _ = shell("depth", "evaluate", scenes, "--json", estimator=trained["run"])
    assert (code, scores["aligned"], trained["kind"]) == (0, False, "metres")
    assert scores["delta1"] == pytest.approx(trained["delta1"], abs=1e-3)
    assert scores["delta1"] > 0.85


def test_its_training_frames_are_never_scored(trained, data, quick):
    with pytest.raises(RgbdetError, match="was trained on"):
        rgbdet.evaluate_depth(data, estimator=trained["run"], split="train")
    for old, new in (("train", "spare"), ("val", "train"), ("spare", "val")):
        (data / f"{old}.json").rename(data / f"{new}.json")
    with pytest.raises(RgbdetError, match="was trained on 16 of the 16"):
        rgbdet.train(data, estimator=trained["run"], **quick)


@pytest.mark.slow
def test_a_detectors_training_frames_are_estimated_by_folds(
    trained, scenes, quick, monkeypatch, tmp_path
):
    from rgbdet.data.checks.frame_stats import image_digest

    monkeypatch.setenv("RGBDET_CACHE", str(tmp_path / "cache"))
    estimate, known = Estimator.estimate, []

    def spy(self, images):
        known.extend(image_digest(image) in self.seen for image in images)
        return estimate(self, images)

    monkeypatch.setattr(Estimator, "estimate", spy)
    model = rgbdet.train(scenes, estimator=trained["run"], **quick)
    assert known == [False] * 26
    exported = rgbdet.export(model)["file"]
    for fed in (model.folder, exported):
        with pytest.raises(RgbdetError, match="was trained on"):
            rgbdet.evaluate(fed, scenes, split="train")
    assert (
        rgbdet.load(exported)
        .predict(Image.open(scenes / "images/0020.jpg"), threshold=0)
        .distances.min()
        > 0.3
    )


@pytest.mark.parametrize("order", ["mixed", "sequence"])
def test_hu_trains_on_several_data_sets(scenes, tmp_path, shell, order):
    other = write_synthetic(tmp_path / "other", train=4, val=2, size=(64, 128), seed=9)
    code, result, _ = shell(
        "depth", "train", scenes, other, "--json", model="hu", order=order, steps=5, **SMALL
    )
    assert (code, result["images"]) == (0, 12)
    assert len(json.loads(Path(result["run"], "split.json").read_text())["train"]) == 20
    assert Path(result["run"], "stage-1").is_dir() == (order == "sequence")


def test_holes_add_nothing_to_hus_loss():
    torch.manual_seed(0)
    truth, depth = 1 + torch.rand(1, 1, 12, 12), (1 + torch.rand(1, 1, 12, 12)).requires_grad_()
    assert [float(term.value) for term in three_part_loss(truth, truth).values()] == pytest.approx(
        [np.log(0.5), 2 * np.log(0.5), 0], abs=1e-5
    )
    truth[..., 4:8, 2:9] = 0
    sum(term.value for term in three_part_loss(depth, truth).values()).backward()
    assert torch.equal(depth.grad == 0, truth == 0)


@pytest.mark.parametrize("size", [[6, 10], [17, 31]])
def test_mixing_channels_first_equals_upsampling_first(size):
    maps, weight = torch.randn(2, 4, 3, 5), torch.randn(6, 4, 5, 5)
    plain = F.conv2d(F.interpolate(maps, size, mode="bilinear"), weight, padding=2)
    torch.testing.assert_close(upsampled_conv(maps, weight, size), plain, atol=1e-4, rtol=0)


def texture(width):
    noise = np.random.default_rng(0).random((64, width, 3))
    smooth = gaussian_filter(noise, (3, 3, 0))
    return np.uint8(255 * (smooth - smooth.min()) / np.ptp(smooth))


def test_the_reprojection_error_is_least_at_the_true_depth():
    wall = torch.from_numpy(texture(100)).permute(2, 0, 1)
    pair = torch.stack([wall[..., :96], wall[..., 4:]])[None]
    views = Views(
        pair, pair, torch.tensor([[[80.0, 0, 48], [0, 80, 32], [0, 0, 1]]]), torch.ones(1)
    )
    motion = torch.eye(3, 4)[None]
    motion[0, 0, 3] = -0.1
    errors = {
        z: reprojection_losses([torch.full((1, 1, 64, 96), 1 / z)], views, [motion])[
            "photometric"
        ].value
        for z in (1, 1.6, 2, 2.7, 4)
    }
    assert min(errors, key=errors.get) == 2


def test_alignment_finds_the_motion_between_two_frames():
    source = torch.from_numpy(texture(128)).permute(2, 0, 1)[None] / 255
    cameras = torch.tensor([[[80.0, 0, 63.5], [0, 80, 31.5], [0, 0, 1]]])
    inverse = 2 + torch.linspace(0, 9, 128).sin().expand(1, 1, 64, -1)
    true = rigid_motion(torch.tensor([[0, 0.02, -0.01]]), torch.tensor([[0.01, -0.005, 0.03]]))
    target = warp(source, inverse, cameras, true)
    found = aligned(torch.eye(3, 4)[None], source, target, inverse, cameras)
    torch.testing.assert_close(found, true, atol=0.003, rtol=0)
    blank = torch.zeros_like(source)
    torch.testing.assert_close(
        aligned(true, blank, blank, inverse, cameras), true, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("supervision", ["stereo", "video", "both"])
def test_monodepth2_trains_without_depth(supervision):
    for side, offset in (("left", 0), ("right", 3)):
        Path("pairs", side).mkdir(parents=True)
        for n in range(4):
            Image.fromarray(texture(110)[:, n + offset : n + offset + 96]).save(
                f"pairs/{side}/{n}.png"
            )
    if supervision == "video":
        shutil.rmtree("pairs/right")
    result = rgbdet.train_depth("pairs", supervision=supervision, baseline=0.2, steps=2, **SMALL)
    assert result["kind"] == ("relative" if supervision == "video" else "metres")
    rgbdet.estimate_depth("pairs/left/0.png", "out", estimator=result["run"])
    assert rgbdet.read_depth("out/0.png").kind == result["kind"]


def test_data_that_cannot_teach_is_refused(scenes):
    with pytest.raises(RgbdetError, match="no stereo pairs"):
        rgbdet.train_depth(scenes, supervision="stereo", **SMALL)
    with pytest.raises(RgbdetError, match="no depth in metres"):
        rgbdet.train_depth(scenes, depth="none", model="hu", **SMALL)
