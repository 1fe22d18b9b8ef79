"""An exported file's last stage: the detector, and `inference.postprocess` on tensors."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbdet.inference.run import Calibration
from rgbdet.models.boxes import vector
from rgbdet.models.interface import Detector
from rgbdet.structures.batch import Batch


class Detection(nn.Module):
    def __init__(self, detector: Detector, calibration: Calibration) -> None:
        super().__init__()
        self.detector, self.calibration = detector, calibration

    def forward(
        self,
        image: Tensor,
        threshold: Tensor,
        batch_image: Tensor,
        batch_depth: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        """Boxes, scores, labels and any masks, in the pixels of `image` (H, W, 3)."""
        size = image.shape[0], image.shape[1]
        input_size = batch_image.shape[2], batch_image.shape[3]
        (found,) = self.detector.predict(Batch(batch_image, batch_depth, [input_size], []))

        scores = self.calibration.apply(found.scores)
        kept = (scores >= threshold).nonzero()[:, 0]
        limits = vector(size[::-1] * 2, scores)
        scale = limits / vector(input_size[::-1] * 2, scores)
        boxes = (found.boxes[kept] * scale).clamp_min(0).minimum(limits)
        if found.masks is None or found.windows is None:
            return boxes, scores[kept], found.labels[kept]
        masks, windows = found.masks[kept], found.windows[kept] * scale
        down = _paste_weights(masks.shape[1], size[0], windows[:, 1::2], boxes[:, 1::2])
        across = _paste_weights(masks.shape[2], size[1], windows[:, ::2], boxes[:, ::2])
        return boxes, scores[kept], found.labels[kept], down @ masks @ across.transpose(1, 2) > 0.5


def _paste_weights(cells: int, pixels: int, windows: Tensor, boxes: Tensor) -> Tensor:
    """(N, pixels, cells): along one axis, the bilinear weights that resize a mask to its window.

    They are zero outside the box. Windows and boxes are (N, 2), a start and an end.
    """
    centres, steps = torch.arange(pixels).float() + 0.5, torch.arange(cells).float()
    at = (centres - windows[:, :1]) * cells / (windows[:, 1:] - windows[:, :1]) - 0.5
    inside = (centres > boxes[:, :1].round()) & (centres < boxes[:, 1:].round())
    weights = 1 - (at.clamp_min(0).minimum(steps[-1])[:, :, None] - steps).abs()
    return weights.clamp_min(0) * inside.float()[:, :, None]
