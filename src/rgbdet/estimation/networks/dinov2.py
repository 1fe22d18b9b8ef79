"""The default estimator: DINOv2's features give the layout, and the image sharpens it."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rgbdet.config.options import DepthRecipe
from rgbdet.estimation.networks.network import DepthNetwork
from rgbdet.models.backbone import Backbone
from rgbdet.models.feature_cache import CachedBackbone
from rgbdet.models.layers import Context, channel_dropout, conv
from rgbdet.structures.batch import Batch, Losses, Mean

WIDTH, FINE = 128, 16
STRIDE = 4
# Eigen et al.'s lambda: how much of an image's scale error the loss ignores.
SCALE_INVARIANCE = 0.5


class FeatureDecoder(DepthNetwork):
    def __init__(self, recipe: DepthRecipe, backbone: Callable[[], Backbone]) -> None:
        super().__init__()
        self.frozen = CachedBackbone(backbone(), recipe.backbone_rate == 0)
        self.layout = Context(self.frozen.channels, WIDTH)
        self.whole = nn.Linear(self.frozen.channels, WIDTH)
        self.mix = nn.Sequential(conv(WIDTH, WIDTH, 1), nn.Conv2d(WIDTH, 16 * FINE, 1))
        self.colour = nn.Conv2d(3, FINE, 2, stride=2)
        self.sharpen = nn.Sequential(nn.Conv2d(FINE, FINE, 3, padding=1), nn.ReLU())
        self.coarse, self.detail = nn.Conv2d(WIDTH, 1, 1), nn.Conv2d(FINE, 1, 3, padding=1)
        for last in (self.coarse, self.detail):
            nn.init.zeros_(last.weight)

    def _log_depth(self, batch: Batch) -> Tensor:
        """(B, 1, H / 4, W / 4)."""
        features = self.frozen(batch)
        if self.training:
            features = channel_dropout(features, batch.random(self.frozen.channels), 0.1)
        context = self.layout.context(features) + self.whole(features.mean((2, 3)))[..., None, None]
        rgb = self.colour(batch.image[:, :, ::2, ::2].float() / 64 - 2)
        fine = F.pixel_shuffle(self.mix(context), STRIDE) + rgb
        coarse = F.interpolate(self.coarse(context), scale_factor=STRIDE, mode="bilinear")
        return (coarse + self.detail(self.sharpen(fine.relu()))) / 4

    def forward(self, image: Tensor) -> Tensor:
        sizes = [(image.shape[2], image.shape[3])] * len(image)
        return self._log_depth(Batch(image, None, sizes, []))[:, 0].exp()

    def loss(self, batch: Batch) -> Losses:
        """Scale-invariant log error (Eigen et al. 2014), and the same error's slopes."""
        assert batch.depth is not None
        # Each cell's known pixels are averaged, so that sparse depth keeps all its points.
        present = (batch.depth > 0).float()
        share = F.avg_pool2d(present, STRIDE)
        truth = F.avg_pool2d(batch.depth.clamp_min(1e-9).log() * present, STRIDE)
        known = (share > 0).float()
        error = (self._log_depth(batch) - truth / share.clamp_min(1e-9)) * known
        count = known.sum((1, 2, 3))
        mean, square = (e.sum((1, 2, 3)) / count.clamp_min(1) for e in (error, error.square()))
        spread = (square - SCALE_INVARIANCE * mean.square()).clamp_min(1e-9).sqrt()
        slopes, pairs = [], []
        for step in (1, 4):
            for e, k in ((error, known), (error.mT, known.mT)):
                pairs.append(k[..., step:] * k[..., :-step])
                slopes.append(((e[..., step:] - e[..., :-step]).abs() * pairs[-1]).sum())
        return {
            "log_error": Mean(spread.sum(), (count > 0).sum()),
            "slopes": Mean(torch.stack(slopes).sum(), sum(both.sum() for both in pairs)),
        }
