"""Every detector's training step and prediction, on a second device and in bfloat16."""

import pytest
import torch
from fake_gpu import GPU, FakeGpu, move, on_gpu
from test_detectors import batch_of, build, sample  # noqa: F401
from test_hub import checkpoint, no_download  # noqa: F401

from rgbdet.config.presets import choose_recipe
from rgbdet.estimation.networks.reprojection import Views
from rgbdet.estimation.networks.table import choose_depth_recipe
from rgbdet.estimation.trained import build_network
from rgbdet.inference.postprocess import postprocess
from rgbdet.models.backbone_lookup import find_backbone
from rgbdet.models.build import build_detector, validate
from rgbdet.structures.batch import Batch
from rgbdet.training.muon import Muon

# ruff: noqa: F811
CASES = [
    ("closeup", "add"),
    ("closeup", "auxiliary"),
    ("faster-rcnn", "stack"),
    ("mask-rcnn", "product"),
    ("solov2", "product"),
    *(("faster-rcnn-c4", name) for name in ("gate", "mix", "middle", "late-raw", "split-hha")),
]


@pytest.fixture(autouse=True)
def no_least_score(monkeypatch):
    for name in ("LEAST_SCORE", "KEPT_SCORE"):  # So that an untrained model finds something.
        monkeypatch.setattr(f"rgbdet.models.solo.detector.{name}", 0)


def step_and_predict(detector, batch):
    loss = sum(term.value for term in detector.train().loss(batch).values())
    loss.backward()
    with torch.no_grad():
        return loss, detector.eval().predict(batch)[0]


def check_on_gpu(detector, batch, sample):
    with FakeGpu():
        loss, found = step_and_predict(move(detector), batch.to(GPU))
        Muon([w for w in detector.parameters() if w.ndim > 1][-2:], 1e-3, 0).step()
        assert all(on_gpu(part) for part in (loss, *found) if part is not None)
        assert len(postprocess(found, batch.sizes[0], sample.size, sample.truth.classes, 0)) > 0


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.arange(3),
        lambda x: torch.cat([x, x.cpu()]),
        lambda x: torch.ones(3)[x.long()],
        lambda x: x.numpy(),
    ],
)
def test_the_fake_gpu_refuses_what_cuda_does(mistake):
    with FakeGpu():
        x = torch.ones(3).to(GPU)
        assert (x[torch.arange(3)] * torch.tensor(2) + x.new_ones(3)).tolist() == [3, 3, 3]
        with pytest.raises(RuntimeError, match=r"on the [CG]PU"):
            mistake(x)


@pytest.mark.parametrize(("name", "fusion"), CASES)
def test_no_tensor_is_left_on_the_cpu(name, fusion, sample):
    detector, recipe = build(detector=name, fusion=fusion)
    check_on_gpu(detector, batch_of([sample], recipe), sample)


def test_no_tensor_of_the_default_backbone_is_left_on_the_cpu(tiny_dinov2, sample):
    detector, recipe = build(backbone=str(tiny_dinov2))
    check_on_gpu(detector, batch_of([sample], recipe), sample)


def test_no_tensor_of_a_hub_detector_is_left_on_the_cpu(checkpoint, sample):
    recipe = choose_recipe({"detector": str(checkpoint), "fusion": "add"}, has_gpu=False)
    detector = build_detector(recipe, validate(recipe), 3, masks=False, load=False)
    check_on_gpu(detector, batch_of([sample], recipe), sample)


@pytest.mark.parametrize("supervision", ["depth", "both"])
def test_no_tensor_of_an_estimator_is_left_on_the_cpu(supervision):
    images = torch.randint(256, (1, 4, 3, 64, 96), dtype=torch.uint8)
    if supervision == "depth":
        model, batch = "hu", Batch(images[0], torch.rand(4, 1, 64, 96), [(64, 96)] * 4, [])
    else:
        model, batch = "monodepth2", Views(images, images, torch.eye(3)[None], torch.ones(1))
    recipe = choose_depth_recipe({"model": model, "supervision": supervision}, has_gpu=False)
    network = build_network(recipe, find_backbone("test_resnet", False), load=False)
    with FakeGpu():
        loss = sum(term.value for term in move(network).train().loss(batch.to(GPU)).values())
        assert on_gpu(loss)
        assert loss.isfinite()


@pytest.mark.parametrize(("name", "fusion"), CASES)
def test_bfloat16_gives_the_loss_of_float32(name, fusion, sample, monkeypatch):
    detector, recipe = build(detector=name, fusion=fusion)
    torch.manual_seed(0)
    with torch.no_grad():
        exact = sum(t.value for t in detector.train().loss(batch_of([sample], recipe)).values())
    monkeypatch.setenv("RGBDET_PRECISION", "bfloat16")
    torch.manual_seed(0)
    loss, found = step_and_predict(detector, batch_of([sample], recipe))
    assert loss.item() == pytest.approx(exact.item(), rel=0.1)
    assert found.boxes.dtype == found.scores.dtype == torch.float32
    assert all(w.grad.isfinite().all() for w in detector.parameters() if w.grad is not None)
