import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import rgbdet
from rgbdet.cli.main import main
from rgbdet.data.synthetic import write_synthetic

if os.environ.get("PYTEST_XDIST_WORKER"):  # Before PyTorch loads: each worker keeps to one core.
    os.environ["OMP_NUM_THREADS"] = "1"

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["RGBDET_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["RGBDET_PRECISION"] = "float32"  # Unless a test asks for `precision`.


@pytest.fixture(params=["float32", "bfloat16"])
def precision(request, monkeypatch):
    """Runs a test at both. Keep it small: many CPUs only emulate bfloat16."""
    monkeypatch.setenv("RGBDET_PRECISION", request.param)
    return request.param


@pytest.fixture
def traced_export(monkeypatch):
    """For tests that only need some exported file: `torch.export` takes ten times as long."""
    from rgbdet.exporting import torch_export, torchscript

    monkeypatch.setattr(torch_export, "export_stage", torchscript.export_stage)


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
def tiny_estimator(tmp_path_factory):
    """A Depth Anything with random weights, saved by transformers as the published ones are."""
    import torch
    import transformers

    torch.manual_seed(0)
    backbone = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=4, num_attention_heads=2, patch_size=14, image_size=56,
        out_indices=[1, 2, 3, 4], reshape_hidden_states=False,
    )  # fmt: skip
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone, reassemble_hidden_size=16, neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8, head_hidden_size=8, initializer_range=0.15,
    )  # fmt: skip
    model = transformers.DepthAnythingForDepthEstimation(config)
    folder = tmp_path_factory.mktemp("hub")
    model.head.conv3.bias.data += 20
    model.save_pretrained(folder)
    transformers.DPTImageProcessor(
        size={"height": 70, "width": 70}, keep_aspect_ratio=True, ensure_multiple_of=14
    ).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def quick(tiny_dinov2):
    """Options under which a run takes about a second."""
    small = {"backbone": str(tiny_dinov2), "size": 96, "steps": 3, "batch_size": 4}
    return small | {"preset": "quick", "device": os.environ.get("RGBDET_TEST_DEVICE", "cpu")}


@pytest.fixture(scope="session")
def model(scenes, quick, tmp_path_factory):
    return rgbdet.train(scenes, tmp_path_factory.mktemp("run"), **quick | {"steps": 120})


def with_code(config):
    """A transformers config that names a kernel and classes of its own, in its backbone's too."""
    code = {
        "attn_implementation": "nobody/kernel",
        "experts_implementation": "nobody/kernel",
        "use_kernels": True,
        "auto_map": {"AutoBackbone": "own.Model", "AutoModelForObjectDetection": "own.Model"},
    }
    return config | code | {"backbone_config": config["backbone_config"] | code}


@pytest.fixture
def no_kernels(monkeypatch):
    """Fails the test where transformers would fetch a kernel."""
    from transformers import modeling_utils
    from transformers.integrations import hub_kernels

    def fail(*_, **__):
        pytest.fail("transformers was asked for a kernel")

    monkeypatch.setattr(hub_kernels, "get_kernel", fail)
    monkeypatch.setattr(modeling_utils, "kernelize", fail, raising=False)


def words(*arguments, **options):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    return [*map(str, arguments), *flags]


@pytest.fixture
def shell(capsys):
    """Run the command. Gives its exit code, its output (parsed, after --json) and its errors."""

    def run(*arguments, **options):
        capsys.readouterr()
        code = main(words(*arguments, **options))
        out, err = capsys.readouterr()
        return code, json.loads(out) if "--json" in arguments and out else out, err

    return run


@pytest.fixture
def command():
    """The command line of a new process."""

    return lambda *given, **options: [sys.executable, "-m", "rgbdet", *words(*given, **options)]
