"""What an earlier release stored still opens, and gives what it gave then.

Weights are too large to keep, so they are drawn again from their stored names and shapes.
"""

import json
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import rgbdet

STORED = Path(__file__).with_name("stored")


def restore_weights(folder):
    weights = {}
    for name, shape in json.loads((folder / "shapes.json").read_text()).items():
        noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
        values = noise / np.sqrt(np.prod(shape[1:])) if len(shape) > 1 else 0.1 * noise
        values += len(shape) == 1 and name.endswith("weight")
        weights[name] = np.full(shape, 100.0) if "standardise" in name else values
    save_file(
        {k: np.array(v, np.float32) for k, v in weights.items()}, folder / "model.safetensors"
    )


def best_detections(folder):
    restore_weights(folder)
    found = rgbdet.load(folder, "cpu").predict(STORED / "run-1/frame.png", threshold=0)[:3]
    return np.column_stack([found.boxes, found.labels, 100 * found.scores, found.positions])


def some_depth(folder):
    restore_weights(folder)
    rgbdet.estimate_depth(STORED / "run-1/frame.png", "out", estimator=folder, device="cpu")
    return 10 * rgbdet.read_depth("out/frame.png").values[8::16, 8::16]


@pytest.mark.parametrize(
    ("name", "answer"),
    [*((f"run-{n}", best_detections) for n in "1234"), ("estimator-1", some_depth)],
)
def test_a_stored_model(name, answer):
    folder = Path(shutil.copytree(STORED / name, "run"))
    expected = json.loads((folder / "expected.json").read_text())
    assert answer(folder) == pytest.approx(np.array(expected), abs=0.1)


@pytest.mark.parametrize(
    ("name", "parts"),
    [("study-1", ["By class"]), ("study-2", ["By distance", "dark scene", "TIDE"])],
)
def test_a_stored_study(name, parts):
    folder = Path(shutil.copytree(STORED / name, "study"))
    page = Path(rgbdet.report(folder)["report"]).read_text("utf-8")
    assert all(part in page for part in ["95% interval", *parts])
    assert page.count("<img") == 4
    (folder / "study.json").write_text('{"format": 99}')
    with pytest.raises(rgbdet.RgbdetError, match=r"study.json.*format 99.*Upgrade"):
        rgbdet.report(folder)


def test_a_report_is_written_without_pytorch():
    shutil.copytree(STORED / "study-2", "study")
    code = "import rgbdet, sys; rgbdet.report('study'); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
