"""Indexing, encoding, scoring and resampling."""

import contextlib
import io
import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from plain_hha import plain_hha
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from timing import SIZE, seconds, show

import rgbdet
from rgbdet.data.synthetic import render

NYU_FRAME = Path(__file__).resolve().parents[2] / "shared/data/samples/hha"
INDEX = """
import sys, time
from rgbdet.data.dataset import open_dataset
start = time.perf_counter()
open_dataset(sys.argv[1]).require_labels()
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def encodings(folder):
    """A rendered frame with holes, and where it is at hand an NYU frame without and with them."""
    _, metres, _ = render(np.random.default_rng(0), SIZE)
    maps = {"rendered": rgbdet.read_depth(metres * 3, camera=rgbdet.Camera.typical(SIZE))}
    for path in sorted(NYU_FRAME.glob("*depth.png")):
        maps[f"NYU's {path.name}"] = rgbdet.read_depth(path, 0.0001, NYU_FRAME / "camera.json")
    for name, depth in maps.items():
        ours, peer = partial(rgbdet.encode, depth, "hha"), partial(plain_hha, depth)
        repeated, once = seconds(3, lambda ours=ours: [ours() for _ in range(50)], peer)
        show(f"hha, 640x480, {name}", repeated / 50, once, "plain NumPy and SciPy")
        print(f"  {np.mean(np.abs(ours() - peer()) <= 1):.2%} of values are within one level")


def many_frames(root, count, layout):
    """Seven objects a frame. The images are links to a few files."""
    for name in ("images", "depth", "labels"):
        (root / name).mkdir(parents=True)
    for number in range(count):
        for name, pixel in (("images", np.uint8([9, 9, 9])), ("depth", np.uint16(900))):
            path, first = (root / f"{name}/{n:06d}.png" for n in (number, number - number % 10_000))
            if path == first:
                Image.fromarray(np.full((48, 64, *pixel.shape), pixel)).save(path)
            else:
                os.link(first, path)
        if layout == "yolo":
            (root / f"labels/{number:06d}.txt").write_text("0 0.5 0.5 0.25 0.25\n" * 7)
        if layout == "voc":
            size = "<size><width>64</width><height>48</height></size>"
            sides = "<xmin>9</xmin><ymin>9</ymin><xmax>28</xmax><ymax>28</ymax>"
            objects = f"<object><name>thing</name><bndbox>{sides}</bndbox></object>" * 7
            (root / f"labels/{number:06d}.xml").write_text(
                f"<annotation>{size}{objects}</annotation>"
            )
    if layout == "coco":
        box = {"category_id": 1, "bbox": [8.5, 8, 20, 20], "area": 400, "iscrowd": 0}
        box["segmentation"] = [[8.5, 8, 28.5, 8, 28.5, 28, 8.5, 28]]
        document = {
            "images": [
                {"id": n, "file_name": f"{n:06d}.png", "width": 64, "height": 48}
                for n in range(count)
            ],
            "annotations": [{"id": n + 1, "image_id": n // 7} | box for n in range(7 * count)],
            "categories": [{"id": 1, "name": "thing"}],
        }
        (root / "labels.json").write_text(json.dumps(document))
    return root


def scoring(folder):
    labels = many_frames(folder / "scored", 1000, "coco") / "labels.json"
    random, results = np.random.default_rng(0), folder / "results.json"
    boxes = random.normal((8, 8, 20, 20), 3, (50_000, 4)).clip(1).tolist()
    rows = [
        {"image_id": n // 50, "category_id": 1, "bbox": b, "score": random.random()}
        for n, b in enumerate(boxes)
    ]
    results.write_text(json.dumps(rows))

    def peer():
        with contextlib.redirect_stdout(io.StringIO()):
            truth = COCO(labels)
            evaluation = COCOeval(truth, truth.loadRes(str(results)), "bbox")
            evaluation.evaluate()
            evaluation.accumulate()

    times = seconds(1, lambda: rgbdet.evaluate(results, labels), peer)
    show("evaluate 50,000 results on 1,000 images", *times, "pycocotools")


def indexing(folder):
    for layout in ("coco", "yolo", "voc"):
        for count in (10_000, 100_000):
            root = many_frames(folder / f"{layout}{count}", count, layout)
            elapsed, kilobytes = subprocess.check_output(
                [sys.executable, "-c", INDEX, root]
            ).split()
            print(
                f"index {count:,} frames, {layout}: "
                f"{float(elapsed):.1f} s, {int(kilobytes) >> 10} MB",
                flush=True,
            )


def verdict(folder):
    """The size of COCO's val2017: 80 classes, and 7 objects and 100 detections an image."""
    random, images = np.random.default_rng(0), 5000
    boxes = random.uniform((0, 0, 10, 10), (400, 300, 200, 150), (images, 7, 4)).round(1)
    labels = random.integers(80, size=(images, 7))
    document = {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(images)
        ],
        "annotations": [
            {
                "id": 7 * n + k + 1,
                "image_id": n,
                "category_id": int(label),
                "bbox": boxes[n, k].tolist(),
            }
            for (n, k), label in np.ndenumerate(labels)
        ],
        "categories": [{"id": n, "name": str(n)} for n in range(80)],
    }
    (folder / "data").mkdir()
    (folder / "data/val.json").write_text(json.dumps(document))
    for arm in "ab":
        near = np.arange(100) % 7
        found = (
            (boxes[:, near] + random.normal(0, 4 + np.arange(100)[:, None], (images, 100, 4)))
            .clip(1)
            .round(1)
        )
        named = np.where(
            random.random((images, 100)) < 0.8,
            labels[:, near],
            random.integers(80, size=(images, 100)),
        )
        rows = [
            {
                "image_id": n,
                "category_id": int(label),
                "bbox": found[n, k].tolist(),
                "score": round(random.random() / (1 + k // 7), 5),
            }
            for (n, k), label in np.ndenumerate(named)
        ]
        (folder / f"{arm}.json").write_text(json.dumps(rows))
    start = time.perf_counter()
    rgbdet.compare(folder / "data", folder / "out", results=[folder / "a.json", folder / "b.json"])
    show(
        "verdict and report, two arms of 500,000 results on 5,000 images",
        time.perf_counter() - start,
    )
