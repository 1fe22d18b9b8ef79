"""A dataset to choose settings on, made of another's training frames alone.

Usage: holdout.py DATA OUT [SCENES]. DATA has train.json, images, depth and camera.json. Every
fourth training frame becomes `val`. SCENES more are composed from those frames' own objects, for
data whose training frames are too tidy to tell models apart.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from rgbdet.config.options import DataOptions, Selection
from rgbdet.data.augmentation.frames import FrameCanvases
from rgbdet.data.augmentation.paste import compose
from rgbdet.data.dataset import open_dataset
from rgbdet.data.training_data import prepare
from rgbdet.structures import Masks


def part(document, images):
    ids = {image["id"] for image in images}
    annotations = [entry for entry in document["annotations"] if entry["image_id"] in ids]
    return document | {"images": images, "annotations": annotations}


def add_scenes(document, out, count):
    data = prepare(open_dataset(out), DataOptions(), Selection())
    canvases = FrameCanvases(data, data.scored, lambda size: size)
    for number in range(count):
        frame, name = data.scored[number % len(data.scored)], f"composed{number:03d}"
        layout, random = canvases.layout(frame), np.random.default_rng(number)
        scene = canvases.canvas(frame, layout, full_depth=True)
        scene = compose(scene, layout.plane, canvases.cutouts, 1.0, random)
        Image.fromarray(scene.image).save(out / f"images/{name}.jpg", quality=95)
        millimetres = (1000 * scene.depth.values).round().astype(np.uint16)
        Image.fromarray(millimetres).save(out / f"depth/{name}.png")
        height, width = scene.size
        image = {"id": 10**6 + number, "file_name": f"{name}.jpg", "height": height, "width": width}
        document["images"].append(image)
        for row, one in enumerate(scene.instances):
            box = [*one.box[:2], *(one.box[2:] - one.box[:2])]
            document["annotations"].append(
                {"id": 1000 * image["id"] + row, "image_id": image["id"], "bbox": box}
                | {"category_id": data.classes[one.label].id, "iscrowd": int(one.ignored)}
                | {"segmentation": Masks.from_pixels([one.mask], scene.size).rle(0)}
            )


if __name__ == "__main__":
    source, out = Path(sys.argv[1]), Path(sys.argv[2])
    whole = json.loads((source / "train.json").read_text())
    for folder in ("images", "depth"):
        (out / folder).mkdir(parents=True)
        stems = {Path(image["file_name"]).stem for image in whole["images"]}
        for path in (source / folder).iterdir():
            if path.stem in stems:
                shutil.copy(path, out / folder)
    shutil.copy(source / "camera.json", out)
    val = part(whole, whole["images"][3::4])
    train = part(whole, [image for image in whole["images"] if image not in val["images"]])
    (out / "train.json").write_text(json.dumps(train))
    (out / "val.json").write_text(json.dumps(val))
    if len(sys.argv) > 3:
        add_scenes(val, out, int(sys.argv[3]))
        (out / "val.json").write_text(json.dumps(val))
