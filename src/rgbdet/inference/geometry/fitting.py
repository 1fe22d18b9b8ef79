"""An oriented box for an object of which one side is seen.

The box is oriented to fit the visible surface. It then grows into space that the camera cannot see:
by symmetry, down to what the object rests on, and backwards where nothing tells its thickness.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rgbdet.depth.planes import Plane
from rgbdet.inference.geometry.orientation import orient
from rgbdet.inference.geometry.surface import NOISE, Surface, subsample
from rgbdet.structures.boxes3d import CORNERS

Hidden = Callable[[np.ndarray], np.ndarray]
"""For (N, 3) points, (N,) bool: whether the depth map allows the object to be there."""

TRIM = 0.005
"""The share of the points that may lie beyond each face."""
TOP = 0.15
"""The share of its height that is an object's top."""
ROUND = 0.06
"""Sides are circles if points are this near to them on average, as a share of the radius."""
AGREEMENT = 0.8
"""The share of supposed points that must be hidden."""
THICKNESS = 0.5
"""An unseen thickness, over the lesser of the two seen sides."""
STRIDES = np.linspace(0, 1, 9)[1:]
GOLDEN_ANGLE = np.pi * (3 - 5**0.5)


class Box(NamedTuple):
    """axes: (3, 3) as columns, the last one up. low, high: (3,) its faces along them."""

    axes: np.ndarray
    low: np.ndarray
    high: np.ndarray


def _bounds(local: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ordered, skipped = np.sort(local, 0), int(TRIM * len(local))
    return ordered[skipped], ordered[-1 - skipped]


def _revolved(points: np.ndarray, box: Box, noise: float) -> np.ndarray | None:
    """Points all round an upright axis, if the object's sides are circles about one."""
    heights = (points[:, 2] - box.low[2]) / max(box.high[2] - box.low[2], noise)
    middle = points[:, :2].mean(0)
    flat, heights = (part[heights < 1 - TOP] for part in (points[:, :2] - middle, heights))
    if len(flat) < 30:
        return None
    # x^2 + y^2 = 2 a x + 2 b y + c(height) is linear in the axis (a, b) and in a quadratic c.
    terms = np.column_stack([2 * flat, np.ones(len(flat)), heights, heights**2])
    squares, weights = (flat**2).sum(1), np.ones(len(flat))
    for _ in range(3):  # Reweighted, so that a handle does not count.
        weighted = terms.T * weights
        fit = np.linalg.solve(weighted @ terms + 1e-9 * np.eye(5), weighted @ squares)
        radii = np.sqrt(np.maximum(terms[:, 2:] @ fit[2:] + fit[:2] @ fit[:2], 1e-12))
        errors = np.abs(np.hypot(*(flat - fit[:2]).T) - radii)
        weights = 1 / (1 + (errors / (0.5 * noise)) ** 2)
    if errors.mean() > ROUND * radii.mean() or radii.max() > np.hypot(*(box.high - box.low)[:2]):
        return None
    picks = np.arange(0, len(flat), len(flat) // 150 + 1)
    angles = GOLDEN_ANGLE * np.arange(len(picks))
    around = radii[picks, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    levels = box.low[2] + heights[picks] * (box.high[2] - box.low[2])
    return np.column_stack([around + middle + fit[:2], levels])


def _mirrored(local: np.ndarray, box: Box) -> np.ndarray:
    """The points turned half round about the middle of the top."""
    top = local[local[:, 2] >= box.high[2] - TOP * (box.high[2] - box.low[2]), :2]
    twin = subsample(local, 300) * (-1, -1, 1)
    twin[:, :2] += top.min(0) + top.max(0)
    return twin


def _hidden_share(start: np.ndarray, way: np.ndarray, hidden: Hidden, agreement: float) -> float:
    """The share of `way` (3,) that these (N, 3) points can go unseen."""
    moved = subsample(start, 60) + STRIDES[:, None, None] * way
    shares = hidden(moved.reshape(-1, 3)).reshape(len(STRIDES), -1).mean(1)
    return float(np.logical_and.accumulate(shares >= agreement).mean())


def _support(around: np.ndarray, box: Box, floor: float, noise: float) -> float:
    """The height of what the object rests on: what is seen just below it, else the floor."""
    local, margin = around @ box.axes, 3 * noise
    beside = ((local[:, :2] > box.low[:2] - margin) & (local[:, :2] < box.high[:2] + margin)).all(1)
    heights = np.sort(local[beside & (local[:, 2] < box.low[2] + 2 * noise), 2])
    if len(heights) < 5 or heights[int(0.75 * len(heights))] < floor + 2 * noise:
        return floor
    return float(heights[int(0.9 * len(heights))])


def _completed(surface: Surface, axes: np.ndarray, hidden: Hidden, noise: float) -> Box:
    """The box of the visible points, and of those that a symmetry adds out of sight."""
    local = np.concatenate([surface.points, surface.outline]) @ axes
    box = Box(axes, *_bounds(local))
    inner = subsample(local[: len(surface.points)], 300)
    for twin in (_revolved(inner, box, noise), _mirrored(local, box)):
        if twin is not None and (unseen := hidden(twin @ axes.T)).mean() >= AGREEMENT:
            return Box(axes, *_bounds(np.concatenate([local, twin[unseen]])))
    return box


def _base(surface: Surface, box: Box, floor: float, hidden: Hidden, noise: float) -> float | None:
    """The height of an upright object's bottom. None if the floor cannot be holding it."""
    axes, low, high = box
    if floor - low[2] > max(2 * noise, 0.25 * (high[2] - low[2])):
        return None
    drop = max(low[2] - _support(surface.around, box, floor, noise), 0)
    if drop > 3 * (high - low)[:2].min() + high[2] - low[2]:
        return None
    if drop > 2 * noise:
        # It may taper, as a bowl does, so only its middle has to go on unseen.
        middle = (low + high) / 2 + 0.4 * CORNERS * (high - low)
        middle[:, 2] = low[2]
        drop *= _hidden_share(middle @ axes.T, -drop * axes[:, 2], hidden, 0.7)
    return float(min(max(low[2] - drop, floor), high[2]))


def fit_box(surface: Surface, plane: Plane | None, hidden: Hidden) -> Box:
    noise = NOISE * float(surface.points[:, 2].mean())
    axes, upright = orient(surface, plane, noise)
    _, low, high = box = _completed(surface, axes, hidden, noise)
    base = _base(surface, box, -plane.offset, hidden, noise) if upright and plane else None
    low[2] = low[2] if base is None else base
    sides = high - low
    thin = int(sides[: 3 if base is None else 2].argmin())
    missing = THICKNESS * min(sides[thin - 1], sides[thin - 2]) - sides[thin]
    if missing > 0 and len(surface.outline):
        growth, face = (missing, high) if (low + high)[thin] > 0 else (-missing, low)
        face[thin] += growth * _hidden_share(surface.outline, growth * axes[:, thin], hidden, 0.95)
    return Box(axes, low, np.maximum(high, low + 0.2 * noise))
