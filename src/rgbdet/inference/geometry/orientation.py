"""Which way a box is turned: so that it is small, and the visible surface lies on its faces."""

from __future__ import annotations

import math

import numpy as np

from rgbdet.depth.planes import Plane
from rgbdet.inference.geometry.surface import Surface, subsample

ANGLES = np.radians(np.arange(0, 90, 3))
DIRECTIONS = np.stack(
    [np.column_stack([np.cos(a), np.sin(a)]) for a in (ANGLES, ANGLES + np.pi / 2)]
)
TRIPLES = np.random.default_rng(0).random((3, 32))
FACE_WEIGHT = 4.0
"""How much it counts, beside a small volume, that points lie on the box's faces."""
LEAST_TILT = math.sin(math.radians(8))
TILT_COST, FLAT_TILT_COST, FLAT = 1.65, 1.2, 0.4
"""What a box's cost is multiplied by for leaning; less where a flat face has this share."""


def _basis(up: np.ndarray) -> np.ndarray:
    """Right-handed axes as columns, with `up` last."""
    x, y, z = up.tolist()
    a, b, c = (1 - x * x, -x * y, -x * z) if abs(x) < 0.9 else (-y * x, 1 - y * y, -y * z)
    axes = np.array([[a, y * c - z * b, x], [b, z * a - x * c, y], [c, x * b - y * a, z]])
    return axes / np.linalg.norm(axes, axis=0)


def _best_box_about(
    points: np.ndarray, inner: int, up: np.ndarray, noise: float
) -> tuple[float, np.ndarray]:
    """The cost and axes of the best box about `up`. The first `inner` points are to lie on it."""
    basis = _basis(up)
    local = basis.T @ points.T
    flat = (DIRECTIONS @ local[:2]).astype(np.float32)
    low, high = flat.min(2, keepdims=True), flat.max(2, keepdims=True)
    bottom, top = local[2].min(), local[2].max()
    sides = (high - low)[..., 0] + noise
    gaps = np.minimum(flat[..., :inner] - low, high - flat[..., :inner]).min(0)
    gaps = np.minimum(gaps, np.minimum(top - local[2, :inner], local[2, :inner] - bottom))
    volumes = sides[0] * sides[1] * (top - bottom + noise)
    costs = (volumes * (1 + FACE_WEIGHT * gaps.mean(1) / np.cbrt(volumes))).tolist()
    best = costs.index(at := min(costs))
    before, after = costs[best - 1], costs[(best + 1) % len(costs)]
    # The lowest point of a parabola through the three.
    angle = ANGLES[best] + ANGLES[1] * (before - after) / (2 * (before + after - 2 * at) + 1e-20)
    cos, sin = math.cos(angle), math.sin(angle)
    return at, basis @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _principal_axes(points: np.ndarray) -> np.ndarray:
    """The principal axes as columns, from the shortest to the longest."""
    centred = points - points.mean(0)
    return np.linalg.eigh(centred.T @ centred)[1]


def _largest_face(points: np.ndarray, noise: float) -> np.ndarray:
    """The most points that lie in one plane, by RANSAC."""
    a, b, c = points[(TRIPLES * len(points)).astype(int)]
    normals = np.cross(b - a, c - a)
    limits = 0.5 * noise * np.linalg.norm(normals, axis=1, keepdims=True)
    on = np.abs(normals @ points.T - (normals * a).sum(1, keepdims=True)) < limits
    return points[on[on.sum(1).argmax()]] if on.any() else points


def orient(surface: Surface, plane: Plane | None, noise: float) -> tuple[np.ndarray, bool]:
    """The box's axes as columns, the last the most upward, and whether it is upright on `plane`."""
    inner = subsample(surface.points, 200)
    points = np.concatenate([inner, subsample(surface.outline, 60)])
    face, up = _largest_face(inner, noise), plane.normal if plane else np.array([0, -1.0, 0])
    options = [(*_best_box_about(points, len(inner), up, noise), True)] if plane else []
    face_cost = FLAT_TILT_COST if len(face) > FLAT * len(inner) else TILT_COST
    for axis, factor in (
        (_principal_axes(face)[:, 0], face_cost),
        (_principal_axes(inner)[:, 2], TILT_COST),
    ):
        if plane is None or LEAST_TILT < abs(axis @ up) < math.sqrt(1 - LEAST_TILT**2):
            cost, axes = _best_box_about(points, len(inner), axis, noise)
            options.append((cost * factor, axes, False))
    _, axes, upright = min(options, key=lambda option: option[0])
    axes = axes[:, (np.arange(1, 4) + np.abs(up @ axes).argmax()) % 3]
    return axes * (1, -1, -1) if up @ axes[:, 2] < 0 else axes, upright
