"""What both kinds of R-CNN share: propose, then classify and refine."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.models.detection.roi_heads import RoIHeads, maskrcnn_loss

from rgbdet.models.boxes import area
from rgbdet.models.devices import autocast
from rgbdet.models.interface import Detector
from rgbdet.models.padding import gather_rows
from rgbdet.models.rcnn import sampling
from rgbdet.models.rcnn.sampling import FOREGROUND, NEITHER, RcnnTargets
from rgbdet.structures.batch import Batch, Losses, Mean, RawDetections


class RoiHeads(RoIHeads):
    """`rois` are sampled for each training image, a quarter of them foreground."""

    def __init__(
        self,
        pool: nn.Module,
        head: nn.Module,
        width: int,
        classes: int,
        rois: int,
        score_threshold: float,
        nms: float,
        detections: int,
    ) -> None:
        predictor = FastRCNNPredictor(width, classes + 1)
        for layer, std in ((predictor.cls_score, 0.01), (predictor.bbox_pred, 0.001)):
            nn.init.normal_(layer.weight, std=std)
            nn.init.zeros_(layer.bias)
        super().__init__(
            pool, head, predictor, 0.5, 0.5, rois, 0.25, None, score_threshold, nms, detections
        )

    def losses(self, features: Any, proposals: list[Tensor], targets: RcnnTargets) -> Losses:
        matcher, sampler = self.proposal_matcher, self.fg_bg_sampler
        boxes = torch.cat([torch.stack(proposals), targets.boxes * targets.counted[..., None]], 1)
        kinds, rows = sampling.match(boxes, targets, matcher.low_threshold, matcher.high_threshold)
        columns, kinds = sampling.sample(
            kinds.masked_fill(area(boxes) <= 0, NEITHER),
            targets.batch,
            sampler.batch_size_per_image,
            sampler.positive_fraction,
        )
        boxes, rows = gather_rows(boxes, columns), rows.gather(1, columns)
        labels = torch.where(kinds == FOREGROUND, targets.labels.gather(1, rows), kinds)

        pooled = self.box_roi_pool(features, list(boxes), targets.batch.sizes)
        logits, deltas = autocast(lambda: self.box_predictor(self.box_head(pooled)), boxes)
        class_loss = F.cross_entropy(
            logits, labels.flatten(), ignore_index=NEITHER, reduction="sum"
        )
        deltas = gather_rows(deltas.unflatten(1, (-1, 4)), labels.view(-1, 1).clamp_min(0)).view_as(
            boxes
        )
        box_loss = sampling.box_loss(
            deltas, boxes, gather_rows(targets.boxes, rows), kinds, self.box_coder.weights
        )
        count = (kinds != NEITHER).sum()
        losses = {"classifier": Mean(class_loss, count), "box_reg": Mean(box_loss, count)}
        if self.has_mask():
            counts = (kinds == FOREGROUND).sum(1).tolist()
            chosen = (
                [own[:n] for own, n in zip(column, counts, strict=True)] for column in (boxes, rows)
            )
            losses["mask"] = Mean(self._mask_loss(features, targets, *chosen), sum(counts))
        return losses

    def _mask_loss(
        self, features: Any, targets: RcnnTargets, boxes: list[Tensor], rows: list[Tensor]
    ) -> Tensor:
        """Summed over the foreground `boxes`, whose objects are at `rows`."""
        pooled = self.mask_roi_pool(features, boxes, targets.batch.sizes)
        logits = autocast(lambda: self.mask_predictor(self.mask_head(pooled)), pooled)
        masks = [target.masks for target in targets.batch.targets]
        return len(logits) * maskrcnn_loss(logits, boxes, masks, list(targets.labels), rows)


class TwoStageDetector(Detector):
    heads: RoiHeads

    def first_stage(
        self, batch: Batch, targets: RcnnTargets | None
    ) -> tuple[Any, list[Tensor], Losses]:
        """What the heads pool from, each image's proposals, and the proposals' losses."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Losses:
        targets = RcnnTargets.of(batch, self.heads.has_mask())
        features, proposals, losses = self.first_stage(batch, targets)
        return losses | self.heads.losses(features, proposals, targets)

    def predict(self, batch: Batch) -> list[RawDetections]:
        features, proposals, _ = self.first_stage(batch, None)
        found = []
        for one in self.heads(features, proposals, batch.sizes)[0]:
            masks = one["masks"][:, 0] if "masks" in one else None
            found.append(
                RawDetections(one["boxes"], one["labels"] - 1, one["scores"], masks, one["boxes"])
            )
        return found
