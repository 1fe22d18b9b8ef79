"""Arithmetic on sizes. In an ONNX export they are tensors, which Python's own would freeze."""

from __future__ import annotations

from typing import Any


def real(number: Any) -> Any:
    return number.double() if hasattr(number, "double") else number


def smaller(a: Any, b: Any) -> Any:
    return a.minimum(a * 0 + b) if hasattr(a, "minimum") else min(a, b)


def larger(a: Any, b: Any) -> Any:
    return -smaller(-a, -b)


def rounded(number: Any, least: int = 1) -> Any:
    if hasattr(number, "clamp_min"):
        return number.round().clamp_min(least).long()
    return max(least, round(number))


def within(size: tuple[Any, Any], short_side: int | None) -> tuple[Any, Any]:
    """`size`, scaled down evenly if its short side is longer than that."""
    if short_side is None:
        return size
    scale = smaller(short_side / real(smaller(*size)), 1.0)
    return rounded(size[0] * scale), rounded(size[1] * scale)
