"""What the four numbers of a box mean, where a script wrote them otherwise than the format says."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

XYWH, XYXY, CXCYWH = "x, y, width, height", "x1, y1, x2, y2", "centre x, centre y, width, height"
TO_CORNERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    XYWH: lambda b: np.hstack([b[:, :2], b[:, :2] + b[:, 2:]]),
    XYXY: lambda b: b,
    CXCYWH: lambda b: np.hstack([b[:, :2] - b[:, 2:] / 2, b[:, :2] + b[:, 2:] / 2]),
}
MAX_NORMALISED = 1.5
MARGIN = 0.02


def are_normalised(values: np.ndarray) -> bool:
    """Whether coordinates are normalised: as pixels, all would lie in the image's first one."""
    return bool(values.size and np.abs(values).max() <= MAX_NORMALISED and (values % 1).any())


def misfits(boxes: np.ndarray, box_format: str) -> np.ndarray:
    """(N,) bool: the normalised boxes that, read so, leave the image or are inside out."""
    corners = TO_CORNERS[box_format](boxes)
    outside = (corners < -MARGIN) | (corners > 1 + MARGIN)
    return np.asarray(outside.any(1) | (corners[:, 2:] < corners[:, :2]).any(1))


def fitting(boxes: np.ndarray) -> list[str]:
    """The formats under which all but one in a hundred of the normalised boxes fit the image."""
    return [name for name in TO_CORNERS if misfits(boxes, name).mean() <= 0.01]


def are_corners(boxes: np.ndarray, stated: str) -> bool:
    """Whether normalised boxes all fit as corners, while several cannot be what `stated` says."""
    wrong = misfits(boxes, stated)
    return bool(wrong.sum() >= max(2, 0.05 * len(wrong))) and XYXY in fitting(boxes)


def best_match(boxes: np.ndarray, extents: np.ndarray) -> str | None:
    """The format under which boxes are the extents of their own masks, if any."""
    overlaps = {}
    for name, to_corners in TO_CORNERS.items():
        both = np.stack([to_corners(boxes), extents])
        inner = (both[..., 2:].min(0) - both[..., :2].max(0)).clip(0).prod(1)
        union = (both[..., 2:] - both[..., :2]).clip(0).prod(2).sum(0) - inner
        overlaps[name] = float(np.median(inner / np.maximum(union, 1e-12)))
    best = max(overlaps, key=overlaps.__getitem__)
    if overlaps[best] > max(0.7, overlaps[XYWH] + 0.1):
        return best
    return XYWH if overlaps[XYWH] > 0.7 else None
