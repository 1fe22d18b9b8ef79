"""A backbone that never trains, whose features can therefore be computed once."""

from __future__ import annotations

from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from rgbdet.base.cache import ArrayCache, fingerprint
from rgbdet.base.version import __version__
from rgbdet.models.backbone import Backbone, Standardise
from rgbdet.structures.batch import GRID, Batch


class FrozenFeatures(nn.Module):
    """Features at stride 16. With `cache` set, each distinct picture is computed once, ever."""

    def __init__(self, backbone: Backbone, settings: str) -> None:
        super().__init__()
        self.backbone = backbone.requires_grad_(False).eval()
        self.standardise = Standardise(backbone.statistics)
        (self.channels,) = backbone.channels
        self.settings = settings
        self.cache: ArrayCache | None = None

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    @cached_property
    def _identity(self) -> str:
        weights = (tensor.cpu().numpy() for tensor in self.state_dict().values())
        return fingerprint(__version__, self.settings, *weights)

    def forward(self, batch: Batch) -> Tensor:
        """(B, channels, H / 16, W / 16). Each picture runs unpadded, so its batch cannot matter."""
        count, _, height, width = batch.image.shape
        features = torch.zeros(count, height // GRID, width // GRID, self.channels)
        for index, (rows, columns) in enumerate(batch.sizes):
            one = self._fetch(batch.image[index, :, :rows, :columns])
            features[index, : rows // GRID, : columns // GRID] = torch.from_numpy(one)
        return features.to(batch.image.device).permute(0, 3, 1, 2)

    def _fetch(self, image: Tensor) -> np.ndarray:
        if self.cache is None:
            return self._compute(image)
        key = fingerprint(self._identity, image.permute(1, 2, 0).cpu().numpy())
        return self.cache.fetch(key, lambda: self._compute(image))

    @torch.no_grad()
    def _compute(self, image: Tensor) -> np.ndarray:
        # Always rounded to float16, so that results are the same with the cache and without.
        features = self.backbone(self.standardise(image[None]))[0]
        return features[0].permute(1, 2, 0).half().contiguous().cpu().numpy()
