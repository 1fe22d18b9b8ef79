"""Training frames as canvases, with the plane and the silhouettes that pasting needs."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rgbdet.data.augmentation.canvas import Canvas, Instance, resized_depth, tight_box
from rgbdet.data.augmentation.cutouts import Cutout, cutouts
from rgbdet.data.augmentation.silhouettes import silhouette
from rgbdet.data.frames.frame import Frame
from rgbdet.data.loading.downscaled import downscaled_depth, downscaled_image
from rgbdet.data.loading.resizing import resize_image
from rgbdet.data.training_data import TrainingData
from rgbdet.depth.planes import Plane, support_plane
from rgbdet.structures import DepthMap, Masks, Size, box_scale
from rgbdet.structures.sizes import within

OVERSAMPLING = 1.3
"""A canvas is this much larger than the network's input, so that zooming in stays sharp."""
MAX_CUTOUTS, MAX_CUTOUT_FRAMES, LAYOUTS_KEPT = 400, 120, 1000


class Layout(NamedTuple):
    """silhouettes: estimated masks, by the row of each object that has only a box."""

    plane: Plane | None = None
    silhouettes: dict[int, Masks] = {}  # noqa: RUF012


class FrameCanvases:
    """frames: some of `data.train`. Objects are always placed by the sensor's depth, whichever
    depth `data` gives the model, so that all arms of a study train on the same images.
    """

    def __init__(
        self, data: TrainingData, frames: list[Frame], input_size: Callable[[Size], Size]
    ) -> None:
        self.data, self.frames, self.input_size = data, frames, input_size
        self.layout = lru_cache(LAYOUTS_KEPT)(self._layout)
        self._lock = threading.Lock()
        self._cutouts: list[Cutout] | None = None

    def canvas(self, frame: Frame, layout: Layout, full_depth: bool) -> Canvas:
        """full_depth: whether depth is resized to the image, as pasting needs it."""
        stats = self.data.stats[frame]
        size = within(stats.size, round(OVERSAMPLING * min(self.input_size(stats.size))))
        image = resize_image(downscaled_image(frame, stats, size), size)

        def read(own: Frame) -> DepthMap | None:
            depth = downscaled_depth(own, self.data.stats[own], min(size))
            return resized_depth(depth, size) if depth and full_depth else depth

        sensor = depth = read(frame)
        if (original := self.data.originals.get(frame, frame)) is not frame:
            sensor = read(original)
        return Canvas(image, sensor, depth, _instances(frame, size, layout))

    def _layout(self, frame: Frame) -> Layout:
        canvas, silhouettes = self.canvas(frame, Layout(), full_depth=True), {}
        boxes = np.array([instance.box for instance in canvas.instances]).reshape(-1, 4)
        plane = support_plane(canvas.sensor, boxes) if canvas.sensor else None
        for row, instance in enumerate(canvas.instances):
            if not (instance.has_mask or instance.ignored):
                mask = silhouette(canvas.image, canvas.sensor, plane, instance.box)
                if mask is not None:
                    silhouettes[row] = Masks.from_pixels([mask], canvas.size)
        return Layout(plane, silhouettes)

    @property
    def cutouts(self) -> list[Cutout]:
        """A bounded sample of the frames' objects, the same for every seed."""
        with self._lock:
            if self._cutouts is None:
                found: list[Cutout] = []
                order = np.random.default_rng(0).permutation(len(self.frames))
                for frame in (self.frames[row] for row in order[:MAX_CUTOUT_FRAMES]):
                    if len(found) < MAX_CUTOUTS:
                        layout = self.layout(frame)
                        found += cutouts(self.canvas(frame, layout, full_depth=True), layout.plane)
                self._cutouts = found
            return self._cutouts


def _instances(frame: Frame, size: Size, layout: Layout) -> list[Instance]:
    truth, instances = frame.truth, []
    assert truth is not None
    assert frame.size is not None
    boxes = truth.boxes * box_scale(frame.size, size)
    masks = truth.masks.resized(size) if truth.masks else (np.zeros(0, bool) for _ in boxes)
    for row, (box, mask) in enumerate(zip(boxes, masks, strict=True)):
        instance = Instance(int(truth.labels[row]), mask, ignored=bool(truth.ignored[row]))
        if row in layout.silhouettes:
            (mask,) = layout.silhouettes[row].resized(size)
            instance = replace(instance, mask=mask, outline="estimated")
        elif not mask.any():
            mask, (left, top), (right, bottom) = np.zeros(size, bool), box[:2], np.ceil(box[2:])
            mask[int(top) : int(bottom), int(left) : int(right)] = True
            instance = replace(instance, mask=mask, outline="box")
        tight = tight_box(mask)
        instances.append(
            replace(instance, margins=(box - tight) / np.tile(tight[2:] - tight[:2], 2))
        )
    return instances
