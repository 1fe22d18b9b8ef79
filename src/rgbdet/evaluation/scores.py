"""All scores of one set of predictions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rgbdet.data.frames.frame import Frame
from rgbdet.data.training_data import has_masks
from rgbdet.evaluation.coco import COCO_LIMIT, CocoScores, Shape, detection_limit
from rgbdet.evaluation.matches import Matches
from rgbdet.evaluation.voc import voc_matches
from rgbdet.structures import Detections

METRIC_NAMES = {
    "coco": "box AP",
    "mask": "mask AP",
    "voc": "VOC AP (all points)",
    "voc07": "VOC AP (11 points)",
}


def in_id_order(frames: Sequence[Frame]) -> list[Frame]:
    """The order in which COCO's own code ranks equal scores."""
    return sorted(frames, key=lambda frame: (isinstance(frame.id, str), frame.id))


def truth_of(frames: Sequence[Frame]) -> tuple[list[Detections], list[tuple[int, int]]]:
    return [f.truth for f in frames if f.truth is not None], [f.size for f in frames if f.size]


def has_objects(frames: Sequence[Frame]) -> bool:
    """Whether any object counts, so that AP is defined."""
    return any(frame.truth and not frame.truth.ignored.all() for frame in frames)


def match(frames: Sequence[Frame], found: Sequence[Detections], metric: str) -> Matches:
    """`metric` is a key of METRIC_NAMES."""
    truth, sizes = truth_of(frames)
    if metric.startswith("voc"):
        return voc_matches(truth, found, eleven_points=metric == "voc07")
    return CocoScores(truth, found, sizes, "mask" if metric == "mask" else "box").matches()


def score(
    frames: Sequence[Frame], found: Sequence[Detections], voc_iou: float = 0.5
) -> dict[str, Any]:
    """In percent: `box`, `mask` if both sides have masks, `voc`, and box AP `per_class`.

    Where the data needs more than COCO's 100 detections, `max_detections` is the limit that was
    used, and `box` and `mask` hold COCO's own figure as `AP_at_100`.
    """
    truth, sizes = truth_of(frames)
    names = [category.name for category in truth[0].classes]
    scores: dict[str, Any] = {"images": len(frames)}
    shapes: dict[Shape, str] = {"box": "per_class"}
    if has_masks(list(frames)) and any(objects.masks is not None for objects in found):
        shapes["mask"] = "per_class_mask"
    limit = detection_limit(truth)
    for shape, key in shapes.items():
        scores[shape], per_class = CocoScores(truth, found, sizes, shape, limit).summary()
        scores[key] = dict(zip(names, per_class, strict=True))
        if limit > COCO_LIMIT:
            coco, _ = CocoScores(truth, found, sizes, shape, COCO_LIMIT).summary()
            scores[shape] |= {"AP_at_100": coco["AP"], "AR100": coco["AR100"]}
            scores["max_detections"] = limit
    voc, once = voc_matches(truth, found, True, voc_iou), np.ones((1, len(frames)), np.uint8)
    scores["voc"] = {
        "iou": voc_iou,
        "AP_11_point": float(voc.ap(once)[0]),
        "AP_all_points": float(Matches(voc.classes, None).ap(once)[0]),
    }
    return scores
