"""An oriented box for an object of which one side is seen.

The box is turned to hug the visible surface. It then grows into space that the camera cannot see:
by symmetry, down to what the object rests on, and backwards where nothing tells its thickness.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rgbdet.depth.planes import Plane
from rgbdet.inference.geometry.surface import NOISE, Surface

Hidden = Callable[[np.ndarray], np.ndarray]
"""For (N, 3) points, (N,) bool: whether the object could be there without being seen there."""

ANGLES = np.radians(np.arange(0, 90, 3))
TURNS = np.array([[np.cos(ANGLES), np.sin(ANGLES)], [-np.sin(ANGLES), np.cos(ANGLES)]], np.float32)
TURNS = TURNS.transpose(0, 2, 1).copy()
HUG = 4.0
"""How much it counts, beside a small volume, that points lie on the box's faces."""
TILT_GAIN = 0.7
"""A box leaves the upright only if that brings its cost below this share."""
TRIM = 0.005
TOP = 0.15
AGREEMENT = 0.9
"""The share of supposed points that must be hidden."""
THICKNESS = 0.6
"""An unseen thickness, over the lesser of the two seen sides."""
SIDE = 0.15
STRIDES = np.linspace(0, 1, 9)[1:]


class Box(NamedTuple):
    """axes: (3, 3) as columns, the last one up. low, high: (3,) its faces along them."""

    axes: np.ndarray
    low: np.ndarray
    high: np.ndarray


def _thinned(points: np.ndarray, count: int) -> np.ndarray:
    return points[:: len(points) // count + 1]


def _basis(up: np.ndarray) -> np.ndarray:
    """Right-handed axes as columns, with `up` last."""
    x, y, z = up.tolist()
    side = np.array([1 - x * x, -x * y, -x * z] if abs(x) < 0.9 else [-y * x, 1 - y * y, -y * z])
    a, b, c = (side / np.linalg.norm(side)).tolist()
    return np.array([[a, y * c - z * b, x], [b, z * a - x * c, y], [c, x * b - y * a, z]])


def _turned(
    points: np.ndarray, inner: int, up: np.ndarray, noise: float
) -> tuple[float, np.ndarray]:
    """The cost and axes of the best box about `up`. The first `inner` points are to lie on it."""
    basis = _basis(up)
    local = ((points - points[0]) @ basis).astype(np.float32).T
    flat = TURNS @ local[:2]
    low, high = flat.min(2, keepdims=True), flat.max(2, keepdims=True)
    bottom, top = local[2].min(), local[2].max()
    sides = (high - low)[..., 0] + noise
    gaps = np.minimum(flat[..., :inner] - low, high - flat[..., :inner]).min(0)
    gaps = np.minimum(gaps, np.minimum(top - local[2, :inner], local[2, :inner] - bottom))
    volumes = sides[0] * sides[1] * (top - bottom + noise)
    costs = volumes * (1 + HUG * gaps.mean(1) / np.cbrt(volumes))
    best = int(costs.argmin())
    before, at, after = costs[best - 1], costs[best], costs[(best + 1) % len(costs)]
    angle = ANGLES[best] + ANGLES[1] * (before - after) / (2 * (before + after - 2 * at) + 1e-20)
    cos, sin = np.cos(angle), np.sin(angle)
    return float(at), basis @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _own_axes(points: np.ndarray, noise: float) -> Iterator[np.ndarray]:
    """The normal of the largest flat face, and the direction in which the object is longest."""
    centred = points - points.mean(0)
    a, b, c = centred[(np.arange(96) * 0.618034 % 1 * len(points)).astype(int).reshape(3, -1)]
    normals = np.cross(b - a, c - a)
    limits = 0.5 * noise * np.linalg.norm(normals, axis=1, keepdims=True)
    on = np.abs(normals @ centred.T - (normals * a).sum(1, keepdims=True)) < limits
    face = centred[on[on.sum(1).argmax()]]
    for own, column in ((face if len(face) > 3 else centred, 0), (centred, 2)):
        own = own - own.mean(0)
        yield np.linalg.eigh(own.T @ own)[1][:, column]


def _oriented(surface: Surface, plane: Plane | None, noise: float) -> tuple[np.ndarray, bool]:
    """The box's axes, and whether it stands upright on the plane."""
    inner = _thinned(surface.points, 200)
    points = np.concatenate([inner, _thinned(surface.outline, 60)])
    tilted = [_turned(points, len(inner), axis, noise) for axis in _own_axes(inner, noise)]
    cost, axes = min(tilted, key=lambda option: option[0])
    up = plane.normal if plane else np.array([0, -1.0, 0])
    if plane is not None:
        upright = _turned(points, len(inner), up.astype(float), noise)
        if cost > TILT_GAIN * upright[0]:
            return upright[1], True
    axes = np.roll(axes, 2 - int(np.abs(up @ axes).argmax()), 1)
    return axes * (1, -1, -1) if up @ axes[:, 2] < 0 else axes, False


def _bounds(local: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ordered, skipped = np.sort(local, 0), int(TRIM * len(local))
    return ordered[skipped], ordered[-1 - skipped]


def _mirrored(local: np.ndarray, box: Box, hidden: Hidden) -> np.ndarray:
    """With the points turned half round about the middle of the top, if those would be hidden."""
    top = local[local[:, 2] >= box.high[2] - TOP * (box.high[2] - box.low[2]), :2]
    twin = _thinned(local, 300) * (-1, -1, 1)
    twin[:, :2] += top.min(0) + top.max(0)
    unseen = hidden(twin @ box.axes.T)
    return np.concatenate([local, twin[unseen]]) if unseen.mean() >= AGREEMENT else local


def _room(local: np.ndarray, box: Box, axis: int, limit: float, hidden: Hidden) -> float:
    """How far, up to the signed `limit`, the object could go on along an axis unseen."""
    depth = local[:, axis] * np.sign(limit)
    end = _thinned(local[depth >= depth.max() - 0.25 * np.ptp(depth)], 40).copy()
    end[:, axis] = (box.high if limit > 0 else box.low)[axis]
    moved = end @ box.axes.T + (limit * STRIDES)[:, None, None] * box.axes[:, axis]
    allowed = hidden(moved.reshape(-1, 3)).reshape(len(STRIDES), -1).mean(1) >= AGREEMENT
    return limit * float(np.logical_and.accumulate(allowed).mean())


def _support(around: np.ndarray, box: Box, floor: float, noise: float) -> float:
    """The height of what the object rests on: what is seen just below it, else the floor."""
    local, margin = around @ box.axes, 3 * noise
    beside = ((local[:, :2] > box.low[:2] - margin) & (local[:, :2] < box.high[:2] + margin)).all(1)
    heights = np.sort(local[beside & (local[:, 2] < box.low[2] + 2 * noise), 2])
    if len(heights) < 5 or heights[len(heights) // 2] < floor + 2 * noise:
        return floor
    return float(heights[int(0.9 * len(heights))])


def fit_box(surface: Surface, plane: Plane | None, hidden: Hidden) -> Box:
    centre = surface.points.mean(0)
    noise = NOISE * float(centre[2])
    axes, upright = _oriented(surface, plane, noise)
    local = np.concatenate([surface.points, surface.outline]) @ axes
    box = Box(axes, *_bounds(local))
    local = _mirrored(local, box, hidden)
    box = Box(axes, *_bounds(local))
    low, high = box.low.copy(), box.high.copy()
    sides, away = high - low, centre @ axes
    rests = False
    if upright and plane is not None:
        floor = -plane.offset
        drop = min(_support(surface.around, box, floor, noise) - low[2], 0)
        rests = -drop < 3 * sides[:2].min() + sides[2]
        if rests and -drop > 2 * noise:
            drop = _room(local, box, 2, drop, hidden)
        low[2] = max(low[2] + drop * rests, floor) if high[2] > floor + noise else low[2]
    sides = high - low
    for axis in range(3 - rests):
        missing = THICKNESS * np.delete(sides, axis).min() - sides[axis]
        if missing > noise:
            sign = np.sign(away[axis]) or 1
            (high if sign > 0 else low)[axis] += _room(local, box, axis, sign * missing, hidden)
    return Box(axes, low, np.maximum(high, low + 0.2 * noise))
