"""What both kinds of R-CNN share: propose, then classify and refine."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.models.detection.roi_heads import RoIHeads

from rgbdet.models.boxes import lies_on
from rgbdet.models.devices import autocast
from rgbdet.models.interface import Detector
from rgbdet.models.rcnn.proposals import TargetDicts, sample_per_image
from rgbdet.structures.batch import Batch, Losses, Mean, RawDetections, Target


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

    def select_training_samples(self, proposals: list[Tensor], targets: TargetDicts) -> Any:
        self._targets = targets
        chosen = super().select_training_samples(proposals, targets)
        self._classes = torch.cat(chosen[2])
        return chosen

    def subsample(self, classes: list[Tensor]) -> list[Tensor]:
        return sample_per_image(self.fg_bg_sampler, classes, self._targets)

    def losses(
        self, features: Any, proposals: list[Tensor], batch: Batch, labels: TargetDicts
    ) -> Losses:
        means = autocast(self, proposals[0], features, proposals, batch.sizes, labels)[1]
        sampled, foreground = len(self._classes), (self._classes > 0).sum()
        counts = {name: foreground if name == "loss_mask" else sampled for name in means}
        return {name[5:]: Mean(mean * counts[name], counts[name]) for name, mean in means.items()}

    def assign_targets_to_proposals(self, proposals: list[Tensor], *truth: Any) -> Any:
        matched, labels = super().assign_targets_to_proposals(proposals, *truth)
        for own, boxes, target in zip(labels, proposals, self._targets, strict=True):
            ignored = (own == 0) & lies_on(boxes, target["ignored"]).any(1)
            own[ignored & (~ignored).any()] = -1  # The losses need at least one box.
        return matched, labels


class TwoStageDetector(Detector):
    heads: RoiHeads

    def first_stage(
        self, batch: Batch, labels: TargetDicts | None
    ) -> tuple[Any, list[Tensor], Losses]:
        """What the heads pool from, each image's proposals, and the proposals' losses."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Losses:
        seeds = (batch.random(1) * 2**24).cpu()
        labels = [
            _target_dict(target, size, self.heads.has_mask()) | {"seed": seed}
            for target, size, seed in zip(batch.targets, batch.sizes, seeds, strict=True)
        ]
        features, proposals, losses = self.first_stage(batch, labels)
        return losses | self.heads.losses(features, proposals, batch, labels)

    def predict(self, batch: Batch) -> list[RawDetections]:
        features, proposals, _ = self.first_stage(batch, None)
        found = []
        for one in self.heads(features, proposals, batch.sizes)[0]:
            masks = one["masks"][:, 0] if "masks" in one else None
            found.append(
                RawDetections(one["boxes"], one["labels"] - 1, one["scores"], masks, one["boxes"])
            )
        return found


def _target_dict(target: Target, size: tuple[int, int], masks: bool) -> dict[str, Tensor]:
    """In torchvision's form, where class 0 is the background."""
    # To a detector of masks, an object that has only a box is neither object nor background.
    counted = ~target.ignored & (target.has_mask if masks else True)
    objects = target.take(counted)
    labels = {
        "boxes": objects.boxes,
        "labels": objects.labels + 1,
        "ignored": target.boxes[~counted],
    }
    if masks:
        labels["masks"] = objects.masks if len(objects.masks) else objects.masks.new_zeros(0, *size)
    return labels
