"""Composing a new scene: cutouts are stood on a frame's supporting plane, behind a z-buffer.

This is copy-paste augmentation (Ghiasi et al. 2021) with geometry. Where a frame has no depth or
no plane, it is the plain 2D form, in which the last object pasted is in front.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from rgbdet.data.augmentation.canvas import Canvas, Instance, tight_box
from rgbdet.data.augmentation.cutouts import Cutout
from rgbdet.data.augmentation.photometric import color_jitter
from rgbdet.depth.planes import TOLERANCE, Plane, pixel_rays
from rgbdet.structures import Camera

MAX_PASTED = 14
MAX_COVERED = 0.55
"""Pasting stops once objects cover this share of the image."""
SCALES = 0.25, 1.8
SIMILAR_VIEW = math.cos(math.radians(40))
TUMBLED, MIN_SHOWN = 0.15, 0.3
STRIDE = 4
Window = tuple[slice, slice]


def compose(
    canvas: Canvas,
    plane: Plane | None,
    cutouts: Sequence[Cutout],
    resize: float,
    random: np.random.Generator,
) -> Canvas:
    """resize: how far an object's true size and shape may vary, from 0 to 1."""
    standing = [
        cutout
        for cutout in cutouts
        if plane and cutout.normal is not None and cutout.normal @ plane.normal > SIMILAR_VIEW
    ]
    composer = _Composer(canvas, plane if standing else None, random)
    if not len(composer.places) or not (pool := standing or cutouts):
        return canvas
    pile, spread = composer.pile(), random.uniform(0.4, 1.6)
    size = math.exp(random.uniform(-0.5, 0.05) * resize)
    for _ in range(random.integers(1, MAX_PASTED + 1)):
        if composer.occupied.mean() > MAX_COVERED:
            break
        own = size * np.exp(resize * (random.normal(0, 0.17, 2) + random.normal(0, 0.15)))
        composer.paste(pool[int(random.integers(len(pool)))], own, pile, spread)
    return composer.finished()


class _Composer:
    """A copy of a canvas that objects are pasted into.

    places: (N, 2) x, y where an object may stand. floor: the plane's depth at each pixel.
    nearest: the z-buffer, infinite on the plane and at holes, since neither hides anything.
    """

    def __init__(self, canvas: Canvas, plane: Plane | None, random: np.random.Generator) -> None:
        self.canvas, self.plane, self.random = canvas, plane, random
        self.image, self.instances = canvas.image.copy(), list(canvas.instances)
        self.sensor = canvas.sensor.values.copy() if canvas.sensor else None
        self.depth = canvas.depth.values.copy() if canvas.depth else None
        if canvas.depth is canvas.sensor:
            self.depth = self.sensor
        self.occupied = np.zeros(canvas.size, bool)
        for instance in self.instances:
            self.occupied |= instance.mask
        free = np.ones(canvas.size, bool)
        if plane and canvas.sensor:
            values, rays = canvas.sensor.values, pixel_rays(canvas.sensor)
            self.focal = (canvas.sensor.camera or Camera.typical(canvas.size)).fx
            self.floor = plane.depths(rays)
            free = (values > 0) & (
                np.abs(plane.heights(rays * values[..., None])) < 2 * TOLERANCE * values
            )
            self.nearest = np.where(free | (values == 0), np.inf, values)
            for instance in self.instances:
                if len(own := values[instance.mask & (values > 0)]):
                    self.nearest[instance.mask & (values == 0)] = np.median(own)
            # The plane goes on behind the objects, but where it cuts a wall it is only a line.
            free = (free | self.occupied) & (self.floor < values.max())
            free = cv2.erode(free.view(np.uint8), np.ones((15, 15), np.uint8)).view(bool)
        self.places = np.argwhere(free[::STRIDE, ::STRIDE])[:, ::-1] * STRIDE

    def pile(self) -> np.ndarray:
        """Where objects gather: near a labelled one, or anywhere."""
        if self.instances and self.random.random() < 0.7:
            box = tight_box(self.instances[self.random.integers(len(self.instances))].mask)
            return (box[:2] + box[2:]) / 2 + self.random.normal(0, 0.4, 2) * (box[2:] - box[:2])
        return self.places[self.random.integers(len(self.places))]

    def paste(self, cutout: Cutout, size: np.ndarray, pile: np.ndarray, spread: float) -> None:
        """size: its width and height, relative to their true values."""
        random, mask = self.random, cutout.instance.mask
        reach = spread * max(max(mask.shape), min(self.canvas.size) / 5)
        distances = np.square((self.places - pile) / reach).sum(1) / 2
        place = self.places[(random.gumbel(size=len(distances)) - distances).argmax()]
        distance, scale = 0.0, math.exp(random.normal(0, 0.2))
        if self.plane:
            distance = float(self.floor[place[1], place[0]])
            scale = cutout.distance / distance * self.focal / cutout.focal
        if not SCALES[0] < scale * size.mean() < SCALES[1]:
            return
        window, matrix = self._placed(cutout, scale * size, place)
        shape = self.image[window].shape[1::-1]
        if min(shape) < 2:
            return

        def moved(array: np.ndarray, smooth: bool = False) -> np.ndarray:
            flags = cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST
            return cv2.warpAffine(
                array, matrix, shape, flags=flags, borderMode=cv2.BORDER_REPLICATE
            )

        alpha = cv2.warpAffine(mask.astype(np.float32), matrix, shape)
        shown = alpha > 0.5
        if self.plane and cutout.solid is not None and shown.any():
            relief = moved(cutout.solid, smooth=True) - cutout.distance
            solid = np.minimum(distance + relief * size.mean(), self.floor[window])
            solid = self._resting(solid, shown, window)
            shown &= solid < self.nearest[window]
        determinant = np.linalg.det(matrix[:, :2])
        whole = np.count_nonzero(mask) * abs(determinant)
        visible = np.zeros(self.canvas.size, bool)
        visible[window] = shown
        source = cutout.instance.flipped() if determinant < 0 else cutout.instance
        instance = source.cut_to(visible, whole)
        if instance is None or instance.visible < MIN_SHOWN:
            return

        self._draw(window, moved(color_jitter(cutout.image, random, 0.7), smooth=True), shown)
        if self.plane:
            self.nearest[window][shown] = solid[shown]
        if self.plane and cutout.sensor is not None and self.sensor is not None:
            known = moved(cutout.sensor) > 0
            rim = cv2.dilate(shown.view(np.uint8), np.ones((7, 7), np.uint8)).view(bool)
            self.sensor[window][rim & ~known] = 0
            self.sensor[window][shown] = (solid * known)[shown]
        if self.depth is not None and not (self.plane and self.depth is self.sensor):
            own = None if cutout.depth is None else moved(cutout.depth)
            _put_in_front(self.depth[window], own, shown)
        self._hide(window, shown)
        self.instances.append(instance)

    def _placed(
        self, cutout: Cutout, scale: np.ndarray, place: np.ndarray
    ) -> tuple[Window, np.ndarray]:
        """The part of the image that it reaches, and the affine map from its crop to that part."""
        random = self.random
        # Seen from above an object may lie any way round; from the side it mostly stands upright.
        overhead = self.plane is not None and self.plane.normal[2] < -0.93
        tumbled = random.random() < TUMBLED
        spread = 0.8 if tumbled else 0.15
        angle = random.uniform(-np.pi, np.pi) if overhead else random.normal(0, spread)
        cos, sin = math.cos(angle), math.sin(angle)
        linear = np.array([[cos, -sin], [sin, cos]]) * scale * (random.choice((-1, 1)), 1)
        height, width = cutout.image.shape[:2]
        centre = np.array([width, height]) / 2
        target = place + (centre - cutout.foot) * scale * (np.sign(np.linalg.det(linear)), 1)
        reach = np.abs(linear) @ centre
        left, top = np.floor(target - reach).astype(int).clip(0)
        right, bottom = np.ceil(target + reach).astype(int).clip(0)
        matrix = np.column_stack([linear, target - linear @ centre - (left, top)])
        return (slice(top, bottom), slice(left, right)), matrix

    def _resting(self, solid: np.ndarray, shown: np.ndarray, window: Window) -> np.ndarray:
        """Solids do not pass through each other: one that would is lifted onto the other."""
        behind = (solid - self.nearest[window])[shown & self.occupied[window]]
        behind = behind[np.isfinite(behind)]
        if len(behind) and (behind > 0).mean() < 0.8:
            lift = np.quantile(behind, 0.97) + TOLERANCE * solid.mean()
            return solid - np.clip(lift, 0, 0.3 * solid[shown].min())
        return solid

    def _draw(self, window: Window, pixels: np.ndarray, shown: np.ndarray) -> None:
        """With a soft edge and a faint shadow, since a hard edge would give pasted objects away."""
        mask = shown.astype(np.float32)
        alpha = cv2.GaussianBlur(mask, (0, 0), self.random.uniform(0.4, 1.0))[..., None]
        shadow = cv2.blur(mask, (9, 9))[..., None] * self.random.uniform(0, 0.5)
        self.image[window] = pixels * alpha + self.image[window] * (1 - shadow) * (1 - alpha)

    def _hide(self, window: Window, shown: np.ndarray) -> None:
        self.occupied[window] |= shown
        kept: list[Instance | None] = []
        for instance in self.instances:
            if (instance.mask[window] & shown).any():
                mask = instance.mask.copy()
                mask[window] &= ~shown
                whole = int(np.count_nonzero(instance.mask))
                kept.append(instance.cut_to(_without_specks(mask), whole))
            else:
                kept.append(instance)
        self.instances = [instance for instance in kept if instance]

    def finished(self) -> Canvas:
        sensor, depth = (
            replace(old, values=values) if old and values is not None else None
            for old, values in ((self.canvas.sensor, self.sensor), (self.canvas.depth, self.depth))
        )
        return Canvas(self.image, sensor, depth, self.instances)


def _put_in_front(depth: np.ndarray, own: np.ndarray | None, shown: np.ndarray) -> None:
    """Without a plane: the object keeps its relief, just before what it covers."""
    behind = depth[shown & (depth > 0)]
    if own is None or not len(behind) or not len(known := own[shown & (own > 0)]):
        depth[shown] = 0
    else:
        depth[shown] = own[shown] * (np.quantile(behind, 0.1) / np.quantile(known, 0.6))


def _without_specks(mask: np.ndarray) -> np.ndarray:
    """Slivers that show past an occluder, which no labeller would draw, must not stretch a box."""
    left, top, right, bottom = tight_box(mask).astype(int)
    if right > left:
        crop = mask[top:bottom, left:right]
        _, parts, stats, _ = cv2.connectedComponentsWithStats(crop.astype(np.uint8))
        areas = stats[:, cv2.CC_STAT_AREA]
        crop &= (areas >= 0.06 * areas[1:].max())[parts]
    return mask
