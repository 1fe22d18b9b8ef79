"""The figures of docs/results.md that are times. Each peer is measured in the same run."""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import rgbdet
from rgbdet.data.synthetic import render, write_synthetic
from rgbdet.models.rcnn.pooling import RoiAlign

SIZE = 480, 640
INDEX = """
import sys, time
from rgbdet.data.dataset import open_dataset
start = time.perf_counter()
open_dataset(sys.argv[1]).require_labels()
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def seconds(work, repeats):
    """The median, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def show(name, ours, peer=None, peer_name=""):
    against = f"; {peer_name} {1000 * peer:.0f} ms, {peer / ours:.1f}x" if peer else ""
    print(f"{name}: {1000 * ours:.0f} ms{against}", flush=True)


def encodings(folder):
    _, metres, _ = render(np.random.default_rng(0), SIZE)
    depth = rgbdet.read_depth(metres * 3, camera=rgbdet.Camera.typical(SIZE))
    show("hha, 640x480", seconds(lambda: rgbdet.encode(depth, "hha"), 40))


def roi_align(folder):
    strides = 4, 8, 16, 32
    maps = [torch.randn(2, SIZE[0] // s, SIZE[1] // s, 256).permute(0, 3, 1, 2) for s in strides]
    corner = torch.rand(2, 512, 2) * 300
    boxes = list(torch.cat([corner, corner + 16 + torch.rand(2, 512, 2) * 170], 2))
    peer = torchvision.ops.MultiScaleRoIAlign(list("0123"), 7, 2)

    def both_ways(pool):
        leaves = [level.detach().requires_grad_() for level in maps]
        pool(leaves).square().sum().backward()

    show(
        "RoI Align, forward and backward, 1,024 boxes",
        seconds(lambda: both_ways(lambda m: RoiAlign(strides, 7)(m, boxes)), 3),
        seconds(
            lambda: both_ways(lambda m: peer(dict(zip("0123", m, strict=True)), boxes, [SIZE] * 2)),
            3,
        ),
        "torchvision",
    )


def prediction(folder):
    data = write_synthetic(folder / "scenes", train=4, val=2, size=SIZE)
    model = rgbdet.train(data, folder / "run", steps=1, preset="quick", device="cpu")
    image, depth, _ = render(np.random.default_rng(1), SIZE)
    camera = rgbdet.Camera.typical(SIZE)
    peer = torchvision.models.detection.fasterrcnn_resnet50_fpn(weights_backbone=None, min_size=480)
    peer = peer.eval().to(memory_format=torch.channels_last)
    show(
        "predict with depth, 640x480",
        seconds(lambda: model.predict(image, depth, camera=camera), 5),
        seconds(
            torch.inference_mode()(lambda: peer([torch.from_numpy(image).permute(2, 0, 1) / 255])),
            3,
        ),
        "torchvision's Faster R-CNN R50-FPN",
    )


def many_frames(root, count, layout):
    """Seven objects a frame. The pictures are links to a few files."""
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

    ours = seconds(lambda: rgbdet.evaluate(results, labels), 1)
    show("evaluate 50,000 results on 1,000 images", ours, seconds(peer, 1), "pycocotools")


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


if __name__ == "__main__":
    for part in (encodings, roi_align, prediction, scoring, indexing):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
