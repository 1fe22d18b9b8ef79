"""Arithmetic on sizes that stays variable in an ONNX export.

There a size is a `torch.SymInt` or a tensor, which Python's own `min` and `round` would freeze at
the example's value. PyTorch is imported on use, since plain numbers must work without it.
"""

from __future__ import annotations

from numbers import Real
from typing import Any


def real(number: Any) -> Any:
    """In an export a float64 tensor, so that a size rounds as it does in Python."""
    if isinstance(number, Real):
        return number
    import torch

    if isinstance(number, torch.Tensor):
        return number.double()
    return torch.scalar_tensor(number, dtype=torch.float64)


def smaller(a: Any, b: Any) -> Any:
    if isinstance(a, Real) and isinstance(b, Real):
        return min(a, b)
    import torch

    return a.minimum(a * 0 + b) if isinstance(a, torch.Tensor) else torch.sym_min(a, b)


def larger(a: Any, b: Any) -> Any:
    if isinstance(a, Real) and isinstance(b, Real):
        return max(a, b)
    import torch

    return a.maximum(a * 0 + b) if isinstance(a, torch.Tensor) else torch.sym_max(a, b)


def rounded(number: Any, least: int = 1) -> Any:
    if isinstance(number, Real):
        return max(least, round(float(number)))
    import torch

    whole = number.round().clamp_min(least).long()
    if not torch.compiler.is_exporting():
        return whole
    size = whole.item()
    torch._check(size >= least)
    return size


def assume_several(count: Any) -> None:
    """For a count that depends on the data, of which `torch.export` otherwise knows nothing.

    This only lets it choose memory layouts. The exported file also works with a count of 1.
    """
    import torch

    if torch.compiler.is_exporting():
        torch._check(count >= 2)


def within(size: tuple[Any, Any], short_side: int | None) -> tuple[Any, Any]:
    """`size`, scaled down evenly if its short side is longer than that."""
    if short_side is None:
        return size
    scale = smaller(short_side / real(smaller(*size)), 1.0)
    return rounded(size[0] * scale), rounded(size[1] * scale)
