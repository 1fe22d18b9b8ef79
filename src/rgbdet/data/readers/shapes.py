"""The shapes that labelling tools draw, as outlines and labels. An outline is flat x, y pixels."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import reduce

import msgspec
import numpy as np

from rgbdet.data.readers.listing import Label
from rgbdet.structures import Masks, Size

ELLIPSE_CORNERS = 48


def enclosing_box(outlines: Iterable[list[float]]) -> tuple[float, ...]:
    """The box around them."""
    flat = [value for outline in outlines for value in outline]
    return min(flat[::2]), min(flat[1::2]), max(flat[::2]), max(flat[1::2])


def polygon_segment(outlines: list[list[float]]) -> bytes:
    """As a segment that takes little memory."""
    return msgspec.json.encode([[round(value, 3) for value in outline] for outline in outlines])


def rotated(outline: list[float], degrees: float, x: float, y: float) -> list[float]:
    """An outline rotated clockwise, as seen on the screen, about the point x, y."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    points = (np.reshape(outline, (-1, 2)) - (x, y)) @ [[cos, sin], [-sin, cos]] + (x, y)
    return points.round(6).ravel().tolist()


def rotated_box(
    box: tuple[float, ...], degrees: float, pivot: tuple[float, float] | None = None
) -> tuple[float, ...]:
    """The upright box around x1, y1, x2, y2 rotated about `pivot`, by default its centre."""
    if not degrees:
        return box
    x1, y1, x2, y2 = box
    x, y = pivot or ((x1 + x2) / 2, (y1 + y2) / 2)
    return enclosing_box([rotated([x1, y1, x2, y1, x2, y2, x1, y2], degrees, x, y)])


def ellipse(x: float, y: float, rx: float, ry: float, degrees: float = 0) -> list[float]:
    angles = (math.tau * n / ELLIPSE_CORNERS for n in range(ELLIPSE_CORNERS))
    outline = [value for a in angles for value in (x + rx * math.cos(a), y + ry * math.sin(a))]
    return rotated(outline, degrees, x, y) if degrees else outline


def polygon_label(category: str, outline: list[float]) -> Label:
    if len(outline) % 2 or not all(map(math.isfinite, outline)):
        raise ValueError("a polygon's points are not pairs of numbers")
    return Label(category, enclosing_box([outline]), polygon_segment([outline]))


def mask_label(category: str, pixels: np.ndarray) -> Label:
    """From (H, W) bool at the image's size."""
    mask = Masks.from_pixels([pixels], (pixels.shape[0], pixels.shape[1]))
    return Label(category, tuple(mask.boxes()[0]), mask.segments[0])


def patch_label(category: str, patch: np.ndarray, left: int, top: int, size: Size) -> Label:
    """From (h, w) bool at left, top. What lies outside the image is cut off."""
    return mask_label(category, *Masks.from_patches([((top, left), patch)], size))


def merge_labels(parts: list[Label], size: Size) -> Label:
    """One object from the shapes of a group. It has a mask if all of them have one."""
    first = parts[0]
    if len(parts) == 1:
        return first
    box = enclosing_box(list(part.box or ()) for part in parts)
    if any(part.segment is None for part in parts):
        return first._replace(box=box, segment=None)
    pixels = reduce(np.logical_or, Masks(tuple(part.segment for part in parts), size))
    return mask_label(first.category, pixels)._replace(box=box)
