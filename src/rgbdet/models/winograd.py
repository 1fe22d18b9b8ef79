"""Wide 3x3 convs with a quarter of the multiplications (Lavin and Gray 2016), for processors.

A 6x6 tile of the input and the filter are each transformed, multiplied, and transformed back into
a 4x4 tile of the output. Every step is a matrix product over channels-last rows.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TILE, WINDOW = 4, 6
FEWEST_CHANNELS, FEWEST_PIXELS = 128, 2000
TILES_AT_ONCE = 600


def _transforms() -> tuple[Tensor, ...]:
    """For the input (36, 36), the filter (36, 9) and the output (16, 36).

    They evaluate polynomials at five points and at infinity, and interpolate their product.
    """
    points = torch.tensor([0, 1, -1, 2, -0.5], dtype=torch.float64, device="cpu")

    def evaluate(terms: int) -> Tensor:
        at_infinity = torch.eye(terms, dtype=torch.float64, device="cpu")[-1:]
        return torch.cat([torch.vander(points, terms, increasing=True), at_infinity])

    along_one_axis = evaluate(WINDOW).inverse().T, evaluate(3), evaluate(TILE).T
    return tuple(torch.kron(m.contiguous(), m.contiguous()).float() for m in along_one_axis)


INPUT, FILTER, OUTPUT = _transforms()


def _mixed(transform: Tensor, stack: Tensor) -> Tensor:
    return (transform @ stack.flatten(1)).unflatten(1, stack.shape[1:])


def _bands(maps: Tensor) -> list[tuple[slice, slice]]:
    """Pictures and rows, in parts whose tiles take little memory."""
    count, _, height, width = maps.shape
    rows = TILE * max(1, TILES_AT_ONCE // -(-width // TILE))
    pictures = max(1, rows // height)
    return [
        (slice(first, first + pictures), slice(top, min(top + rows, height)))
        for first in range(0, count, pictures)
        for top in range(0, height, rows)
    ]


def _tiles(maps: Tensor, band: tuple[slice, slice], side: int) -> Tensor:
    """A band of (N, C, H, W) as (side * side, tiles, C): a window around each 4x4 tile."""
    margin, (pictures, rows), (height, width) = (side - TILE) // 2, band, maps.shape[2:]
    top, bottom = rows.start - margin, rows.stop + -rows.stop % TILE + margin
    padding = 0, 0, margin, margin + -width % TILE, max(0, -top), max(0, bottom - height)
    windows = F.pad(maps[pictures, :, max(0, top) : bottom].permute(0, 2, 3, 1), padding)
    windows = windows.unfold(1, side, TILE).unfold(2, side, TILE)
    return windows.permute(4, 5, 0, 1, 2, 3).reshape(side * side, -1, maps.shape[1])


def _convolve(maps: Tensor, weight: Tensor) -> Tensor:
    count, _, height, width = maps.shape
    filters = _mixed(FILTER, weight.permute(2, 3, 1, 0).flatten(0, 1))
    whole = maps.new_empty(count, -(-height // TILE), TILE, -(-width // TILE), TILE, len(weight))
    for band in _bands(maps):
        own = whole[band[0], band[1].start // TILE : -(-band[1].stop // TILE)].permute(
            2, 4, 0, 1, 3, 5
        )
        own.copy_(
            _mixed(OUTPUT, _mixed(INPUT, _tiles(maps, band, WINDOW)) @ filters).view(own.shape)
        )
    return whole.flatten(3, 4).flatten(1, 2)[:, :height, :width].contiguous().permute(0, 3, 1, 2)


def _weight_gradient(maps: Tensor, gradient: Tensor) -> Tensor:
    filters = maps.new_zeros(WINDOW * WINDOW, maps.shape[1], gradient.shape[1])
    for band in _bands(maps):
        inputs = _mixed(INPUT, _tiles(maps, band, WINDOW))
        filters.baddbmm_(inputs.mT, _mixed(OUTPUT.T, _tiles(gradient, band, TILE)))
    return _mixed(FILTER.T, filters).unflatten(0, (3, 3)).permute(3, 2, 0, 1)


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(maps, weight)
        result = _convolve(maps, weight)
        # Detached, since a view that a custom function returns may not be changed in place.
        return (result if bias is None else result.add_(bias[:, None, None])).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        maps, weight = context.saved_tensors
        of_maps, of_weight, of_bias = context.needs_input_grad
        return (
            _convolve(gradient, weight.flip(2, 3).transpose(0, 1)) if of_maps else None,
            _weight_gradient(maps, gradient) if of_weight else None,
            gradient.sum((0, 2, 3)) if of_bias else None,
        )


def suits(conv: nn.Conv2d, maps: Tensor) -> bool:
    plain = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups)
    return (
        plain == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
        and conv.padding_mode == "zeros"
        and min(conv.in_channels, conv.out_channels) >= FEWEST_CHANNELS
        and maps.device.type == "cpu"
        and not torch.is_autocast_enabled("cpu")
        and maps[:, 0].numel() >= FEWEST_PIXELS
    )


def winograd(maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.conv2d(maps, weight, bias, padding=1)`, to about 1e-5."""
    return _Winograd.apply(maps, weight, bias)
