"""Hu, Ozay, Zhang and Okatani 2019: an encoder, a decoder, and all scales fused for sharp edges."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rgbdet.config.options import DepthRecipe
from rgbdet.estimation.networks.network import DepthNetwork, autocast_in_training
from rgbdet.models.backbone import Backbone, Standardise
from rgbdet.structures.batch import Batch, Losses, Mean

FUSED = 16
SOBEL = torch.tensor([[1.0, 0, -1], [2, 0, -2], [1, 0, -1]], device="cpu")


def _normed(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


def _shifted_upsampling(before: int, after: int, taps: int, like: Tensor) -> Tensor:
    """(after, taps * before): linear upsampling, once for each tap of a zero-padded conv."""
    weights = F.interpolate(torch.eye(before, device=like.device)[None], after, mode="linear")[0]
    return F.pad(weights, (taps // 2, taps // 2)).unfold(1, after, 1).permute(2, 1, 0).flatten(1)


def upsampled_conv(maps: Tensor, weight: Tensor, size: list[int]) -> Tensor:
    """Bilinear upsampling to `size`, then a conv. Both are linear, so channels are mixed first.

    That takes a quarter of the multiplications at twice the size, and far fewer beyond.
    """
    (count, _, height, width), (outputs, _, taps, _) = maps.shape, weight.shape
    mixed = F.linear(maps.movedim(1, 3), weight.permute(2, 3, 0, 1).flatten(0, 2))
    mixed = mixed.unflatten(3, (taps, taps, outputs)).permute(0, 3, 1, 4, 2, 5)
    across = _shifted_upsampling(width, size[1], taps, maps)
    down = _shifted_upsampling(height, size[0], taps, maps)
    rows = across @ mixed.reshape(-1, taps * width, outputs)
    return (down @ rows.reshape(count, taps * height, -1)).unflatten(2, (-1, outputs)).movedim(3, 1)


class UpProjection(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.long = nn.Sequential(
            *_normed(inputs, outputs, 5), nn.ReLU(), *_normed(outputs, outputs, 3)
        )
        self.short = nn.Sequential(*_normed(inputs, outputs, 5))

    def forward(self, maps: Tensor, size: list[int]) -> Tensor:
        if self.training:  # An export could not vary the size of these matrices.
            weight = torch.cat([side.get_parameter("0.weight") for side in (self.long, self.short)])
            long, short = upsampled_conv(maps, weight, size).chunk(2, 1)
            return (self.long[1:](long) + self.short[1:](short)).relu()
        maps = F.interpolate(maps, size, mode="bilinear")
        return (self.long(maps) + self.short(maps)).relu()


class Hu(DepthNetwork):
    def __init__(self, recipe: DepthRecipe, backbone: Callable[[], Backbone]) -> None:
        super().__init__()
        self.encoder = backbone()
        self.standardise = Standardise(self.encoder.statistics)
        widths = [max(1, self.encoder.channels[-1] >> n) for n in range(6)]
        self.narrow = nn.Sequential(*_normed(widths[0], widths[1], 1), nn.ReLU())
        self.decoder = nn.ModuleList(map(UpProjection, widths[1:], widths[2:]))
        self.scales = nn.ModuleList(UpProjection(n, FUSED) for n in self.encoder.channels)
        self.fuse = nn.Sequential(*_normed(4 * FUSED, 4 * FUSED, 5), nn.ReLU())
        width = widths[-1] + 4 * FUSED
        last = nn.Conv2d(width, 1, 5, padding=2)
        nn.init.zeros_(last.weight)
        self.refine = nn.Sequential(
            *_normed(width, width, 5), nn.ReLU(), *_normed(width, width, 5), nn.ReLU(), last
        )

    def _features(self, image: Tensor) -> Tensor:
        stages = self.encoder(self.standardise(image))
        half = [side // 2 for side in image.shape[2:]]
        sizes = [*(list(stage.shape[2:]) for stage in stages[2::-1]), half]
        decoded = self.narrow(stages[-1])
        for project, size in zip(self.decoder, sizes, strict=True):
            decoded = project(decoded, size)
        scales = [project(stage, half) for project, stage in zip(self.scales, stages, strict=True)]
        joined = torch.cat([decoded, self.fuse(torch.cat(scales, 1))], 1)
        return self.refine[:-1](joined)

    def forward(self, image: Tensor) -> Tensor:
        features = autocast_in_training(self, self._features, image)
        return self.refine[-1](features)[:, 0].clamp(-8, 8).exp()

    def loss(self, batch: Batch) -> Losses:
        assert batch.depth is not None
        return three_part_loss(self(batch.image)[:, None], batch.depth[..., ::2, ::2])


def three_part_loss(depth: Tensor, truth: Tensor) -> Losses:
    """Of (B, 1, H, W). Gradients and normals count only where all nine pixels are known."""
    known = truth > 0
    whole = F.avg_pool2d(known.float(), 3, 1) > 0.99
    sobel = torch.stack([SOBEL, SOBEL.T])[:, None].to(depth)
    slopes, true_slopes = F.conv2d(depth, sobel), F.conv2d(truth, sobel)
    normal, true_normal = (
        F.pad(-one, (0, 0, 0, 0, 0, 1), value=1) for one in (slopes, true_slopes)
    )

    def penalty(error: Tensor) -> Tensor:
        return (error.abs() + 0.5).log()

    return {
        "depth": Mean((penalty(depth - truth) * known).sum(), known.sum()),
        "gradients": Mean((penalty(slopes - true_slopes) * whole).sum(), whole.sum()),
        "normals": Mean(
            ((1 - F.cosine_similarity(normal, true_normal)) * whole[:, 0]).sum(), whole.sum()
        ),
    }
