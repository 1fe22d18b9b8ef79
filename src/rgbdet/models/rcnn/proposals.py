"""The region proposal network."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import (
    RegionProposalNetwork,
    RPNHead,
    concat_box_prediction_layers,
)

from rgbdet.models.boxes import vector
from rgbdet.models.devices import autocast
from rgbdet.models.padding import gather_rows
from rgbdet.models.rcnn import sampling
from rgbdet.models.rcnn.nms import survivors
from rgbdet.models.rcnn.sampling import FOREGROUND, NEITHER, RcnnTargets
from rgbdet.structures.batch import Losses, Mean

RATIOS = (0.5, 1.0, 2.0)


class Rpn(RegionProposalNetwork):
    """`pre_nms` and `post_nms` are the numbers of proposals kept, in training and in testing."""

    head: Any

    def __init__(
        self,
        channels: int,
        width: int,
        anchor_sizes: list[tuple[int, ...]],
        pre_nms: tuple[int, int],
        post_nms: tuple[int, int],
    ) -> None:
        head = RPNHead(width, len(anchor_sizes[0]) * len(RATIOS))
        if channels != width:
            head.conv[0][0] = nn.Conv2d(channels, width, 3, padding=1)
            nn.init.normal_(head.conv[0][0].weight, std=0.01)
        super().__init__(
            AnchorGenerator(tuple(anchor_sizes), (RATIOS,) * len(anchor_sizes)),
            head,
            fg_iou_thresh=0.7,
            bg_iou_thresh=0.3,
            batch_size_per_image=256,
            positive_fraction=0.5,
            pre_nms_top_n={"training": pre_nms[0], "testing": pre_nms[1]},
            post_nms_top_n={"training": post_nms[0], "testing": post_nms[1]},
            nms_thresh=0.7,
        )

    def propose(
        self, images: ImageList, maps: list[Tensor], targets: RcnnTargets | None
    ) -> tuple[list[Tensor], Losses]:
        """In training all images have equally many proposals, filled up with empty boxes."""
        anchors = self.anchor_generator(images, maps)
        # The loss reads 256 anchors an image, so the pass over all of them needs no gradient.
        with torch.no_grad():
            logits, deltas = autocast(self.head, maps[0], maps)
            counts = [level.shape[1] * level.shape[2] * level.shape[3] for level in logits]
            logits, deltas = concat_box_prediction_layers(logits, deltas)
        if targets is None:
            boxes = self.box_coder.decode(deltas, anchors).view(len(anchors), -1, 4)
            return self.filter_proposals(boxes, logits, images.image_sizes, counts)[0], {}
        every = anchors[0].expand(len(anchors), -1, -1)
        boxes = sampling.apply_deltas(every, deltas.view_as(every), self.box_coder.bbox_xform_clip)
        limits = torch.stack([vector(size[::-1], boxes) for size in images.image_sizes])
        boxes = torch.minimum(boxes.clamp_min(0), limits.repeat(1, 2)[:, None])
        proposals = self._best(boxes, logits.view(len(anchors), -1), counts)
        return list(proposals), self._losses(every, maps, targets)

    def _best(self, boxes: Tensor, logits: Tensor, counts: list[int]) -> Tensor:
        """`filter_proposals` in fixed shapes. counts: the anchors of each level."""
        most, first, tops = min(self.pre_nms_top_n(), max(counts)), 0, []
        for level in logits.split(counts, 1):
            values, columns = level.topk(min(most, level.shape[1]))
            rest = 0, most - values.shape[1]
            tops.append((F.pad(values, rest, value=-torch.inf), F.pad(columns + first, rest)))
            first += level.shape[1]
        logits, columns = (torch.cat(parts, 1) for parts in zip(*tops, strict=True))
        boxes = gather_rows(boxes, columns)
        valid = (boxes[..., 2:] - boxes[..., :2] >= self.min_size).all(2) & logits.isfinite()
        kept = survivors(boxes.view(-1, most, 4), valid.view(-1, most), self.nms_thresh)
        logits = logits.masked_fill(~kept.view_as(logits), -torch.inf)
        logits, columns = logits.topk(min(self.post_nms_top_n(), logits.shape[1]))
        return torch.where(logits.isfinite()[..., None], gather_rows(boxes, columns), 0)

    def _losses(self, anchors: Tensor, maps: list[Tensor], targets: RcnnTargets) -> Losses:
        matcher, sampler = self.proposal_matcher, self.fg_bg_sampler
        kinds, rows = sampling.match(
            anchors, targets, matcher.low_threshold, matcher.high_threshold, best_too=True
        )
        columns, kinds = sampling.sample(
            kinds, targets.batch, sampler.batch_size_per_image, sampler.positive_fraction
        )
        logits, deltas = self._head_at(maps, columns)
        used, wanted = kinds != NEITHER, gather_rows(targets.boxes, rows.gather(1, columns))
        objectness = F.binary_cross_entropy_with_logits(
            logits, (kinds == FOREGROUND).float(), used.float(), reduction="sum"
        )
        box_loss = sampling.box_loss(
            deltas, gather_rows(anchors, columns), wanted, kinds, self.box_coder.weights
        )
        count = used.sum()
        return {"objectness": Mean(objectness, count), "rpn_box_reg": Mean(box_loss, count)}

    def _head_at(self, maps: list[Tensor], anchors: Tensor) -> tuple[Tensor, Tensor]:
        """The head's logits (B, K) and box deltas (B, K, 4) at the anchors with these indices."""
        head, per_cell = self.head, self.head.cls_logits.out_channels
        table = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1)
        # Each cell's row in the table and those of the cells around it; -1 outside the map.
        rows = torch.arange(table.shape[1], device=table.device)
        grids = rows.split([level.shape[2:].numel() for level in maps])
        padded = (
            F.pad(grid.view(level.shape[2:]), (1, 1, 1, 1), value=-1)
            for grid, level in zip(grids, maps, strict=True)
        )
        around = torch.cat([grid.unfold(0, 3, 1).unfold(1, 3, 1).reshape(-1, 9) for grid in padded])
        around = around[anchors // per_cell].flatten(1)
        patches = gather_rows(table, around.clamp_min(0)) * (around >= 0)[..., None]

        def dense(conv: nn.Conv2d, inputs: Tensor) -> Tensor:
            return F.linear(inputs, conv.weight.permute(0, 2, 3, 1).flatten(1), conv.bias)

        hidden = dense(head.conv[0][0], patches.view(*anchors.shape, -1)).relu()
        which = (anchors % per_cell)[..., None]
        deltas = dense(head.bbox_pred, hidden).unflatten(2, (-1, 4))
        deltas = deltas.gather(2, which[..., None].expand(-1, -1, 1, 4))
        return dense(head.cls_logits, hidden).gather(2, which)[..., 0], deltas[:, :, 0]
