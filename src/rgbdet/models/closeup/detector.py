"""The two stages joined."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torchvision.ops import batched_nms, nms

from rgbdet.config.presets import FEWEST_CANDIDATES
from rgbdet.models.boxes import clip, vector
from rgbdet.models.closeup.dense import WIDTH, Dense, DenseHead, dense_losses
from rgbdet.models.closeup.look import CloseUp, Scene
from rgbdet.models.closeup.teaching import cell_loss, closeup_losses, practice_boxes
from rgbdet.models.closeup.truth import Truth, pick
from rgbdet.models.feature_cache import CachedBackbone
from rgbdet.models.interface import MAX_DETECTIONS, Detector, ModelSpec
from rgbdet.models.layers import channel_dropout
from rgbdet.structures.batch import GRID, Batch, Losses, RawDetections
from rgbdet.structures.sizes import smaller

CANDIDATE_IOU, FINAL_IOU = 0.55, 0.55
CLOSEUP_SHARE = 0.7
FEATURE_DROPOUT = 0.1


class CloseUpDetector(Detector):
    def __init__(self, model_spec: ModelSpec) -> None:
        super().__init__()
        self.classes, self.masks = model_spec.classes, model_spec.masks
        self.candidates = model_spec.recipe.candidates or FEWEST_CANDIDATES
        self.frozen = CachedBackbone(model_spec.backbone(), model_spec.recipe.backbone_rate == 0)
        self.dense = DenseHead(self.frozen.channels, self.classes)
        self.closeup = CloseUp(self.classes, self.masks)
        # Built last, so that one seed gives an RGB model and its RGB-D twin the same start.
        if model_spec.fusion.uses_depth:
            self.closeup.fuse(model_spec.fusion, model_spec.depth_channels)

    def loss(self, batch: Batch) -> Losses:
        dense, scene = self.survey(batch)
        truth = Truth.of(batch.targets, self.classes)
        with torch.no_grad():
            candidates = pick(dense.boxes, _candidates(dense, 20))
            boxes = clip(practice_boxes(candidates, truth, batch), scene.limits)
        look = self.closeup(scene, boxes)
        losses = dense_losses(dense, truth)
        if self.masks:
            losses["cells"] = cell_loss(self.closeup.refined.classify_cells(dense.features), batch)
        return losses | closeup_losses(look, boxes, truth, batch.targets, self.masks)

    def predict(self, batch: Batch) -> list[RawDetections]:
        dense, scene = self.survey(batch)
        cells = _candidates(dense, self.candidates)
        boxes = clip(pick(dense.boxes, cells), scene.limits)
        for _ in range(2):
            look = self.closeup(scene, boxes)
            boxes = clip(look.boxes, scene.limits)
        scores = pick(dense.logits, cells).sigmoid() ** (1 - CLOSEUP_SHARE)
        scores, masks = scores * look.logits.sigmoid() ** CLOSEUP_SHARE, look.masks.sigmoid()
        if self.masks:
            scores = scores * self.closeup.refined.certainty(masks)[..., None]
        found, most = [], max(MAX_DETECTIONS, self.candidates)
        for index in range(len(batch.sizes)):
            best, flat = scores[index].flatten().topk(min(4 * most, self.candidates * self.classes))
            rows, labels = flat // self.classes, flat % self.classes
            keep = batched_nms(boxes[index][rows], best, labels, FINAL_IOU)[:most]
            rows = rows[keep]
            own = masks[index][rows] if self.masks else None
            windows = look.windows[index][rows]
            found.append(RawDetections(boxes[index][rows], labels[keep], best[keep], own, windows))
        return found

    def shared_map(self) -> tuple[nn.Module, int, int]:
        return self.dense.mix, WIDTH, GRID

    def survey(self, batch: Batch) -> tuple[Dense, Scene]:
        features = self.frozen(batch)
        if self.training:
            features = channel_dropout(features, batch.random(features.shape[1]), FEATURE_DROPOUT)
        dense = self.dense(features)
        limits = torch.stack([vector(size[::-1], features) for size in batch.sizes])
        return dense, Scene(batch.image.float(), batch.depth, dense.features, limits)


def _candidates(dense: Dense, count: int) -> Tensor:
    """(B, count) cells with distinct boxes, best first. A shortfall repeats the best ones."""
    scores, cells = dense.logits.amax(2).topk(smaller(dense.logits.shape[1], 10 * count))
    chosen = []
    for boxes, score, cell in zip(pick(dense.boxes, cells), scores, cells, strict=True):
        keep = nms(boxes, score, CANDIDATE_IOU)
        chosen.append(cell[keep[torch.arange(count, device=keep.device) % keep.shape[0]]])
    return torch.stack(chosen)
