"""The two stages joined."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import batched_nms, nms

from rgbdet.models.boxes import clip
from rgbdet.models.closeup.dense import WIDTH, Dense, DenseHead, dense_losses
from rgbdet.models.closeup.look import CloseUp, Scene
from rgbdet.models.closeup.teaching import closeup_losses, practice_boxes
from rgbdet.models.closeup.truth import Truth, pick
from rgbdet.models.detector import MAX_DETECTIONS, Blueprint, Detector
from rgbdet.models.frozen import FrozenFeatures
from rgbdet.structures.batch import GRID, Batch, Found

CANDIDATES = 50
CANDIDATE_IOU, FINAL_IOU = 0.55, 0.55
CLOSEUP_SHARE = 0.7
FEATURE_DROPOUT = 0.1


class CloseUpDetector(Detector):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.classes, self.masks = blueprint.classes, blueprint.masks
        self.frozen = FrozenFeatures(blueprint.backbone(), repr(blueprint.spec.settings))
        self.dense = DenseHead(self.frozen.channels, self.classes)
        self.closeup = CloseUp(self.classes, self.masks)
        # Built last, so that one seed gives an RGB model and its RGB-D twin the same start.
        if blueprint.fusion.uses_depth:
            self.closeup.fuse(blueprint.fusion, blueprint.depth_channels)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        dense, scene = self._survey(batch)
        truth = Truth.of(batch.targets, self.classes)
        with torch.no_grad():
            candidates = pick(dense.boxes, _candidates(dense, 20))
            boxes = clip(practice_boxes(candidates, truth), scene.limits)
        look = self.closeup(scene, boxes)
        return dense_losses(dense, truth) | closeup_losses(
            look, boxes, truth, batch.targets, self.masks
        )

    def predict(self, batch: Batch) -> list[Found]:
        dense, scene = self._survey(batch)
        cells = _candidates(dense, CANDIDATES)
        boxes = clip(pick(dense.boxes, cells), scene.limits)
        for _ in range(2):
            look = self.closeup(scene, boxes)
            boxes = clip(look.boxes, scene.limits)
        scores = pick(dense.logits, cells).sigmoid() ** (1 - CLOSEUP_SHARE)
        scores = scores * look.logits.sigmoid() ** CLOSEUP_SHARE

        found = []
        for index, table in enumerate(scores):
            best, flat = table.flatten().topk(min(4 * MAX_DETECTIONS, table.numel()))
            rows, labels = flat // self.classes, flat % self.classes
            keep = batched_nms(boxes[index, rows], best, labels, FINAL_IOU)[:MAX_DETECTIONS]
            rows = rows[keep]
            masks = look.masks[index, rows].sigmoid() if self.masks else None
            windows = look.windows[index, rows]
            found.append(Found(boxes[index, rows], labels[keep], best[keep], masks, windows))
        return found

    def shared_map(self) -> tuple[nn.Module, int, int]:
        return self.dense.mix, WIDTH, GRID

    def _survey(self, batch: Batch) -> tuple[Dense, Scene]:
        dense = self.dense(F.dropout2d(self.frozen(batch), FEATURE_DROPOUT, self.training))
        limits = dense.boxes.new_tensor(batch.sizes).flip(1)
        return dense, Scene(batch.image.float(), batch.depth, dense.features, limits)


def _candidates(dense: Dense, count: int) -> Tensor:
    """(B, count) cells with distinct boxes, best first. A shortfall repeats the best ones."""
    scores, cells = dense.logits.amax(2).topk(min(10 * count, dense.logits.shape[1]))
    chosen = []
    for boxes, score, cell in zip(pick(dense.boxes, cells), scores, cells, strict=True):
        keep = nms(boxes, score, CANDIDATE_IOU)
        chosen.append(cell[keep[torch.arange(count, device=keep.device) % len(keep)]])
    return torch.stack(chosen)
