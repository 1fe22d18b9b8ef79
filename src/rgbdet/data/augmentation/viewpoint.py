"""The same scene as another camera would see it: zoomed, rotated, flipped, moved and tilted."""

from __future__ import annotations

import math
from dataclasses import replace

import cv2
import numpy as np

from rgbdet.data.augmentation.canvas import Canvas, resize_matrix, warp_depth
from rgbdet.structures import Camera, DepthMap, Size
from rgbdet.structures.sizes import within

ZOOMS, DISTANCES = (0.75, 1.4), (0.6, 1.7)
ROTATION = math.radians(5)
TILT = 0.5
"""The most that inverse depth changes from top to bottom, as a share of its median."""
PADDING = 114


def random_view(canvas: Canvas, size: Size, random: np.random.Generator) -> Canvas:
    """A canvas of `size`, with the model's depth alone, which is no larger than that."""
    zoom, flip = math.exp(random.uniform(*np.log(ZOOMS))), random.random() < 0.5
    angle = random.normal(0, ROTATION) * (random.random() < 0.5)
    if any(instance.outline == "box" and not instance.ignored for instance in canvas.instances):
        angle = 0  # The box around a rotated box is too loose.
    old, new = np.array(canvas.size[::-1]), np.array(size[::-1])
    cos, sin = math.cos(angle), math.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) * zoom * new / old * (-1 if flip else 1, 1)
    shift = random.uniform(-0.5, 0.5, 2) * new * abs(zoom - 1)
    matrix = np.column_stack([linear, (new - 1) / 2 + shift - linear @ (old - 1) / 2])

    instances = []
    for instance in canvas.instances:
        mask = cv2.warpAffine(instance.mask * np.uint8(255), matrix, size[::-1]) > 127
        whole = np.count_nonzero(instance.mask) * abs(np.linalg.det(linear))
        instances.append((instance.flipped() if flip else instance).cut_to(mask, whole))
    image = cv2.warpAffine(canvas.image, matrix, size[::-1], borderValue=(PADDING,) * 3)

    # Drawn with or without depth, so that what follows is the same for both.
    distance, tilt = math.exp(random.uniform(*np.log(DISTANCES))), random.uniform(-TILT, TILT, 2)
    if (depth := canvas.depth) is not None:
        own = within(size, min(depth.size))
        c = (depth.camera or Camera.typical(depth.size)).at(canvas.size)
        intrinsics = *(zoom * new / old * (c.fx, c.fy)), *(matrix @ (c.cx, c.cy, 1))
        fx, fy, cx, cy = map(float, intrinsics)
        to_canvas = np.vstack([matrix, (0, 0, 1)]) @ resize_matrix(depth.size, canvas.size)
        values = warp_depth(depth.values, resize_matrix(size, own) @ to_canvas, own)
        depth = replace(depth, values=values, camera=Camera(fx, fy, cx, cy, size).at(own))
        depth = _moved_camera(depth, distance, tilt * (1, 0.3))
    return Canvas(image, None, depth, [instance for instance in instances if instance])


def _moved_camera(depth: DepthMap, distance: float, tilt: np.ndarray) -> DepthMap:
    """Another distance and tilt, so that no absolute depth or height can be memorised.

    Adding a ramp to inverse depth keeps every plane flat and every edge where it is.
    """
    rows, columns = (np.linspace(-0.5, 0.5, n, dtype=np.float32) for n in depth.size)
    ramp = (tilt[0] * rows[:, None] + tilt[1] * columns) / max(depth.median, 1e-9)
    values = distance * depth.values / (1 + ramp * depth.values).clip(0.4)
    return replace(depth, values=values.astype(np.float32))
