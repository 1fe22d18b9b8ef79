"""SOLOv2's loss and inference."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import sigmoid_focal_loss

from rgbdet.models.boxes import corners, lies_on, vector
from rgbdet.models.devices import autocast
from rgbdet.models.interface import Detector, ModelSpec
from rgbdet.models.solo.assignment import RANGES_SIZE, cell_centres, positives
from rgbdet.models.solo.heads import MASK_STRIDE, GridHead, MaskFeatures
from rgbdet.models.solo.matrix_nms import matrix_nms
from rgbdet.models.trunk import Pyramid, Trunk
from rgbdet.structures import Size
from rgbdet.structures.batch import Batch, Losses, Mean, RawDetections
from rgbdet.structures.sizes import smaller

DICE_WEIGHT = 3.0
LEAST_SCORE, KEPT_SCORE = 0.1, 0.05
CANDIDATES_PER_DETECTION = 5
LEVEL_STRIDES = (8, 8, 16, 32, 32)
# Adam moves all weights of a kernel alike. At full scale a few steps would push every mask to 0,
# where Dice has no gradient left. The paper's SGD gets past this by a long warm-up.
ADAPTIVE_KERNEL_SCALE = 1 / 32


def _flatten_grids(levels: list[Tensor]) -> Tensor:
    """Grids (B, C, S, S) as (B, cells, C)."""
    return torch.cat([level.flatten(2) for level in levels], 2).transpose(1, 2)


class Solo(Detector):
    def __init__(self, model_spec: ModelSpec) -> None:
        super().__init__()
        self.trunk = Trunk(model_spec.backbone(), model_spec)
        sizes = model_spec.sizes.solo
        self.pyramid = Pyramid(self.trunk.channels, sizes.pyramid)
        self.grid = GridHead(model_spec.classes, sizes)
        self.mask_features = MaskFeatures(sizes)
        self.max_detections = model_spec.max_detections()
        self.size = model_spec.recipe.size or RANGES_SIZE
        self.kernel_scale = 1.0 if model_spec.recipe.optimizer == "sgd" else ADAPTIVE_KERNEL_SCALE

    def _forward(self, batch: Batch) -> tuple[list[Tensor], Tensor, Tensor]:
        maps = self.pyramid(self.trunk(self.trunk.inputs(batch)))
        logits, kernels = autocast(self.grid, maps[0], maps)
        features = autocast(self.mask_features, maps[0], maps)
        return logits, _flatten_grids(kernels) * self.kernel_scale, features

    def loss(self, batch: Batch) -> Losses:
        levels, kernels, features = self._forward(batch)
        logits = _flatten_grids(levels)
        padded = features.shape[2] * MASK_STRIDE, features.shape[3] * MASK_STRIDE
        centres = cell_centres(self.grid.grids, padded, logits.device)
        points = corners(centres, torch.ones_like(centres))
        class_targets, loss_weights = (
            logits.new_zeros(logits.shape),
            torch.ones_like(logits[..., :1]),
        )
        dice = []
        for index, target in enumerate(batch.targets):
            rows, cells = positives(target, self.grid.grids, padded, self.size)
            ignored = lies_on(points, target.boxes) & (target.ignored | ~target.has_mask)
            loss_weights[index, :, 0] = (~ignored.any(1)).index_fill(0, cells, True)
            flat = cells * logits.shape[2] + target.labels[rows]
            class_targets[index].view(-1).index_fill_(0, flat, 1)

            masks = (kernels[index, cells] @ features[index].flatten(1)).sigmoid()
            truth = _at_mask_stride(target.masks, padded)[rows]
            sizes = masks.square().sum(1) + truth.square().sum(1) + 0.002
            dice.append(1 - 2 * (masks * truth).sum(1) / sizes)
        pairs = torch.cat(dice)
        focal = sigmoid_focal_loss(logits, class_targets, alpha=0.25, gamma=2) * loss_weights
        return {
            "class": Mean(focal.sum(), class_targets.amax(2).sum()),
            "dice": Mean(DICE_WEIGHT * pairs.sum(), len(pairs)),
        }

    def predict(self, batch: Batch) -> list[RawDetections]:
        levels, kernels, features = self._forward(batch)
        scores = _flatten_grids([_points_nms(level.sigmoid()) for level in levels])
        return [
            _decode(scores[n], kernels[n], features[n], self.grid.grids, size, self.max_detections)
            for n, size in enumerate(batch.sizes)
        ]


def _at_mask_stride(masks: Tensor, padded: Size) -> Tensor:
    """(N, h, w) to (N, padded pixels / 16): 1 where the object covers half of a cell or more."""
    full = masks.new_zeros(len(masks), 1, *padded, dtype=torch.float)
    full[:, 0, : masks.shape[1], : masks.shape[2]] = masks
    return (F.avg_pool2d(full, MASK_STRIDE) >= 0.5).flatten(1).float()


def _points_nms(scores: Tensor) -> Tensor:
    return scores * (F.max_pool2d(scores, 2, 1, 1)[..., :-1, :-1] == scores)


def _decode(
    table: Tensor, kernels: Tensor, features: Tensor, grids: tuple[int, ...], size: Size, most: int
) -> RawDetections:
    before_nms = CANDIDATES_PER_DETECTION * most
    # Only the best few thousand cells get a mask, so that an untrained model cannot fill memory.
    scores, flat = table.flatten().topk(min(4 * before_nms, int(table.numel())))
    scores = scores * (scores > LEAST_SCORE)
    # The best cell always stays, if with a score of 0, so that no step meets an empty tensor.
    count = (scores > 0).sum().clamp_min(1)
    scores = scores[:count]
    cells = flat[:count] // table.shape[1]
    labels = flat[:count] % table.shape[1]
    features = features[:, : size[0] // MASK_STRIDE, : size[1] // MASK_STRIDE]
    soft_masks = (kernels[cells] @ features.flatten(1)).sigmoid().reshape(-1, *features.shape[1:])
    binary = (soft_masks > 0.5).float()
    pixels = binary.sum((1, 2))
    strides = cells.new_tensor(
        [n for n, grid in zip(LEVEL_STRIDES, grids, strict=True) for _ in range(grid**2)]
    )
    scores = (
        scores * (soft_masks * binary).sum((1, 2)) / pixels.clamp_min(1) * (pixels > strides[cells])
    )

    scores, order = scores.topk(smaller(scores.shape[0], before_nms))
    scores, best = matrix_nms(binary[order], labels[order], scores).topk(
        smaller(order.shape[0], most)
    )
    soft_masks = soft_masks[order[best]]
    labels = labels[order[best]]
    kept = (scores >= KEPT_SCORE).nonzero()[:, 0]
    boxes = _masks_to_boxes(soft_masks, size)
    windows = vector([0, 0, size[1], size[0]], soft_masks).expand_as(boxes)
    return RawDetections(*(column[kept] for column in (boxes, labels, scores, soft_masks, windows)))


def _masks_to_boxes(soft_masks: Tensor, size: Size) -> Tensor:
    """(N, 4) around masks (N, h, w), to the pixel, from each row's and column's greatest value."""
    ends = []
    for profile, length in ((soft_masks.amax(1), size[1]), (soft_masks.amax(2), size[0])):
        inside = (F.interpolate(profile[:, None], [length], mode="linear")[:, 0] > 0.5).float()
        ends.append(torch.stack([inside.argmax(1), length - inside.flip(1).argmax(1)], 1))
    return torch.stack(ends, 2).flatten(1).float()
