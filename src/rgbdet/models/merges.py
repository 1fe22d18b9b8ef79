"""Ways to join a colour map and a depth map of one size."""

from __future__ import annotations

from typing import Any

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
