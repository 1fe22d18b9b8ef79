"""Labelled objects, cut out of their frames so that they can be pasted into others."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from rgbdet.data.augmentation.canvas import Canvas, Instance, tight_box
from rgbdet.depth.planes import Plane, pixel_rays
from rgbdet.structures import Camera

BORDER = 5
"""Pixels kept around an object, for the shadow of holes that it casts in depth."""
MAX_OCCLUDED, MAX_AREA, MIN_SIDE = 0.15, 0.5, 8


@dataclass(frozen=True, eq=False)
class Cutout:
    """An object's crop of its frame. `instance.mask` and all arrays have the crop's size.

    foot: x, y in the crop of the point that it stands on.
    sensor, depth: as in Canvas; the same array if they are the same there.
    solid: `sensor` without holes, for the z-buffer. None, as are the rest, if it has no plane.
    distance: the foot's depth. focal: the camera's focal length. normal: the plane's.
    """

    instance: Instance
    image: np.ndarray
    foot: np.ndarray
    sensor: np.ndarray | None
    depth: np.ndarray | None
    solid: np.ndarray | None = None
    distance: float = 0.0
    focal: float = 0.0
    normal: np.ndarray | None = None


def cutouts(canvas: Canvas, plane: Plane | None) -> Iterator[Cutout]:
    """The objects that show whole: neither cut by the frame's edge nor hidden by much."""
    height, width = canvas.size
    for instance in canvas.instances:
        if instance.ignored or instance.outline == "box":
            continue
        box = tight_box(instance.mask).astype(int)
        at_edge = instance.box[:2].min() < 2 or (instance.box[2:] > (width - 2, height - 2)).any()
        sides = box[2:] - box[:2]
        if at_edge or sides.max() < MIN_SIDE or sides.prod() > MAX_AREA * height * width:
            continue
        left, top = (box[:2] - BORDER).clip(0)
        window = slice(top, box[3] + BORDER), slice(left, box[2] + BORDER)
        mask = instance.mask[window].copy()
        sensor = canvas.sensor.values[window].copy() if canvas.sensor else None
        if sensor is not None and _occluded(mask, sensor):
            continue
        depth = canvas.depth.values[window].copy() if canvas.depth else None
        cutout = Cutout(
            replace(instance, mask=mask),
            canvas.image[window].copy(),
            np.array([(box[0] + box[2]) / 2 - left, box[3] - top]),
            sensor,
            sensor if canvas.depth is canvas.sensor else depth,
        )
        if plane and canvas.sensor and sensor is not None and (sensor[mask] > 0).mean() > 0.3:
            camera = canvas.sensor.camera or Camera.typical(canvas.size)
            camera = replace(camera, cx=camera.cx - left, cy=camera.cy - top)
            cutout = _standing(cutout, pixel_rays(canvas.sensor)[window], plane, camera)
        yield cutout


def _occluded(mask: np.ndarray, depth: np.ndarray) -> bool:
    """Whether much of its outline borders on something nearer than the object is there."""
    kernel = np.ones((2 * BORDER - 1,) * 2, np.uint8)
    nearest = cv2.erode(np.where(mask & (depth > 0), depth, np.inf).astype(np.float32), kernel)
    outline = ~mask & (depth > 0) & (nearest <= depth.max())
    return bool(outline.any() and (depth < 0.975 * nearest)[outline].mean() > MAX_OCCLUDED)


def _standing(cutout: Cutout, rays: np.ndarray, plane: Plane, camera: Camera) -> Cutout:
    """With its foot below its centre, at the height of its lowest points."""
    mask, depth = cutout.instance.mask, cutout.sensor
    assert depth is not None
    known = mask & (depth > 0)
    low, middle, high = np.quantile(depth[known], (0.1, 0.5, 0.9))
    # Where depth and labels disagree by a pixel, the mask's rim holds the background's depth.
    known &= np.abs(depth - middle) <= 1.5 * (high - low) + 0.01 * middle
    points = rays[known] * depth[known, None]
    heights = plane.heights(points)
    x, y, z = points.mean(0) - plane.normal * (heights.mean() - max(0, np.quantile(heights, 0.02)))
    return replace(
        cutout,
        foot=np.array([camera.fx * x / z + camera.cx, camera.fy * y / z + camera.cy]),
        solid=np.where(known, depth, middle).astype(np.float32),
        distance=float(z),
        focal=camera.fx,
        normal=plane.normal,
    )
