"""What both kinds of R-CNN share: propose, then classify and refine."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead

from rgbdet.models.boxes import lies_on
from rgbdet.models.detector import Detector
from rgbdet.structures.batch import Batch, Found, Target

RATIOS = (0.5, 1.0, 2.0)
Labels = list[dict[str, Tensor]]


class Proposals(RegionProposalNetwork):
    """`before` and `after` are the proposals kept around NMS, in training and in testing."""

    def __init__(
        self,
        channels: int,
        width: int,
        sides: list[tuple[int, ...]],
        before: tuple[int, int],
        after: tuple[int, int],
    ) -> None:
        head = RPNHead(width, len(sides[0]) * len(RATIOS))
        if channels != width:
            head.conv[0][0] = nn.Conv2d(channels, width, 3, padding=1)
            nn.init.normal_(head.conv[0][0].weight, std=0.01)
        super().__init__(
            AnchorGenerator(tuple(sides), (RATIOS,) * len(sides)),
            head,
            fg_iou_thresh=0.7,
            bg_iou_thresh=0.3,
            batch_size_per_image=256,
            positive_fraction=0.5,
            pre_nms_top_n={"training": before[0], "testing": before[1]},
            post_nms_top_n={"training": after[0], "testing": after[1]},
            nms_thresh=0.7,
        )

    def assign_targets_to_anchors(self, anchors: list[Tensor], targets: Labels) -> Any:
        labels, matched = super().assign_targets_to_anchors(anchors, targets)
        for own, boxes, target in zip(labels, anchors, targets, strict=True):
            own[(own == 0) & lies_on(boxes, target["ignored"]).any(1)] = -1
        return labels, matched

    def propose(
        self, images: ImageList, maps: list[Tensor], labels: Labels | None
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        return self(images, dict(enumerate(maps)), labels)


class Heads(RoIHeads):
    """`rois` are sampled for each training picture, a quarter of them on objects."""

    def __init__(
        self,
        pool: nn.Module,
        head: nn.Module,
        width: int,
        classes: int,
        rois: int,
        least_score: float,
        nms: float,
        detections: int,
    ) -> None:
        predictor = FastRCNNPredictor(width, classes + 1)
        for layer, spread in ((predictor.cls_score, 0.01), (predictor.bbox_pred, 0.001)):
            nn.init.normal_(layer.weight, std=spread)
            nn.init.zeros_(layer.bias)
        super().__init__(
            pool, head, predictor, 0.5, 0.5, rois, 0.25, None, least_score, nms, detections
        )

    def select_training_samples(self, proposals: list[Tensor], targets: Labels) -> Any:
        self._ignored = [target["ignored"] for target in targets]
        return super().select_training_samples(proposals, targets)

    def assign_targets_to_proposals(self, proposals: list[Tensor], *truth: Any) -> Any:
        matched, labels = super().assign_targets_to_proposals(proposals, *truth)
        for own, boxes, ignored in zip(labels, proposals, self._ignored, strict=True):
            excused = (own == 0) & lies_on(boxes, ignored).any(1)
            own[excused & (~excused).any()] = -1  # The losses need at least one box.
        return matched, labels


class TwoStage(Detector):
    heads: Heads

    def first_stage(
        self, batch: Batch, labels: Labels | None
    ) -> tuple[Any, list[Tensor], dict[str, Tensor]]:
        """What the heads pool from, each picture's proposals, and the proposals' losses."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        labels = [
            _labels(target, size, self.heads.has_mask())
            for target, size in zip(batch.targets, batch.sizes, strict=True)
        ]
        features, proposals, losses = self.first_stage(batch, labels)
        losses |= self.heads(features, proposals, batch.sizes, labels)[1]
        return {name.removeprefix("loss_"): loss for name, loss in losses.items()}

    def predict(self, batch: Batch) -> list[Found]:
        features, proposals, _ = self.first_stage(batch, None)
        found = []
        for one in self.heads(features, proposals, batch.sizes)[0]:
            masks = one["masks"][:, 0] if "masks" in one else None
            found.append(Found(one["boxes"], one["labels"] - 1, one["scores"], masks, one["boxes"]))
        return found


def _labels(target: Target, size: tuple[int, int], masks: bool) -> dict[str, Tensor]:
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
