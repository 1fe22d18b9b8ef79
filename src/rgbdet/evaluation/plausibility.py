"""Checks that another tool's results mean what they seem to. Their faults would score silently."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import bdtrc

from rgbdet.base.errors import RgbdetError
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.subset import spread_evenly
from rgbdet.evaluation.scores import truth_of
from rgbdet.inference.selection import box_iou
from rgbdet.structures import Detections

SAMPLED_FRAMES = 200
LARGEST_SHARE = 1.5
# Each matrix turns a bbox of that layout into x1, y1, x2, y2.
OTHER_LAYOUTS = {
    "corners (x1, y1, x2, y2)": np.eye(4),
    "corners (y1, x1, y2, x2)": np.eye(4)[[1, 0, 3, 2]],
    "a centre and a size": np.kron([[1, 1], [-0.5, 0.5]], np.eye(2)),
}
HARD_FRAMES = 0.05  # The share of frames on which even a good detector may find nothing.
SIGNIFICANCE = 0.001
# Copies differ by no more than rounding to a tenth of a pixel and a hundredth of a score.
ROUNDING = np.array([0.11, 0.11, 0.11, 0.11, 0.006, 0.5])


def require_coco_boxes(path: Path, frames: Sequence[Frame], found: Sequence[Detections]) -> None:
    """Refuse boxes that are shares of the image, or fit the labels far better in another layout."""
    cure = "Write each bbox as x, y, width, height, in pixels from the image's top left corner."
    if 0 < max(np.abs(own.xywh).max(initial=0) for own in found) <= LARGEST_SHARE:
        raise RgbdetError(path, "its boxes are shares of the image's size", cure)
    fits, objects = np.zeros(1 + len(OTHER_LAYOUTS)), 0
    pairs = [(own, f.truth) for own, f in zip(found, frames, strict=True) if own and f.truth]
    for own, truth in spread_evenly(pairs, SAMPLED_FRAMES):
        truth = truth[~truth.ignored]
        best = own[np.argsort(-own.scores)[: 2 * len(truth)]]
        for n, boxes in enumerate([best.boxes, *(best.xywh @ m for m in OTHER_LAYOUTS.values())]):
            ious = box_iou(boxes, truth.boxes).max(0, initial=0)
            fits[n] += (2 * ious - 1).clip(0).sum()  # As in AP, only an IoU over 0.5 counts.
        objects += len(truth)
    if fits[1:].max() > 2 * fits[0] + max(1, 0.02 * objects):
        layout = list(OTHER_LAYOUTS)[fits[1:].argmax()]
        raise RgbdetError(path, f"its boxes fit the labels only when read as {layout}", cure)


def require_coverage(path: Path, frames: Sequence[Frame], found: Sequence[Detections]) -> None:
    """Refuse results that leave out images, since all their objects would count as missed.

    The format cannot tell a skipped image from one where nothing was found. So the empty images
    are tested against the detector's recall in the others, and for lying together at one end.
    """
    known = np.unique(np.concatenate([own.labels for own in found]))
    truth, _ = truth_of(frames)
    counts = np.array([np.isin(own.labels[~own.ignored], known).sum() for own in truth])
    rows = np.flatnonzero(counts)
    objects, detections = counts[rows], np.array(list(map(len, found)))[rows]
    empty = detections == 0
    total, missing = len(rows), int(empty.sum())
    if missing in (0, total):
        return
    # The first detection of an image says nothing about recall: without it the image is empty.
    further = (np.minimum(detections, objects) - 1)[~empty].sum()
    recall = further / ((objects - 1)[~empty].sum() + 1)
    surplus = np.median((detections - objects).clip(0)[~empty])
    expected = np.maximum((1 - recall) ** objects, HARD_FRAMES).mean() / (1 + surplus)
    too_many = bdtrc(missing - 1, total, expected) < SIGNIFICANCE

    at_one_end = int(max(empty.argmin(), empty[::-1].argmin()))
    chance = math.perm(missing, at_one_end) / math.perm(total, at_one_end)
    if too_many or (at_one_end > max(2, missing / 2) and chance < SIGNIFICANCE):
        raise RgbdetError(
            path,
            f"it seems to cover only part of the images: {missing} of the {total} with objects "
            f"have no result, such as id {frames[rows[empty.argmax()]].id}",
            "Run the detector on all of them. If it did find nothing there, lower its threshold, "
            "or give each such image one result with score 0.",
        )


def are_copies(first: Sequence[Detections], second: Sequence[Detections]) -> bool:
    """Whether two sets of results are equal but for order and rounding."""
    from scipy.spatial.distance import cdist

    for pair in zip(first, second, strict=True):
        a, b = (np.column_stack([own.boxes, own.scores, own.labels]) / ROUNDING for own in pair)
        if len(a) != len(b) or (len(a) and cdist(a, b, "chebyshev").min(1).max() > 1):
            return False
    return True
