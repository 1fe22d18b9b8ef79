"""From one image's refined RoIs to its detections."""

from __future__ import annotations

import torch
from torch import Tensor
from torchvision import ops

from rgbdet.models.boxes import iou
from rgbdet.models.closeup.proposals import NMS_ROUNDS, at_least, survivors
from rgbdet.models.head_sizes import MAX_DETECTIONS
from rgbdet.models.solo.matrix_nms import decayed
from rgbdet.structures.batch import RawDetections
from rgbdet.structures.sizes import larger, smaller

BOX_NMS_IOU = 0.55
MATRIX_NMS_SIGMA = 4.0
MASK_CELLS = 64
"""Masks are compared on a grid of this side over the image."""


def detections(
    scores: Tensor,
    boxes: Tensor,
    masks: Tensor | None,
    windows: Tensor,
    limits: Tensor,
    nms: str,
    min_score: float | Tensor | None,
) -> RawDetections:
    """scores: (K, classes). limits: the image's width and height. nms: as `Recipe.nms`.

    min_score: None keeps all shapes fixed.
    """
    rois, classes = scores.shape
    most = larger(rois, MAX_DETECTIONS)
    best, flat = scores.flatten().topk(smaller(4 * most, rois * classes))
    if min_score is not None:
        hopeful = at_least(best, min_score)
        best, flat = best[hopeful], flat[hopeful]
    rows, labels = flat // classes, flat % classes
    if nms == "hard" and min_score is not None:
        # Not `batched_nms`, which branches on the number of boxes and so cannot be exported.
        apart = boxes[rows] + labels[:, None] * (boxes[rows].max() + 1)
        keep = ops.nms(apart, best, BOX_NMS_IOU)[:most]
    else:
        overlap = iou(boxes[:, None], boxes[None])
        if masks is not None and nms == "matrix":
            overlap = _mask_overlap(masks, windows / limits.repeat(2), overlap)
        overlap = overlap.index_select(0, rows).index_select(1, rows)
        if nms == "matrix":
            best = decayed(best, overlap, labels, MATRIX_NMS_SIGMA)
        else:
            best = best * survivors(
                (overlap > BOX_NMS_IOU) & (labels == labels[:, None]), NMS_ROUNDS
            )
        keep = best.topk(smaller(best.shape[0], most)).indices
    rows = rows[keep]
    own = None if masks is None else masks[rows]
    return RawDetections(boxes[rows], labels[keep], best[keep], own, windows[rows])


def _mask_overlap(masks: Tensor, windows: Tensor, box_iou: Tensor) -> Tensor:
    """(K, K). Objects in a pile have overlapping boxes, but distinct masks.

    It is the mean of the IoU and of the share of the smaller mask, so that a part of an object
    counts as its duplicate. windows: (K, 4) as shares of the image.
    """
    centres = (torch.arange(MASK_CELLS, device=masks.device) + 0.5) / MASK_CELLS
    steps = torch.arange(masks.shape[1], device=masks.device)
    low, high = windows[:, :2, None], windows[:, 2:, None]
    at = (centres - low) * masks.shape[1] / (high - low) - 0.5
    across, down = (1 - (at[..., None] - steps).abs()).clamp_min(0).unbind(1)
    cells = (down @ masks @ across.transpose(1, 2) > 0.5).flatten(1).float()
    # The boxes count as a few cells, and so decide for masks that are too small for the grid.
    shared, areas = cells @ cells.t() + 4 * box_iou, cells.sum(1) + 4
    union, least = areas[:, None] + areas - shared, torch.minimum(areas[:, None], areas)
    return (shared / union + shared / least) / 2
