"""Several processes, a Ray cluster, and too little memory: the result stays the same."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import rgbdet
from rgbdet.models.closeup.detector import CloseUpDetector
from rgbdet.models.devices import choose_device, has_bfloat16
from rgbdet.models.winograd import winograd

SGD = {"optimizer": "sgd", "learning_rate": 0.01, "steps": 2, "batch_size": 4}
RCNN = {"detector": "mask-rcnn", "backbone": "test_resnet", "pretrained": False, "heads": "tiny"}


def assert_same_weights(*folders):
    first, second = (load_file(Path(folder, "model.safetensors")) for folder in folders)
    torch.testing.assert_close(first, second, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("more", [{}, pytest.param(RCNN, marks=pytest.mark.slow)])
def test_two_processes_give_the_update_of_one(scenes, quick, command, more):
    options = quick | SGD | more | {"score_subset": 5}
    alone = rgbdet.train(scenes, "one", **options)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    line = command("train", scenes, "--json", out="two", **options)
    scores = json.loads(subprocess.check_output([sys.executable, *launch, *line[1:]]))
    assert_same_weights("one", "two")
    assert scores["images"] == alone.metrics["images"] == 5
    one, two = (
        [r["image_id"] for r in json.loads(Path(n, "results.json").read_text())]
        for n in ("one", "two")
    )
    assert set(one) == set(two)
    assert len(two) == pytest.approx(len(one), rel=0.05)


def test_a_batch_that_does_not_fit_is_split(scenes, quick, monkeypatch, capsys):
    rgbdet.train(scenes, "whole", **quick | SGD)
    loss = CloseUpDetector.loss

    def cramped(self, batch):
        if len(batch.sizes) > 1:
            raise torch.OutOfMemoryError
        return loss(self, batch)

    monkeypatch.setattr(CloseUpDetector, "loss", cramped)
    rgbdet.train(scenes, "split", **quick | SGD)
    assert "parts of 1 frames" in capsys.readouterr().err
    assert_same_weights("whole", "split")


@pytest.mark.slow
def test_a_study_on_ray_survives_a_killed_worker(scenes, quick, tiny_estimator, command):
    psutil = pytest.importorskip("ray._private.services").psutil
    options = quick | {"seeds": 1, "steps": 12, "control": "needed", "estimator": tiny_estimator}
    driver = subprocess.Popen(
        command("compare", scenes, "--json", out="ray", ray="local", **options),
        stdout=subprocess.PIPE,
    )
    killed, deadline = [], time.monotonic() + 300
    while not killed and driver.poll() is None and time.monotonic() < deadline:
        time.sleep(0.1)
        if Path("ray/runs/rgb-seed0/.lock").exists():
            children = psutil.Process(driver.pid).children(recursive=True)
            killed = [child.pid for child in children if "_on_worker" in "".join(child.cmdline())][
                :1
            ]
    os.kill(*killed, signal.SIGKILL)
    result = json.loads(driver.communicate(timeout=300)[0])
    alone = rgbdet.compare(scenes, "alone", **options)
    assert [arm["name"] for arm in result["arms"]] == ["RGB", "RGB-D", "RGB-D estimated"]
    assert [arm["AP"] for arm in result["arms"]] == pytest.approx(
        [arm["AP"] for arm in alone["arms"]], abs=3
    )


def test_device_and_precision_follow_capability(monkeypatch):
    monkeypatch.delenv("RGBDET_PRECISION")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for apple in (False, True):
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda apple=apple: apple)
        monkeypatch.setattr(torch.mps, "device_count", lambda apple=apple: int(apple))
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda apple=apple: apple)
        assert choose_device().type == ("mps" if apple else "cpu")
        assert has_bfloat16(torch.device("cpu")) == apple


@pytest.mark.parametrize(
    "more",
    [
        {"preset": "full"},
        RCNN,
        RCNN | {"detector": "solov2"},
        RCNN | {"detector": "faster-rcnn-c4", "fusion": "late"},
    ],
)
def test_every_detector_trains_and_predicts_in_bfloat16(scenes, quick, monkeypatch, more):
    monkeypatch.setenv("RGBDET_PRECISION", "bfloat16")
    small = {"steps": 1, "batch_size": 1, "size": 64, "subset": 2, "score_subset": 1}
    model = rgbdet.train(scenes, **quick | more | small)
    assert all(weight.isfinite().all() for weight in model.detector.parameters())


@pytest.mark.parametrize("tiles", [7, 600])
@pytest.mark.parametrize("kernel", [3, 5])
def test_winograd_equals_a_plain_conv_with_its_gradients(monkeypatch, tiles, kernel):
    monkeypatch.setattr("rgbdet.models.winograd.TILES_AT_ONCE", tiles)
    torch.manual_seed(0)
    shapes = (2, 6, 13, 10), (5, 6, kernel, kernel), 5
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    ours, plain = winograd(*inputs), torch.nn.functional.conv2d(*inputs, padding="same")
    torch.testing.assert_close(ours, plain, atol=1e-3, rtol=1e-4)
    gradients = (torch.autograd.grad(maps.sin().sum(), inputs) for maps in (ours, plain))
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-3)
