"""Faster R-CNN on one map (Ren et al. 2015), fused at any site (Cetinkaya et al. 2022)."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.detection.image_list import ImageList

from rgbdet.models.interface import ModelSpec
from rgbdet.models.merges import TwoStreams
from rgbdet.models.rcnn.c4_backbone import C4Backbone, build_c4_backbone
from rgbdet.models.rcnn.pooling import RoiAlign
from rgbdet.models.rcnn.proposals import Rpn
from rgbdet.models.rcnn.sampling import RcnnTargets
from rgbdet.models.rcnn.two_stage import RoiHeads, TwoStageDetector
from rgbdet.models.streams import depth_stream
from rgbdet.models.trunk import Trunk
from rgbdet.structures.batch import Batch, Losses

ANCHORS, ANCHORS_SIZE = (128, 256, 512), 600
POOL_SIZE, RAW_DEPTH_SIZE = 7, 64


class ResizedDepth(nn.Module):
    """In place of pooling: the frame's depth resized to `side`, the same for each of its boxes."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, depth: Tensor, boxes: list[Tensor], sizes: list[tuple[int, int]]) -> Tensor:
        repeated = []
        for one, own, (height, width) in zip(depth, boxes, sizes, strict=True):
            small = F.interpolate(one[None, :, :height, :width], self.side, mode="nearest-exact")
            repeated.append(small.expand(len(own), -1, -1, -1))
        return torch.cat(repeated)


class Flattened(nn.Module):
    """(N, C, h, w) as (N, C h w, 1, 1), scaled to about unit length so that SGD can take it."""

    def forward(self, depth: Tensor) -> Tensor:
        return depth.flatten(1)[..., None, None] / depth.shape[1:].numel() ** 0.5


class TwoStreamPooler(nn.Module):
    """Pools RGB and depth at the same boxes."""

    def __init__(self, rgb: nn.Module, depth: nn.Module) -> None:
        super().__init__()
        self.colour, self.depth = rgb, depth

    def forward(self, features: tuple[Any, Any], *where: Any) -> tuple[Tensor, Tensor]:
        return self.colour(features[0], *where), self.depth(features[1], *where)


class FusedHead(nn.Module):
    def __init__(self, streams: TwoStreams, after: nn.Module) -> None:
        super().__init__()
        self.streams, self.after = streams, after

    def forward(self, pooled: tuple[Tensor, Tensor]) -> Tensor:
        return self.after(self.streams(*pooled))


class FasterRcnnC4(TwoStageDetector):
    """Where each stream has an RPN, each trains on its own and supplies half of the proposals."""

    def __init__(self, model_spec: ModelSpec) -> None:
        super().__init__()
        c4, fusion, recipe = build_c4_backbone(model_spec), model_spec.fusion, model_spec.recipe
        self.fuses_late = fusion.site in ("roi", "head")
        two_rpns = self.fuses_late and fusion.stream != "raw"
        self.trunk = Trunk(c4.trunk, model_spec)

        scale = (recipe.size or ANCHORS_SIZE) / ANCHORS_SIZE
        anchor_sizes = [tuple(round(side * scale) for side in recipe.anchors or ANCHORS)]
        sizes = model_spec.sizes.c4
        post_nms = model_spec.proposals(sizes.post_nms)
        post_nms = (post_nms[0] // 2, post_nms[1] // 2) if two_rpns else post_nms
        settings = sizes.rpn, anchor_sizes, sizes.pre_nms, post_nms
        self.rpn = Rpn(self.trunk.channels[0], *settings)

        pool: nn.Module = RoiAlign((16,), POOL_SIZE)
        head, width = c4.head, c4.width
        self.stream = depth_stream(model_spec, c4.trunk) if two_rpns else None
        if self.stream is not None:
            self.depth_rpn = Rpn(self.stream.channels[0], *settings)
        if self.fuses_late:
            side = POOL_SIZE if fusion.site == "roi" else RAW_DEPTH_SIZE
            pool = TwoStreamPooler(pool, pool if two_rpns else ResizedDepth(side))
            head, width = self._fused_head(model_spec, c4)
        rois = sizes.rois or c4.rois_per_image
        self.heads = RoiHeads(
            pool, head, width, model_spec.classes, rois, 0.01, 0.3, model_spec.max_detections()
        )

    def _fused_head(self, model_spec: ModelSpec, c4: C4Backbone) -> tuple[nn.Module, int]:
        fusion, (channels,), raw = model_spec.fusion, c4.trunk.channels, model_spec.depth_channels
        if fusion.site == "roi":
            depth = nn.Conv2d(raw, channels, 1) if self.stream is None else nn.Identity()
            merge = fusion.merge(channels, (self.stream or c4.trunk).channels[0])
            return FusedHead(TwoStreams(nn.Identity(), depth, [merge]), c4.head), c4.width
        if self.stream is None:
            top, merge = Flattened(), fusion.merge(c4.width, raw * RAW_DEPTH_SIZE**2)
        else:
            top, merge = copy.deepcopy(c4.head), fusion.merge(c4.width, c4.width)  # type: ignore[assignment]
        return FusedHead(TwoStreams(c4.head, top, [merge]), nn.Identity()), merge.channels

    def first_stage(
        self, batch: Batch, targets: RcnnTargets | None
    ) -> tuple[Any, list[Tensor], Losses]:
        inputs = self.trunk.inputs(batch)
        images, maps = ImageList(inputs.image, batch.sizes), self.trunk(inputs)
        proposals, losses = self.rpn.propose(images, maps, targets)
        if self.stream is None:
            return (maps, inputs.depth) if self.fuses_late else maps, proposals, losses
        depth_maps = self.stream(inputs.depth)
        more, more_losses = self.depth_rpn.propose(images, depth_maps, targets)
        losses |= {f"{name}_depth": loss for name, loss in more_losses.items()}
        return (
            (maps, depth_maps),
            [torch.cat(both) for both in zip(proposals, more, strict=True)],
            losses,
        )
