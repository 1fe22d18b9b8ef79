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

from rgbdet.models.boxes import lies_on
from rgbdet.models.devices import autocast
from rgbdet.structures.batch import Losses, Mean

RATIOS = (0.5, 1.0, 2.0)
TargetDicts = list[dict[str, Tensor]]


def sample_per_image(sampler: Any, classes: list[Tensor], labels: TargetDicts) -> list[Tensor]:
    """Each image's sampled rows, drawn from its own seed."""
    rows = []
    for own, target in zip(classes, labels, strict=True):
        torch.manual_seed(int(target["seed"]))
        (foreground,), (background,) = sampler([own])
        rows.append((foreground | background).nonzero()[:, 0])
    return rows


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
        self, images: ImageList, maps: list[Tensor], labels: TargetDicts | None
    ) -> tuple[list[Tensor], Losses]:
        anchors = self.anchor_generator(images, maps)
        # The loss reads 256 anchors an image, so the pass over all of them needs no gradient.
        with torch.no_grad():
            logits, deltas = autocast(self.head, maps[0], maps)
            counts = [level.shape[1] * level.shape[2] * level.shape[3] for level in logits]
            logits, deltas = concat_box_prediction_layers(logits, deltas)
            boxes = self.box_coder.decode(deltas, anchors).view(len(anchors), -1, 4)
            proposals, _ = self.filter_proposals(boxes, logits, images.image_sizes, counts)
        return proposals, {} if labels is None else self._losses(anchors, maps, labels)

    def _losses(self, anchors: list[Tensor], maps: list[Tensor], labels: TargetDicts) -> Losses:
        classes, matched = self.assign_targets_to_anchors(anchors, labels)
        for own, boxes, target in zip(classes, anchors, labels, strict=True):
            own[(own == 0) & lies_on(boxes, target["ignored"]).any(1)] = -1
        rows = sample_per_image(self.fg_bg_sampler, classes, labels)
        objectness, box_targets, chosen = (
            torch.cat([one[own] for one, own in zip(column, rows, strict=True)])
            for column in (classes, matched, anchors)
        )
        logits, deltas = self._head_at(maps, rows)
        positive = objectness > 0
        box_targets = self.box_coder.encode_single(box_targets[positive], chosen[positive])
        objectness_loss = F.binary_cross_entropy_with_logits(logits, objectness, reduction="sum")
        box_loss = F.smooth_l1_loss(deltas[positive], box_targets, beta=1 / 9, reduction="sum")
        return {
            "objectness": Mean(objectness_loss, len(positive)),
            "rpn_box_reg": Mean(box_loss, len(positive)),
        }

    def _head_at(self, maps: list[Tensor], rows: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The head's logits (N,) and box deltas (N, 4) at each image's anchors `rows`."""
        head, per_cell = self.head, self.head.cls_logits.out_channels
        anchors = torch.cat(rows)
        image_index = torch.cat([torch.full_like(own, n) for n, own in enumerate(rows)])
        cells, around = anchors // per_cell, torch.arange(-1, 2, device=anchors.device)
        patches, first = maps[0].new_zeros(len(anchors), 3, 3, maps[0].shape[1]), 0
        for level in maps:
            height, width = level.shape[2:]
            here = ((cells >= first) & (cells < first + height * width)).nonzero()[:, 0]
            own = (cells[here] - first)[:, None, None]
            y, x = own // width + around[:, None], own % width + around
            inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
            index = ((image_index[here, None, None] * height + y) * width + x) * inside
            table = level.permute(0, 2, 3, 1).flatten(0, 2)
            patches[here] = F.embedding(index, table) * inside[..., None]
            first += height * width

        def dense(conv: nn.Conv2d, inputs: Tensor) -> Tensor:
            return F.linear(
                inputs.flatten(1), conv.weight.permute(0, 2, 3, 1).flatten(1), conv.bias
            )

        hidden = dense(head.conv[0][0], patches).relu()
        which = torch.arange(len(anchors), device=anchors.device), anchors % per_cell
        deltas = dense(head.bbox_pred, hidden).unflatten(1, (-1, 4))
        return dense(head.cls_logits, hidden)[which], deltas[which]
