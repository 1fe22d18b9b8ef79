"""SOLOv2's loss and inference."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import sigmoid_focal_loss

from rgbdet.models.boxes import corners, lies_on
from rgbdet.models.detector import MAX_DETECTIONS, Blueprint, Detector
from rgbdet.models.solo.assignment import cell_centres, positives
from rgbdet.models.solo.heads import GRIDS, MASK_STRIDE, GridHead, MaskFeatures
from rgbdet.models.solo.matrix_nms import matrix_nms
from rgbdet.models.trunk import Pyramid, Trunk
from rgbdet.structures import Size
from rgbdet.structures.batch import Batch, Found

DICE_WEIGHT = 3.0
LEAST_SCORE, BEFORE_NMS, KEPT_SCORE = 0.1, 500, 0.05
LEVEL_STRIDES = (8, 8, 16, 32, 32)
# Adam moves all weights of a kernel alike. At full scale a few steps would push every mask to 0,
# where Dice has no gradient left. The paper's SGD gets past this by a long warm-up.
ADAPTIVE_KERNEL_SCALE = 1 / 32


def _cells(levels: list[Tensor]) -> Tensor:
    """Grids (B, C, S, S) as (B, cells, C)."""
    return torch.cat([level.flatten(2) for level in levels], 2).mT


class Solo(Detector):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.trunk = Trunk(blueprint.backbone(), blueprint)
        self.pyramid = Pyramid(self.trunk.channels)
        self.grid = GridHead(blueprint.classes, blueprint.light)
        self.mask_features = MaskFeatures()
        self.kernel_scale = 1.0 if blueprint.recipe.optimizer == "sgd" else ADAPTIVE_KERNEL_SCALE

    def _run(self, batch: Batch) -> tuple[list[Tensor], Tensor, Tensor]:
        maps = self.pyramid(self.trunk(self.trunk.inputs(batch)))
        logits, kernels = self.grid(maps)
        return logits, _cells(kernels) * self.kernel_scale, self.mask_features(maps)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        levels, kernels, features = self._run(batch)
        logits = _cells(levels)
        padded = features.shape[2] * MASK_STRIDE, features.shape[3] * MASK_STRIDE
        centres = cell_centres(padded, logits.device)
        wanted, counts = torch.zeros_like(logits), torch.ones_like(logits[..., :1])
        dice = []
        for index, target in enumerate(batch.targets):
            counted = ~target.ignored & target.has_mask
            objects = target.take(counted)
            rows, cells = positives(objects, padded)
            excused = lies_on(corners(centres, torch.ones_like(centres)), target.boxes[~counted])
            counts[index, excused.any(1)], counts[index, cells] = 0, 1
            wanted[index, cells, objects.labels[rows]] = 1

            masks = (kernels[index, cells] @ features[index].flatten(1)).sigmoid()
            truth = _at_mask_stride(objects.masks, padded)[rows]
            sizes = masks.square().sum(1) + truth.square().sum(1) + 0.002
            dice.append(1 - 2 * (masks * truth).sum(1) / sizes)
        pairs = torch.cat(dice)
        focal = sigmoid_focal_loss(logits, wanted, alpha=0.25, gamma=2) * counts
        return {
            "class": focal.sum() / (wanted.amax(2).sum() + 1),
            "dice": DICE_WEIGHT * pairs.sum() / max(len(pairs), 1),
        }

    def predict(self, batch: Batch) -> list[Found]:
        levels, kernels, features = self._run(batch)
        scores = _cells([_local_maxima(level.sigmoid()) for level in levels])
        return list(map(_decode, scores, kernels, features, batch.sizes))


def _at_mask_stride(masks: Tensor, padded: Size) -> Tensor:
    """(N, h, w) to (N, padded pixels / 16): 1 where the object covers half of a cell or more."""
    full = masks.new_zeros(len(masks), 1, *padded, dtype=torch.float)
    full[:, 0, : masks.shape[1], : masks.shape[2]] = masks
    return (F.avg_pool2d(full, MASK_STRIDE) >= 0.5).flatten(1).float()


def _local_maxima(scores: Tensor) -> Tensor:
    return scores * (F.max_pool2d(scores, 2, 1, 1)[..., :-1, :-1] == scores)


def _decode(table: Tensor, kernels: Tensor, features: Tensor, size: Size) -> Found:
    # Only the best few thousand cells get a mask, so that an untrained model cannot fill memory.
    scores, flat = table.flatten().topk(min(4 * BEFORE_NMS, table.numel()))
    scores, flat = scores[scores > LEAST_SCORE], flat[scores > LEAST_SCORE]
    cells, labels = flat // table.shape[1], flat % table.shape[1]
    features = features[:, : size[0] // MASK_STRIDE, : size[1] // MASK_STRIDE]
    soft = torch.einsum("nc,chw->nhw", kernels[cells], features).sigmoid()
    pixels = (soft > 0.5).sum((1, 2))
    scores = scores * (soft * (soft > 0.5)).sum((1, 2)) / pixels.clamp_min(1)

    strides = cells.new_tensor(LEVEL_STRIDES).repeat_interleave(cells.new_tensor(GRIDS) ** 2)
    order = scores.argsort(descending=True, stable=True)
    order = order[(pixels > strides[cells])[order]][:BEFORE_NMS]
    if len(order):
        scores[order] = matrix_nms(soft[order] > 0.5, labels[order], scores[order])
    order = order[scores[order].argsort(descending=True, stable=True)][:MAX_DETECTIONS]
    order = order[scores[order] >= KEPT_SCORE]

    soft = soft[order]
    windows = soft.new_tensor([0, 0, size[1], size[0]]).expand(len(soft), 4)
    return Found(_boxes_around(soft, size), labels[order], scores[order], soft, windows)


def _boxes_around(soft: Tensor, size: Size) -> Tensor:
    """(N, 4) around masks (N, h, w), to the pixel, from each row's and column's greatest value."""
    ends = []
    for profile, length in ((soft.amax(1), size[1]), (soft.amax(2), size[0])):
        inside = (F.interpolate(profile[:, None], length, mode="linear")[:, 0] > 0.5).float()
        ends.append(torch.stack([inside.argmax(1), length - inside.flip(1).argmax(1)], 1))
    return torch.stack(ends, 2).flatten(1).float()
