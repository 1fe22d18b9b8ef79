"""SOLOv2's two heads."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rgbdet.models.head_sizes import SoloSizes
from rgbdet.models.layers import conv, init_prior_bias

MASK_STRIDE = 4


def with_coordinates(maps: Tensor) -> Tensor:
    """CoordConv: two more channels, x and y from -1 to 1."""
    rows, columns = (torch.linspace(-1, 1, n, device=maps.device) for n in maps.shape[2:])
    planes = torch.stack(torch.meshgrid(columns, rows, indexing="xy")).expand(
        maps.shape[0], -1, -1, -1
    )
    return torch.cat([maps, planes], 1).contiguous(memory_format=torch.channels_last)


def _resize(maps: Tensor, size: int | torch.Size) -> Tensor:
    return F.interpolate(maps, size, mode="bilinear")


def _init_weights(module: nn.Module) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.normal_(layer.weight, std=0.01)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


class GridHead(nn.Module):
    """For each grid, class logits (B, classes, S, S) and kernels (B, C, S, S)."""

    def __init__(self, classes: int, sizes: SoloSizes) -> None:
        super().__init__()
        width, depth, groups = sizes.tower, sizes.tower_convs, sizes.groups
        self.grids = sizes.grids

        def tower(inputs: int, outputs: int) -> nn.Sequential:
            hidden = (conv(width if n else inputs, width, groups=groups) for n in range(depth))
            return nn.Sequential(*hidden, nn.Conv2d(width, outputs, 3, padding=1))

        self.classify = tower(sizes.pyramid, classes)
        self.kernels = tower(sizes.pyramid + 2, sizes.kernel)
        _init_weights(self)
        init_prior_bias(self.classify.get_parameter(f"{depth}.bias"), 0.01)

    def forward(self, maps: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        # From strides 4 to 64, to strides 8, 8, 16, 32, 32.
        maps = [
            _resize(maps[0], maps[1].shape[2:]),
            *maps[1:4],
            _resize(maps[4], maps[3].shape[2:]),
        ]
        cells = [
            _resize(with_coordinates(level), grid)
            for level, grid in zip(maps, self.grids, strict=True)
        ]
        return [self.classify(level[:, :-2]) for level in cells], [
            self.kernels(level) for level in cells
        ]


class MaskFeatures(nn.Module):
    """The four finest levels, brought to stride 4 and summed: (B, C, H / 4, W / 4)."""

    def __init__(self, sizes: SoloSizes) -> None:
        super().__init__()
        width, groups = sizes.mask, sizes.groups
        self.levels = nn.ModuleList([conv(sizes.pyramid, width, groups=groups)])
        for upsamplings in (1, 2, 3):
            inputs = sizes.pyramid + 2 * (upsamplings == 3)
            layers = nn.Sequential()
            for n in range(upsamplings):
                layers.append(conv(width if n else inputs, width, groups=groups))
                layers.append(nn.Upsample(scale_factor=2, mode="bilinear"))
            self.levels.append(layers)
        self.out = conv(width, sizes.kernel, 1, groups=groups)
        _init_weights(self)

    def forward(self, maps: list[Tensor]) -> Tensor:
        inputs = [*maps[:3], with_coordinates(maps[3])]
        return self.out(
            sum(layers(level) for layers, level in zip(self.levels, inputs, strict=True))
        )
