"""What an earlier release stored still opens, and gives what it gave then.

The run's weights are too large to keep, so they are drawn again from their stored names and shapes.
"""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import rgbdet
from rgbdet.study.report import write_report

STORED = Path(__file__).with_name("stored")


def restore_weights(folder):
    weights = {}
    for name, shape in json.loads((folder / "shapes.json").read_text()).items():
        noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
        values = noise / np.sqrt(np.prod(shape[1:])) if len(shape) > 1 else 0.1 * noise
        values += len(shape) == 1 and name.endswith("weight")
        weights[name] = np.full(shape, 100.0) if "standardise" in name else values
    save_file({k: v.astype(np.float32) for k, v in weights.items()}, folder / "model.safetensors")


def best_detections(folder):
    restore_weights(folder)
    found = rgbdet.load(folder, "cpu").predict(folder / "frame.png", threshold=0)[:3]
    return np.column_stack([found.boxes, found.labels, 100 * found.scores, found.positions])


def test_a_run_of_format_1():
    folder = Path(shutil.copytree(STORED / "run-1", "run"))
    expected = json.loads((folder / "expected.json").read_text())
    assert best_detections(folder) == pytest.approx(np.array(expected), abs=0.1)


def test_a_study_of_format_1():
    page = write_report(Path(shutil.copytree(STORED / "study-1", "study"))).read_text("utf-8")
    assert "95% interval" in page
    assert page.count("<img") == 4
