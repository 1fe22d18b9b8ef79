"""Wide 3x3 and 5x5 convs with a quarter of the multiplications or less (Lavin and Gray 2016).

A window of the input and the filter are each transformed, multiplied, and transformed back into
a 4x4 tile of the output. Every step is a matrix product over channels-last rows, which suits CPUs.
"""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TILE = 4
MIN_CHANNELS, MIN_PIXELS = 64, 500
TILES_AT_ONCE = 600


class Transforms(NamedTuple):
    """For a 3x3 conv, the window's side is 6, and the matrices (36, 36), (36, 9) and (16, 36)."""

    window: int
    input: Tensor
    filter: Tensor
    output: Tensor


def _transforms(kernel: int) -> Transforms:
    """They evaluate polynomials at a few points and at infinity, and interpolate their product."""
    window = TILE + kernel - 1
    points = torch.tensor([0, 1, -1, 2, -0.5, -2, 0.5], dtype=torch.float64, device="cpu")
    points = points[: window - 1]

    def evaluate(terms: int) -> Tensor:
        at_infinity = torch.eye(terms, dtype=torch.float64, device="cpu")[-1:]
        return torch.cat([torch.vander(points, terms, increasing=True), at_infinity])

    along_one_axis = evaluate(window).inverse().T, evaluate(kernel), evaluate(TILE).T
    matrices = (torch.kron(m.contiguous(), m.contiguous()).float() for m in along_one_axis)
    return Transforms(window, *matrices)


TRANSFORMS = {kernel: _transforms(kernel) for kernel in (3, 5)}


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


def _add_windows(windows: Tensor, side: int, grid: Tensor) -> None:
    """Each of (side * side, tiles, C) covers its own tile of the grid, and part of the next."""
    count, rows, columns, channels = grid.shape[2:]
    windows = windows.view(side, side, count, rows - 1, columns - 1, channels)
    own = slice(-1), slice(TILE), slice(TILE)
    following = slice(1, None), slice(side - TILE), slice(TILE, None)
    for (down, y, v), (across, x, u) in itertools.product((own, following), repeat=2):
        grid[y, x, :, down, across].add_(windows[v, u])


class _Winograd(torch.autograd.Function):
    """The backward pass runs each step transposed, so both gradients share their first steps."""

    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, bias: Tensor, trains: bool) -> Tensor:
        context.kernel = weight.shape[-1]
        by = TRANSFORMS[context.kernel]
        filters, kept = _transform(by.filter, weight.permute(2, 3, 1, 0).flatten(0, 1)), []
        whole = maps.new_empty(_padded(maps, len(weight)))
        for band in _bands(maps):
            inputs, own = _transform(by.input, _tiles(maps, band, by.window)), _grid(whole, band)
            torch.add(_transform(by.output, inputs @ filters).view(own.shape), bias, out=own)
            if trains:
                kept.append(inputs)
        context.save_for_backward(filters, *kept)
        result = whole[:, : maps.shape[2], : maps.shape[3]].contiguous().permute(0, 3, 1, 2)
        # Detached, since a view that a custom function returns may not be changed in place.
        return result.detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        (filters, *kept), (height, width) = context.saved_tensors, gradient.shape[2:]
        by, margin = TRANSFORMS[context.kernel], context.kernel // 2
        of_maps = gradient.new_zeros(_padded(gradient, filters.shape[1], TILE))
        of_filters = torch.zeros_like(filters)
        for band, inputs in zip(_bands(gradient), kept, strict=True):
            products = _transform(by.output.T, _tiles(gradient, band, TILE))
            of_filters.baddbmm_(inputs.mT, products)
            if context.needs_input_grad[0]:  # Not after a frozen stem.
                windows = _transform(by.input.T, products @ filters.mT)
                _add_windows(windows, by.window, _grid(of_maps, band, TILE))
        of_maps = of_maps[:, margin : height + margin, margin : width + margin]
        of_weight = _transform(by.filter.T, of_filters).unflatten(0, (context.kernel, -1))
        return (
            of_maps.contiguous().permute(0, 3, 1, 2),
            of_weight.permute(3, 2, 0, 1),
            gradient.sum((0, 2, 3)) if context.needs_input_grad[2] else None,
            None,
        )


def winograd_is_faster(conv: nn.Conv2d, maps: Tensor) -> bool:
    plain = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups)
    return (
        any(plain == ((n, n), (1, 1), (n // 2, n // 2), (1, 1), 1) for n in TRANSFORMS)
        and conv.padding_mode == "zeros"
        and min(conv.in_channels, conv.out_channels) >= MIN_CHANNELS
        and maps.device.type == "cpu"
        and not torch.is_autocast_enabled("cpu")
        and maps[:, 0].numel() >= MIN_PIXELS
    )


def winograd(maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.conv2d(maps, weight, bias, padding="same")`, to within about 1e-4."""
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    return _Winograd.apply(maps, weight, bias, torch.is_grad_enabled())
