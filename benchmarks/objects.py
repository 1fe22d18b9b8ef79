"""3D IoU, IDF1 and times, for the tables of docs/objects.md.

Usage: objects.py DATA [MODEL]. DATA holds ycbv and washington-table. MODEL knows the latter.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import solids
from scipy.optimize import linear_sum_assignment

import rgbdet
from rgbdet.inference.selection import box_iou

SEEDS = range(1000, 1060)
"""Rendered scenes. The constants of the fit were chosen on the seeds below 100."""


def labelled(folder):
    """Each image's path, depth and annotations."""
    document = json.loads((folder / "labels.json").read_text())
    for image in document["images"]:
        path = folder / "images" / image["file_name"]
        depth = rgbdet.read_depth(folder / f"depth/{path.stem}.png", camera=folder / "camera.json")
        yield path, depth, [a for a in document["annotations"] if a["image_id"] == image["id"]]


def ycbv(folder):
    for _, depth, objects in labelled(folder):
        columns = ([a["box3d"][key] for a in objects] for key in ("centre", "size", "rotation"))
        yield [a["segmentation"] for a in objects], depth, rgbdet.Boxes3D(*map(np.array, columns))


def mean_ious(scenes):
    """From masks, from their 2D boxes alone, and of `position_m` with `size_m` as a box."""
    ious = []
    for masks, depth, truth, *_ in scenes:
        found = rgbdet.locate(masks, depth)
        alone = rgbdet.locate(None, depth, boxes=found.boxes)
        plain = rgbdet.Boxes3D(found.positions, found.sizes, np.tile(np.eye(3), (len(found), 1, 1)))
        ious.append([solids.iou_3d(own, truth) for own in (found.boxes3d, alone.boxes3d, plain)])
    return np.hstack(ious)


def idf1(truths, tracks):
    """Ristani et al.'s, at an IoU of 0.5. Each frame of either is its boxes and their ids."""
    shared = np.zeros(
        [1 + max(ids.max(initial=0) for _, ids in frames) for frames in (truths, tracks)]
    )
    for (true_boxes, true_ids), (boxes, ids) in zip(truths, tracks, strict=True):
        rows, columns = np.nonzero(box_iou(true_boxes, boxes) >= 0.5)
        shared[true_ids[rows], ids[columns]] += 1
    total = sum(len(ids) for _, ids in (*truths, *tracks))
    return 2 * shared[linear_sum_assignment(-shared)].sum() / total


def washington(folder, one_class=False):
    """Each frame's true boxes, located, and their true ids."""
    for image, depth, objects in labelled(folder):
        boxes = np.array([a["bbox"] for a in objects], float).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        labels = None if one_class else [a["category_id"] for a in objects]
        found = rgbdet.locate(None, depth, boxes=boxes, labels=labels, image=image)
        yield found, np.array([a["track_id"] for a in objects], int)


def tracked(frames):
    tracker = rgbdet.Tracker()
    return [(found.boxes, tracker.update(found).track_ids) for found in frames]


def tracking(name, frames, truths):
    scores = [idf1(truths[::step], tracked(frames[::step])) for step in (1, 2, 4)]
    print(f"IDF1, {name}: {scores[0]:.3f}; every 2nd frame {scores[1]:.3f}, 4th {scores[2]:.3f}")


def milliseconds(work, items):
    start = time.process_time()
    for item in items:
        work(item)
    return 1000 * (time.process_time() - start) / len(items)


def main(data, model=None):
    for name, scenes in (
        ("ycbv", ycbv(data / "ycbv")),
        ("rendered", map(solids.scene, SEEDS)),
        ("rendered, no plane", (solids.scene(seed, table=False) for seed in SEEDS)),
    ):
        ious = mean_ious(scenes)
        line = "3D IoU, {}, {} objects: masks {:.3f}, 2D boxes {:.3f}, size_m {:.3f}"
        print(line.format(name, ious.shape[1], *ious.mean(1)))

    for name, one_class in (("true boxes, one class", True), ("true boxes", False)):
        frames, ids = zip(*washington(data / "washington-table", one_class), strict=True)
        truths = [(found.boxes, own) for found, own in zip(frames, ids, strict=True)]
        tracking(name, frames, truths)
    if model:
        images, depths = zip(*((found.source.image, found.depth) for found in frames), strict=True)
        tracking("detections", list(rgbdet.load(model).stream(images, depths)), truths)

    pairs = [(rgbdet.locate(masks, depth).masks, depth) for masks, depth, _ in ycbv(data / "ycbv")]
    pairs = [(masks.take(np.arange(15) % len(masks)), depth) for masks, depth in pairs]
    located = [rgbdet.locate(*pair) for pair in pairs]
    print(
        f"ms for 15 objects: positions {milliseconds(lambda p: rgbdet.locate(*p), pairs * 9):.1f}, "
        f"3D boxes {milliseconds(lambda found: found.boxes3d, located):.0f}; "
        f"tracking a frame {milliseconds(rgbdet.Tracker().update, frames):.1f}"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
