"""`closeup`: backbone, dense head, proposals, RoI head."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbdet.config.presets import FEWEST_CANDIDATES
from rgbdet.models.boxes import clip, vector
from rgbdet.models.closeup.dense_head import WIDTH, DenseHead, DenseOutput
from rgbdet.models.closeup.losses import dense_losses, mask_loss, roi_losses, semantic_loss
from rgbdet.models.closeup.matcher import mask_coverage, match_cells, match_rois
from rgbdet.models.closeup.postprocess import detections
from rgbdet.models.closeup.proposals import (
    NMS_ROUNDS,
    fixed_proposals,
    sample_rois,
    select_proposals,
)
from rgbdet.models.closeup.roi_head import RoiHead, RoiSources
from rgbdet.models.closeup.targets import PaddedTargets
from rgbdet.models.feature_cache import CachedBackbone
from rgbdet.models.interface import Detector, ModelSpec
from rgbdet.models.layers import channel_dropout
from rgbdet.structures.batch import GRID, Batch, Losses, RawDetections

ROI_SCORE_WEIGHT = 0.7
"""A score is the geometric mean of both stages' scores, with this weight on the second."""
MOST_RAISED = 2
"""With `prune`, a score is at most this times the first stage's, so weak proposals need no RoI."""
FEATURE_DROPOUT = 0.1
REFINEMENTS = 2


class CloseUpDetector(Detector):
    static_proposals: int | None = None
    """If set, it looks at just this many, and all shapes are fixed."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        recipe = spec.recipe
        self.classes, self.masks, self.nms = spec.classes, spec.masks, recipe.nms
        self.anchored = recipe.matcher == "mask"
        # With anchor points, overlapping proposals can stand for different objects.
        self.proposal_iou = (0.6 if recipe.prune else 0.7) if self.anchored else 0.55
        self.prune = recipe.prune
        self.min_proposals = recipe.candidates or FEWEST_CANDIDATES
        self.max_proposals = max(self.min_proposals, recipe.max_candidates)
        self.feature_extractor = CachedBackbone(spec.backbone(), recipe.backbone_rate == 0)
        self.dense_head = DenseHead(self.feature_extractor.channels, self.classes)
        self.roi_head = RoiHead(self.classes, self.masks, self.anchored)
        if self.masks:
            self.classify_cells = nn.Conv2d(WIDTH, self.classes + 1, 1)
        # Built last, so that one seed gives an RGB model and its RGB-D twin the same start.
        if spec.fusion.uses_depth:
            self.roi_head.add_depth(spec.fusion, spec.depth_channels)

    def first_stage(self, batch: Batch) -> tuple[DenseOutput, RoiSources]:
        features = self.feature_extractor(batch)
        if self.training:
            features = channel_dropout(features, batch.random(features.shape[1]), FEATURE_DROPOUT)
        dense = self.dense_head(features)
        limits = torch.stack([vector(size[::-1], features) for size in batch.sizes])
        return dense, RoiSources(batch.image.float(), batch.depth, dense.features, limits)

    def loss(self, batch: Batch) -> Losses:
        dense, sources = self.first_stage(batch)
        targets, coverage = PaddedTargets.of(batch.targets, self.classes), None
        if self.anchored:
            coverage = mask_coverage(batch.targets, targets.boxes.shape[1], dense.features)
        match = match_cells(dense, targets, coverage)
        rois = sample_rois(dense, match, targets, batch, self.proposal_iou)
        boxes = clip(rois.boxes, sources.limits)
        output = self.roi_head(sources, boxes, dense.centres[rois.cells])
        objects, matched = match_rois(boxes, targets, rois.objects if self.anchored else None)

        losses = dense_losses(dense, match, targets)
        losses |= roi_losses(output, boxes, objects, matched, targets)
        if self.masks:
            losses["cells"] = semantic_loss(self.classify_cells(dense.features), batch.targets)
            losses["mask"] = mask_loss(output, objects, matched, batch.targets)
        return losses

    def predict(self, batch: Batch) -> list[RawDetections]:
        dense, sources = self.first_stage(batch)
        images = range(len(batch.sizes))
        return [self._predict_one(dense, sources, index, batch.min_score) for index in images]

    def _predict_one(
        self, dense: DenseOutput, sources: RoiSources, index: int, min_score: float | Tensor
    ) -> RawDetections:
        sources = sources.of_image(index)
        logits, boxes = dense.logits[index], dense.boxes[index]
        if self.static_proposals:
            cells = fixed_proposals(dense, self.static_proposals, self.proposal_iou, NMS_ROUNDS)
            cells = cells[index]
        else:
            counts = self.min_proposals, self.max_proposals
            least = min_score ** (1 / (1 - ROI_SCORE_WEIGHT))  # Even with a perfect second score.
            least = min_score / MOST_RAISED if self.prune else least
            cells = select_proposals(logits, boxes, *counts, self.proposal_iou, least)
        boxes = clip(boxes[cells][None], sources.limits)
        for _ in range(REFINEMENTS):
            output = self.roi_head(sources, boxes, dense.centres[cells][None])
            boxes = clip(output.boxes, sources.limits)
        scores = logits[cells].sigmoid() ** (1 - ROI_SCORE_WEIGHT)
        scores, masks = scores * output.logits[0].sigmoid() ** ROI_SCORE_WEIGHT, None
        if self.masks:
            masks = output.masks[0].sigmoid()
            scores = scores * self.roi_head.maskness(masks)[:, None]
        if self.prune:
            scores = scores.minimum(MOST_RAISED * logits[cells].sigmoid())
        rois = boxes[0], masks, output.windows[0], sources.limits[0]
        return detections(scores, *rois, self.nms, None if self.static_proposals else min_score)

    def shared_map(self) -> tuple[nn.Module, int, int]:
        return self.dense_head.mix, WIDTH, GRID
