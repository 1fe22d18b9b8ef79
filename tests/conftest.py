import json
import os
import shutil
from pathlib import Path

import pytest

import rgbdet
from rgbdet.cli.main import main
from rgbdet.data.synthetic import write_synthetic

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["RGBDET_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["RGBDET_PRECISION"] = "float32"  # Tolerances must hold on every processor.


@pytest.fixture(autouse=True)
def private_folder(tmp_path, monkeypatch):
    """Default outputs go to `runs` in the working folder."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real data in ../shared/data is absent")
    return SHARED


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A rendered set that no test may change."""
    return write_synthetic(tmp_path_factory.mktemp("scenes"), train=16, val=10, size=(96, 128))


@pytest.fixture
def data(scenes, tmp_path):
    return Path(shutil.copytree(scenes, tmp_path / "data"))


@pytest.fixture(scope="session")
def tiny_dinov2(tmp_path_factory):
    """A DINOv2 with random weights, saved by transformers as the published ones are."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(
        hidden_size=32, num_hidden_layers=2, num_attention_heads=2, patch_size=14, image_size=56
    )
    folder = tmp_path_factory.mktemp("dinov2")
    model = Dinov2Model(config)
    for weight in model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def quick(tiny_dinov2):
    """Options under which a run takes about a second."""
    return {"backbone": str(tiny_dinov2), "size": 96, "steps": 3, "batch_size": 4, "device": "cpu"}


@pytest.fixture(scope="session")
def model(scenes, quick, tmp_path_factory):
    return rgbdet.train(scenes, tmp_path_factory.mktemp("run"), **quick | {"steps": 120})


@pytest.fixture
def shell(capsys):
    """Run the command. Gives its exit code, its output (parsed, after --json) and its errors."""

    def run(*arguments, **options):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        capsys.readouterr()
        code = main([*map(str, arguments), *flags])
        out, err = capsys.readouterr()
        return code, json.loads(out) if "--json" in arguments and out else out, err

    return run
