"""A backbone's features, which are computed once where it never trains."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rgbdet.base.version import ARITHMETIC
from rgbdet.models.backbone import Backbone, Standardise
from rgbdet.models.devices import autocast, has_bfloat16
from rgbdet.storage.cache import ArrayCache, fingerprint
from rgbdet.structures.batch import GRID, Batch


class CachedBackbone(nn.Module):
    """Features at stride 16. With `cache` set, each distinct image is computed once, ever.

    frozen: false where the backbone is fine-tuned after all.
    """

    def __init__(self, backbone: Backbone, frozen: bool = True) -> None:
        super().__init__()
        self.backbone, self.frozen = backbone, frozen
        self.standardise = Standardise(backbone.statistics)
        (self.channels,) = backbone.channels
        self.cache: ArrayCache | None = None

    @cached_property
    def _identity(self) -> str:
        weights = (tensor.cpu().numpy() for tensor in self.state_dict().values())
        precision = ["bfloat16"] * has_bfloat16(self.standardise.mean.device)
        return fingerprint(ARITHMETIC, self.backbone.settings, *weights, *precision)

    def forward(self, batch: Batch) -> Tensor:
        """(B, channels, H / 16, W / 16). Each image runs unpadded, so its batch cannot matter."""
        _, _, height, width = batch.image.shape
        if self.cache is None and all(size == (height, width) for size in batch.sizes):
            return self._compute(batch.image)
        features = []
        for image, (rows, columns) in zip(batch.image, batch.sizes, strict=True):
            one = self._fetch(image[None, :, :rows, :columns])
            if (rows, columns) != (height, width):
                one = F.pad(one, (0, (width - columns) // GRID, 0, (height - rows) // GRID))
            features.append(one.permute(0, 2, 3, 1))
        return torch.cat(features).float().permute(0, 3, 1, 2)

    def _fetch(self, image: Tensor) -> Tensor:
        if self.cache is None:
            return self._compute(image)

        def compute() -> np.ndarray:
            return self._compute(image)[0].permute(1, 2, 0).half().contiguous().cpu().numpy()

        key = fingerprint(self._identity, image[0].permute(1, 2, 0).cpu().numpy())
        stored = torch.from_numpy(self.cache.fetch(key, compute))
        return stored.to(image.device).permute(2, 0, 1)[None]

    def _compute(self, image: Tensor) -> Tensor:
        self.backbone.train(self.training and not self.frozen)
        (features,) = autocast(self.backbone, image, self.standardise(image))
        # Rounded to float16, so that results are the same with the cache and without.
        return features.half().float() if self.frozen else features


def cached_features(network: nn.Module) -> list[CachedBackbone]:
    parts = network.modules()
    return [part for part in parts if isinstance(part, CachedBackbone) and part.cache is not None]


@contextmanager
def caching_features(network: nn.Module, wanted: bool = True) -> Iterator[None]:
    """Keep the network's frozen features on disk, for images that will be seen again."""
    parts = [part for part in network.modules() if isinstance(part, CachedBackbone) and part.frozen]
    for part in parts if wanted else ():
        part.cache = ArrayCache.named("features")
    try:
        yield
    finally:
        for part in parts:
            part.cache = None
