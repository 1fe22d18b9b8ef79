"""Each detector and each fusion really learns a tiny set. All but one are in the slow tier."""

import pytest

import rgbdet
from rgbdet.data.synthetic import write_synthetic
from rgbdet.models.fusions import FUSIONS

SMALL = {"backbone": "test_resnet", "pretrained": False, "heads": "light"}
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


@pytest.mark.slow
@pytest.mark.parametrize(("detector", "fusion", "size", "steps"), CASES)
def test_learns_two_frames(tmp_path, monkeypatch, detector, fusion, size, steps):
    for module in ("heads", "assignment", "detector"):  # Such small pictures need no finer grids.
        monkeypatch.setattr(f"rgbdet.models.solo.{module}.GRIDS", (20, 12, 8, 4, 4))
    data = write_synthetic(tmp_path / "data", train=2, val=1, size=(96, 128), seed=1)
    options = SMALL | {"detector": detector, "fusion": fusion, "steps": steps, "batch_size": 1}
    options |= {"learning_rate": 1e-3, "depth_dropout": 0, "size": size}
    model = rgbdet.train(data, **options)
    scores = rgbdet.evaluate(model, data, split="train")
    assert scores["box"]["AP50"] > 70
    assert not model.run.masks or scores["mask"]["AP50"] > 70
