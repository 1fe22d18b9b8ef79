"""From a folder of images to depth files."""

import os
from pathlib import Path

import numpy as np
from PIL import Image
from timing import seconds, show

import rgbdet
from rgbdet.models.devices import choose_device

SHARED = Path(__file__).resolve().parents[2] / "shared"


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
            millimetres = (1000 * result["predicted_depth"]).round().cpu().numpy().astype(np.uint16)
            Image.fromarray(millimetres).save(folder / f"{path.stem}.png")

    assert os.environ["RGBDET_CACHE"].startswith(str(folder))
    times = (time / len(pictures) for time in seconds(1, ours, peer))
    show("depth estimate, an image of 544x416", *times, "the transformers pipeline")
    own, theirs = (
        np.stack([rgbdet.read_depth(home / f"{path.stem}.png").values for path in pictures])
        for home in (folder / "ours", folder)
    )
    errors = np.abs(own / theirs - 1)
    worst = errors.mean((1, 2)).max()
    return print(f"  depth differs by {errors.mean():.2%}, and by {worst:.2%} in the worst image")
