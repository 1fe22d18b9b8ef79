"""Depth as a second training target, so that none is needed afterwards."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from rgbdet.models.interface import Detector
from rgbdet.structures.batch import Batch, Losses, Mean, RawDetections


class AuxiliaryDepth(Detector):
    """An RGB detector, one of whose feature maps also predicts the depth at each cell's centre."""

    def __init__(self, detector: Detector, channels: int) -> None:
        super().__init__()
        self.detector = detector
        source, width, self.stride = detector.shared_map()
        self.estimate = nn.Conv2d(width, channels, 1)
        nn.init.zeros_(self.estimate.weight)
        self._maps: list[Tensor] = []
        source.register_forward_hook(self._keep)

    def _keep(self, _module: Any, _inputs: Any, output: Tensor | list[Tensor]) -> None:
        if self.training:
            self._maps = [output if isinstance(output, Tensor) else output[-1]]

    def loss(self, batch: Batch) -> Losses:
        assert batch.depth is not None
        losses = self.detector.loss(replace(batch, depth=None))
        middle = slice(self.stride // 2, None, self.stride)
        wanted, known = batch.depth[:, :-1, middle, middle], batch.depth[:, -1:, middle, middle]
        estimate = self.estimate(self._maps.pop())[..., : wanted.shape[2], : wanted.shape[3]]
        errors = F.smooth_l1_loss(estimate, wanted, reduction="none").mean(1, keepdim=True)
        return losses | {"depth": Mean((errors * known).sum(), known.sum())}

    def predict(self, batch: Batch) -> list[RawDetections]:
        return self.detector.predict(replace(batch, depth=None))
