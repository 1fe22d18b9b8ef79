"""From a decoded frame to detections, and from a folder to depth files."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import SIZE, seconds, show
from torchvision.models.detection import FasterRCNN
from training import peer_model

import rgbdet
from rgbdet.data.synthetic import render, write_synthetic
from rgbdet.models.devices import choose_device, has_bfloat16

SHARED = Path(__file__).resolve().parents[2] / "shared"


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


def estimation(folder):
    from transformers import pipeline

    name = SHARED / "models/nyu-depth-small"
    pictures = sorted(SHARED.glob("data/nyu17/images/*"))[:24]
    if not name.is_dir():
        return print("estimation: skipped, since ../shared is absent")
    (folder / "images").mkdir()
    for path in pictures:
        (folder / "images" / path.name).write_bytes(path.read_bytes())

    def ours():
        rgbdet.cache(clear=True)
        rgbdet.estimate_depth(folder / "images", folder / "ours", estimator=name)

    def peer():
        estimate = pipeline("depth-estimation", str(name), device=choose_device())
        for path, result in zip(pictures, estimate(list(map(str, pictures))), strict=True):
            millimetres = (1000 * result["predicted_depth"]).cpu().numpy().astype(np.uint16)
            Image.fromarray(millimetres).save(folder / f"{path.stem}.png")

    assert os.environ["RGBDET_CACHE"].startswith(str(folder))
    times = (time / len(pictures) for time in seconds(1, ours, peer))
    return show("depth estimate, an image of 544x416", *times, "the transformers pipeline")
