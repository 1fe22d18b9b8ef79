"""Pascal VOC's matching: each detection tries only the object that it overlaps most."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rgbdet.evaluation.matches import VOC07_RECALLS, ClassMatches, Matches
from rgbdet.structures import Detections


def overlaps(found: Detections, truth: Detections) -> np.ndarray:
    """(D, G) box IoU; against a crowd, the share of the detection that lies in it."""
    a, b = found.boxes[:, None], truth.boxes[None]
    shared = (
        (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(2)
    )
    own, other = ((boxes[..., 2:] - boxes[..., :2]).prod(2) for boxes in (a, b))
    crowd = False if truth.crowd is None else truth.crowd
    return shared / np.where(crowd, own, own + other - shared).clip(1e-9)


def judge(found: Detections, truth: Detections, iou: float) -> tuple[np.ndarray, np.ndarray]:
    """For each detection, whether it is a hit and whether it is excused."""
    hit, excused = np.zeros((2, len(found)), bool)
    table = overlaps(found, truth) * (found.labels[:, None] == truth.labels)
    if truth.crowd is not None:  # A crowd only takes what no single object would.
        table[:, truth.crowd] *= ~(table[:, ~truth.crowd] >= iou).any(1, keepdims=True)
    ignored, taken = truth.ignored, set()
    for row in np.argsort(-found.scores, kind="stable") if len(truth) else ():
        if table[row, best := table[row].argmax()] >= iou:
            hit[row], excused[row] = not ignored[best] and best not in taken, ignored[best]
            taken.add(best)
    return hit, excused


def voc_matches(
    truth: Sequence[Detections], found: Sequence[Detections], eleven_points: bool, iou: float = 0.5
) -> Matches:
    """VOC counts pixels inclusively. Its reader widens each box by one, so plain areas do that."""
    judged = [judge(f, t, iou) for f, t in zip(found, truth, strict=True)]
    hit, excused = (np.concatenate(column) for column in zip(*judged, strict=True))
    images = np.arange(len(found)).repeat([len(objects) for objects in found])
    labels = np.concatenate([objects.labels for objects in found])
    order = np.argsort(-np.concatenate([objects.scores for objects in found]), kind="stable")
    counted = [objects.labels[~objects.ignored] for objects in truth]
    homes, true_labels = (
        np.arange(len(truth)).repeat(list(map(len, counted))),
        np.concatenate(counted),
    )
    classes = []
    for label in range(len(truth[0].classes)):
        own = order[labels[order] == label]
        classes.append(
            ClassMatches(
                images[own], hit[None, own], excused[None, own], homes[true_labels == label]
            )
        )
    return Matches(classes, VOC07_RECALLS if eleven_points else None)
