"""Ways to join an RGB map and a depth map of one size."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn


class Merge(nn.Module):
    """Joins (B, rgb, H, W) and (B, depth, H, W) into (B, `channels`, H, W)."""

    def __init__(self, rgb: int, depth: int) -> None:
        super().__init__()
        self.channels = rgb

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        raise NotImplementedError


class Add(Merge):
    """Adds depth through a 1x1 conv that starts at zero, so the model starts as the RGB model."""

    def __init__(self, rgb: int, depth: int) -> None:
        super().__init__(rgb, depth)
        self.project = nn.Conv2d(depth, rgb, 1, bias=False)
        nn.init.zeros_(self.project.weight)

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        return rgb + self.project(depth)


class Gate(Add):
    """Depth as attention: it scales each RGB feature by 0 to 2, and by 1 at the start."""

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        return rgb * (2 * self.project(depth).sigmoid())


class Product(Merge):
    """The root of the product of both. Each channel moves to it from rgb, by a learned share."""

    def __init__(self, rgb: int, depth: int) -> None:
        super().__init__(rgb, depth)
        self.project = nn.Conv2d(depth, rgb, 1)
        self.share = nn.Parameter(torch.zeros(rgb))

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        product = rgb * nn.functional.softplus(self.project(depth))
        root = product * (product.abs() + 1e-3).rsqrt()  # Signed, and with a finite slope at 0.
        # Not `lerp`, which refuses the mix of types that autocast makes.
        return rgb + self.share[:, None, None] * (root - rgb)


class Join(Merge):
    """Concatenation along the channels."""

    def __init__(self, rgb: int, depth: int) -> None:
        super().__init__(rgb + depth, depth)

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        return torch.cat([rgb, depth], 1)


class Reduce(Merge):
    """Concatenation, then a 1x1 conv back to the RGB map's width."""

    def __init__(self, rgb: int, depth: int) -> None:
        super().__init__(rgb, depth)
        self.layers: nn.Module = nn.Conv2d(rgb + depth, rgb, 1)

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        return self.layers(torch.cat([rgb, depth], 1))


class Mix(Reduce):
    """Concatenation, then two 3x3 convs: to 8 channels, and back to the RGB map's width."""

    def __init__(self, rgb: int, depth: int) -> None:
        super().__init__(rgb, depth)
        convs = nn.Conv2d(rgb + depth, 8, 3, padding=1), nn.Conv2d(8, rgb, 3, padding=1)
        for conv in convs:  # At unit gain, since a pretrained backbone expects unit contrast.
            nn.init.kaiming_normal_(
                conv.weight, nonlinearity="relu" if conv is convs[0] else "linear"
            )
        self.layers = nn.Sequential(convs[0], nn.ReLU(), convs[1])


class DepthOnly(Merge):
    """Depth alone. A single channel is repeated."""

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        return depth.expand_as(rgb)


class TwoStreams(nn.Module):
    """Run two modules and merge what they give: the one block behind every fusion.

    Each stream gives a map or a list of maps; `merges` holds one merge for each.
    """

    def __init__(self, rgb: nn.Module, depth: nn.Module, merges: list[Merge]) -> None:
        super().__init__()
        # Stored weights are named after these attributes.
        self.colour, self.depth, self.merges = rgb, depth, nn.ModuleList(merges)

    def forward(self, rgb: Any, depth: Any) -> Any:
        first, second = self.colour(rgb), self.depth(depth)
        if isinstance(first, Tensor):
            return self.merges[0](first, second)
        return [merge(a, b) for merge, a, b in zip(self.merges, first, second, strict=True)]
