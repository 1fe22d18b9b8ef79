"""Ways to join a colour map and a depth map of one size."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn


class Merge(nn.Module):
    """Joins (B, colour, H, W) and (B, depth, H, W) into (B, `channels`, H, W)."""

    def __init__(self, colour: int, depth: int) -> None:
        super().__init__()
        self.channels = colour

    def forward(self, colour: Tensor, depth: Tensor) -> Tensor:
        raise NotImplementedError


class Add(Merge):
    """Adds depth through a 1x1 conv that starts at zero, so the model starts as its RGB twin."""

    def __init__(self, colour: int, depth: int) -> None:
        super().__init__(colour, depth)
        self.project = nn.Conv2d(depth, colour, 1, bias=False)
        nn.init.zeros_(self.project.weight)

    def forward(self, colour: Tensor, depth: Tensor) -> Tensor:
        return colour + self.project(depth)


class Gate(Add):
    """Depth as attention: it scales each colour feature by 0 to 2, and by 1 at the start."""

    def forward(self, colour: Tensor, depth: Tensor) -> Tensor:
        return colour * (2 * self.project(depth).sigmoid())


class Product(Merge):
    """The root of the product of both. Each channel moves to it from colour, by a learned share."""

    def __init__(self, colour: int, depth: int) -> None:
        super().__init__(colour, depth)
        self.project = nn.Conv2d(depth, colour, 1)
        self.share = nn.Parameter(torch.zeros(colour))

    def forward(self, colour: Tensor, depth: Tensor) -> Tensor:
        product = colour * nn.functional.softplus(self.project(depth))
        root = product * (product.abs() + 1e-3).rsqrt()  # Signed, and with a finite slope at 0.
        # Not `lerp`, which refuses the mix of types that autocast makes.
        return colour + self.share[:, None, None] * (root - colour)


class Join(Merge):
    """Side by side."""

    def __init__(self, colour: int, depth: int) -> None:
        super().__init__(colour + depth, depth)

    def forward(self, colour: Tensor, depth: Tensor) -> Tensor:
        return torch.cat([colour, depth], 1)


class Reduce(Merge):
    """Side by side, then a 1x1 conv back to the colour map's width."""

    def __init__(self, colour: int, depth: int) -> None:
        super().__init__(colour, depth)
        self.layers: nn.Module = nn.Conv2d(colour + depth, colour, 1)

    def forward(self, colour: Tensor, depth: Tensor) -> Tensor:
        return self.layers(torch.cat([colour, depth], 1))


class Mix(Reduce):
    """Side by side, then two 3x3 convs: to 8 channels, and back to the colour map's width."""

    def __init__(self, colour: int, depth: int) -> None:
        super().__init__(colour, depth)
        convs = nn.Conv2d(colour + depth, 8, 3, padding=1), nn.Conv2d(8, colour, 3, padding=1)
        for conv in convs:  # At unit gain, since a pretrained backbone expects unit contrast.
            nn.init.kaiming_normal_(
                conv.weight, nonlinearity="relu" if conv is convs[0] else "linear"
            )
        self.layers = nn.Sequential(convs[0], nn.ReLU(), convs[1])


class DepthOnly(Merge):
    """Depth alone. A single channel is repeated."""

    def forward(self, colour: Tensor, depth: Tensor) -> Tensor:
        return depth.expand_as(colour)


class TwoStreams(nn.Module):
    """Run two modules and merge what they give: the one block behind every fusion.

    Each stream gives a map or a list of maps; `merges` holds one merge for each.
    """

    def __init__(self, colour: nn.Module, depth: nn.Module, merges: list[Merge]) -> None:
        super().__init__()
        self.colour, self.depth, self.merges = colour, depth, nn.ModuleList(merges)

    def forward(self, colour: Any, depth: Any) -> Any:
        first, second = self.colour(colour), self.depth(depth)
        if isinstance(first, Tensor):
            return self.merges[0](first, second)
        return [merge(a, b) for merge, a, b in zip(self.merges, first, second, strict=True)]
