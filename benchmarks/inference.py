"""From a decoded frame to detections."""

import subprocess
import sys

import numpy as np
import torch
from timing import SIZE, seconds, show
from torchvision.models.detection import FasterRCNN
from training import peer_model

import rgbdet
from rgbdet.data.synthetic import render, write_synthetic
from rgbdet.models.devices import choose_device, has_bfloat16


def prediction(folder):
    data = write_synthetic(folder / "scenes", train=8, val=2, size=SIZE)
    options = {"steps": 60, "batch_size": 2, "preset": "quick"}
    plain, fused = (rgbdet.train(data, folder / f, fusion=f, **options) for f in ("none", "add"))
    exported = rgbdet.load(rgbdet.export(fused)["file"])
    image, depth, _ = render(np.random.default_rng(1), SIZE)
    camera = rgbdet.Camera.typical(SIZE)
    device = choose_device()
    model = peer_model(FasterRCNN, 17).eval()

    @torch.inference_mode()
    def peer():
        with torch.autocast(device.type, torch.bfloat16, has_bfloat16(device)):
            model([torch.from_numpy(image).to(device).permute(2, 0, 1) / 255])[0]["boxes"].cpu()

    with_depth, without, onnx, theirs = seconds(
        9,
        lambda: fused.predict(image, depth, camera=camera),
        lambda: plain.predict(image),
        lambda: exported.predict(image, depth, camera=camera),
        peer,
    )
    for name, ours in (
        ("with depth", with_depth),
        ("RGB twin", without),
        ("with depth, ONNX", onnx),
    ):
        show(f"predict 640x480, {name}", ours, theirs, "torchvision's Faster R-CNN R50-FPN")
    print(f"depth adds {with_depth / without - 1:.0%}")
    for own in (fused.folder, exported.folder):
        line = [sys.executable, "-m", "rgbdet", "predict", own, data / "images/0001.jpg"]
        cold = seconds(
            3, lambda line=line: subprocess.run(line, cwd=folder, check=True, capture_output=True)
        )
        show(f"a new process, one image, from {own.suffix or 'the run'}", *cold)
