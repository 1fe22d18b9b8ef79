"""Wide 3x3 convs with a quarter of the multiplications (Lavin and Gray 2016), for CPUs.

A 6x6 tile of the input and the filter are each transformed, multiplied, and transformed back into
a 4x4 tile of the output. Every step is a matrix product over channels-last rows.
"""

from __future__ import annotations

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TILE, WINDOW = 4, 6
MIN_CHANNELS, MIN_PIXELS = 64, 500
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


def _transform(transform: Tensor, stack: Tensor) -> Tensor:
    return (transform @ stack.flatten(1)).unflatten(1, stack.shape[1:])


def _bands(maps: Tensor) -> list[tuple[slice, slice]]:
    """Images and rows, in parts whose tiles take little memory."""
    count, _, height, width = maps.shape
    rows = TILE * max(1, TILES_AT_ONCE // -(-width // TILE))
    images = max(1, rows // height)
    return [
        (slice(first, first + images), slice(top, min(top + rows, height)))
        for first in range(0, count, images)
        for top in range(0, height, rows)
    ]


def _tiles(maps: Tensor, band: tuple[slice, slice], side: int) -> Tensor:
    """A band of (N, C, H, W) as (side * side, tiles, C): a window around each 4x4 tile."""
    margin, (images, rows), (height, width) = (side - TILE) // 2, band, maps.shape[2:]
    top, bottom = rows.start - margin, rows.stop + -rows.stop % TILE + margin
    padding = 0, 0, margin, margin + -width % TILE, max(0, -top), max(0, bottom - height)
    windows = maps[images, :, max(0, top) : bottom].permute(0, 2, 3, 1)
    windows = F.pad(windows, padding) if any(padding) else windows
    windows = windows.unfold(1, side, TILE).unfold(2, side, TILE)
    return windows.permute(4, 5, 0, 1, 2, 3).reshape(side * side, -1, maps.shape[1])


def _padded(maps: Tensor, channels: int, more: int = 0) -> tuple[int, ...]:
    """The shape (N, H, W, C) that holds whole tiles of `maps`, and `more` rows and columns."""
    return len(maps), *(side + -side % TILE + more for side in maps.shape[2:]), channels


def _grid(padded: Tensor, band: tuple[slice, slice], more: int = 0) -> Tensor:
    """A view of a band and `more` rows below it: (4, 4, N, rows of tiles, columns of tiles, C)."""
    images, rows = band
    own = padded[images, rows.start : rows.stop + -rows.stop % TILE + more]
    return own.unflatten(2, (-1, TILE)).unflatten(1, (-1, TILE)).permute(2, 4, 0, 1, 3, 5)


def _add_windows(windows: Tensor, grid: Tensor) -> None:
    """Each of (36, tiles, C) covers its own tile of the grid, and two lines of the next."""
    count, rows, columns, channels = grid.shape[2:]
    windows = windows.view(WINDOW, WINDOW, count, rows - 1, columns - 1, channels)
    parts = (slice(-1), slice(TILE), slice(TILE)), (slice(1, None), slice(2), slice(TILE, None))
    for (down, y, v), (across, x, u) in itertools.product(parts, parts):
        grid[y, x, :, down, across].add_(windows[v, u])


class _Winograd(torch.autograd.Function):
    """The backward pass runs each step transposed, so both gradients share their first steps."""

    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, bias: Tensor, trains: bool) -> Tensor:
        filters, kept = _transform(FILTER, weight.permute(2, 3, 1, 0).flatten(0, 1)), []
        whole = maps.new_empty(_padded(maps, len(weight)))
        for band in _bands(maps):
            inputs, own = _transform(INPUT, _tiles(maps, band, WINDOW)), _grid(whole, band)
            torch.add(_transform(OUTPUT, inputs @ filters).view(own.shape), bias, out=own)
            if trains:
                kept.append(inputs)
        context.save_for_backward(filters, *kept)
        result = whole[:, : maps.shape[2], : maps.shape[3]].contiguous().permute(0, 3, 1, 2)
        # Detached, since a view that a custom function returns may not be changed in place.
        return result.detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        (filters, *kept), (height, width) = context.saved_tensors, gradient.shape[2:]
        of_maps = gradient.new_zeros(_padded(gradient, filters.shape[1], TILE))
        of_filters = torch.zeros_like(filters)
        for band, inputs in zip(_bands(gradient), kept, strict=True):
            products = _transform(OUTPUT.T, _tiles(gradient, band, TILE))
            of_filters.baddbmm_(inputs.mT, products)
            if context.needs_input_grad[0]:  # Not after a frozen stem.
                _add_windows(_transform(INPUT.T, products @ filters.mT), _grid(of_maps, band, TILE))
        return (
            of_maps[:, 1 : height + 1, 1 : width + 1].contiguous().permute(0, 3, 1, 2),
            _transform(FILTER.T, of_filters).unflatten(0, (3, 3)).permute(3, 2, 0, 1),
            gradient.sum((0, 2, 3)) if context.needs_input_grad[2] else None,
            None,
        )


def winograd_is_faster(conv: nn.Conv2d, maps: Tensor) -> bool:
    plain = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups)
    return (
        plain == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
        and conv.padding_mode == "zeros"
        and min(conv.in_channels, conv.out_channels) >= MIN_CHANNELS
        and maps.device.type == "cpu"
        and not torch.is_autocast_enabled("cpu")
        and maps[:, 0].numel() >= MIN_PIXELS
    )


def winograd(maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.conv2d(maps, weight, bias, padding=1)`, to about 1e-5."""
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    return _Winograd.apply(maps, weight, bias, torch.is_grad_enabled())
