"""Prediction from an exported file works where PyTorch cannot be imported."""

import json
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

STORED = Path(__file__).with_name("stored")
GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
one_box (uint8[H, W, 3] image, float threshold, float[h, w] depth, float[3, 3] intrinsics)
    => (float[1, 4] boxes, int64[1] labels, float[1] scores) {
    boxes = Constant <value = float[1, 4] {10, 10, 40, 40}> ()
    labels = Constant <value = int64[1] {0}> ()
    scores = Constant <value = float[1] {0.9}> ()
}"""
SCRIPT = """
import json, sys
for name in "torch torchvision timm transformers safetensors huggingface_hub onnx".split():
    sys.modules[name] = None  # Importing it now raises ImportError.
import rgbdet
from rgbdet.cli.main import main

found = rgbdet.load("model.onnx").predict(sys.argv[1] + "/images/0020.jpg")
json.dump(found.to_records(), open("python.json", "w"))
formats = "pictures json csv coco yolo".split()
sys.exit(main(["predict", "model.onnx", sys.argv[1], "--out", "out", "--save", *formats]))
"""


def test_python_and_the_command_predict_positions(scenes):
    model = onnx.parser.parse_model(GRAPH)
    onnx.helper.set_model_props(model, {"run": (STORED / "run-3/run.json").read_text()})
    onnx.save(model, "model.onnx")
    subprocess.run([sys.executable, "-c", SCRIPT, scenes], check=True)
    (record,) = json.loads(Path("python.json").read_text())
    records = json.loads(Path("out/predictions.json").read_text())
    (twin,) = (one for one in records if one["image"].endswith("0020.jpg"))
    assert record["box"] == [10, 10, 40, 40]
    assert record["position_m"][2] > 0
    assert twin["position_m"] == pytest.approx(record["position_m"])
