"""Pascal VOC's matching: each detection tries only the object that it overlaps most."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rgbdet.evaluation.matches import VOC07_RECALLS, ClassMatches, Matches
from rgbdet.inference.selection import box_iou
from rgbdet.structures import Detections


def match_image(found: Detections, truth: Detections, iou: float) -> tuple[np.ndarray, ...]:
    """For each detection: whether it is a hit, whether it is ignored, and the object it tried."""
    hit, ignored = np.zeros((2, len(found)), bool)
    table = box_iou(found.boxes, truth.boxes, truth.crowd) * (found.labels[:, None] == truth.labels)
    if truth.crowd is not None:  # A crowd only takes what no single object would.
        table[:, truth.crowd] *= ~(table[:, ~truth.crowd] >= iou).any(1, keepdims=True)
    skipped, taken = truth.ignored, set()
    tried = table.argmax(1) if len(truth) else np.zeros(len(found), int)
    order = np.argsort(-found.scores, kind="stable")
    for row in order[(table >= iou).any(1)[order]]:
        best = tried[row]
        hit[row], ignored[row] = not skipped[best] and best not in taken, skipped[best]
        taken.add(best)
    return hit, ignored, tried


def match_images(
    found: Sequence[Detections], truth: Sequence[Detections], iou: float
) -> list[np.ndarray]:
    """`match_image` for each image, joined in their order."""
    each = [match_image(f, t, iou) for f, t in zip(found, truth, strict=True)]
    return [np.concatenate(column) for column in zip(*each, strict=True)]


def voc_matches(
    truth: Sequence[Detections], found: Sequence[Detections], eleven_points: bool, iou: float = 0.5
) -> Matches:
    """VOC counts pixels inclusively. Its reader widens each box by one, so plain areas do that."""
    hit, ignored, tried = match_images(found, truth, iou)
    images, true_images = (np.arange(len(s)).repeat(list(map(len, s))) for s in (found, truth))
    labels, true_labels = (np.concatenate([own.labels for own in s]) for s in (found, truth))
    order = np.argsort(-np.concatenate([objects.scores for objects in found]), kind="stable")
    counted = ~np.concatenate([objects.ignored for objects in truth])
    matched = (np.searchsorted(true_images, images) + tried) * hit
    classes = []
    for label in range(len(truth[0].classes)):
        own, true = order[labels[order] == label], np.flatnonzero(counted & (true_labels == label))
        flags = hit[None, own], ignored[None, own]
        classes.append(
            ClassMatches(images[own], *flags, true_images[true], own, matched[None, own], true)
        )
    return Matches(classes, VOC07_RECALLS if eleven_points else None)
