"""Faster R-CNN with a feature pyramid (Lin et al. 2017), and Mask R-CNN (He et al. 2017)."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor

from rgbdet.models.interface import ModelSpec
from rgbdet.models.rcnn.pooling import RoiAlign
from rgbdet.models.rcnn.proposals import Rpn
from rgbdet.models.rcnn.sampling import RcnnTargets
from rgbdet.models.rcnn.two_stage import RoiHeads, TwoStageDetector
from rgbdet.models.trunk import Pyramid, Trunk
from rgbdet.structures.batch import Batch, Losses


class FpnRcnn(TwoStageDetector):
    """With `full` heads, the settings are those of torchvision's models."""

    def __init__(self, model_spec: ModelSpec) -> None:
        super().__init__()
        sizes, strides, classes = model_spec.sizes.fpn, model_spec.strides, model_spec.classes
        width, detections = sizes.pyramid, model_spec.max_detections(sizes.detections)
        kept = model_spec.proposals(sizes.proposals)
        self.trunk = Trunk(model_spec.backbone(), model_spec)
        self.pyramid = Pyramid(self.trunk.channels, width)
        self.rpn = Rpn(width, width, [(side,) for side in sizes.anchors], kept, kept)
        head = TwoMLPHead(width * 7 * 7, sizes.hidden)
        self.heads = RoiHeads(
            RoiAlign(strides, 7), head, sizes.hidden, classes, sizes.rois, 0.05, 0.5, detections
        )
        if model_spec.masks:
            self.heads.mask_roi_pool = RoiAlign(strides, 14)
            self.heads.mask_head = MaskRCNNHeads(width, (width,) * 4, 1)
            self.heads.mask_predictor = MaskRCNNPredictor(width, width, classes + 1)

    def first_stage(
        self, batch: Batch, targets: RcnnTargets | None
    ) -> tuple[Any, list[Tensor], Losses]:
        inputs = self.trunk.inputs(batch)
        maps = self.pyramid(self.trunk(inputs))
        return maps, *self.rpn.propose(ImageList(inputs.image, batch.sizes), maps, targets)
