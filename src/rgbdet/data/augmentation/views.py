"""Augmented views of the training frames. A view follows from its frame and its seed alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from rgbdet.base.version import ARITHMETIC
from rgbdet.data.augmentation.canvas import Canvas
from rgbdet.data.augmentation.frames import FrameCanvases, Layout
from rgbdet.data.augmentation.paste import compose
from rgbdet.data.augmentation.photometric import color_jitter
from rgbdet.data.augmentation.viewpoint import random_view
from rgbdet.data.frames.frame import Frame
from rgbdet.storage.cache import ArrayCache, fingerprint
from rgbdet.structures import Camera, DepthMap, Detections, Masks, Sample, Size

REVISION = 1
"""Raise it with any change to what a view shows, which retires the cached ones."""
# With several classes, size and shape may be what tells them apart.
RESIZE_ONE_CLASS, RESIZE_SEVERAL = 1.0, 0.3


class AugmentedViews:
    """composed: the share of views that get objects pasted in."""

    def __init__(self, canvases: FrameCanvases, composed: float) -> None:
        self.canvases, self.composed = canvases, composed

    def view(self, frame: Frame, seed: int) -> Sample:
        """At the network's input size."""
        canvases, random = self.canvases, np.random.default_rng(seed)
        composing = random.random() < self.composed
        layout = canvases.layout(frame) if composing else Layout()
        canvas = canvases.canvas(frame, layout, full_depth=composing)
        if composing:
            resize = RESIZE_ONE_CLASS if len(canvases.data.classes) == 1 else RESIZE_SEVERAL
            canvas = compose(canvas, layout.plane, canvases.cutouts, resize, random)
        canvas = random_view(canvas, canvases.input_size(canvases.data.stats[frame].size), random)
        return _sample(replace(canvas, image=color_jitter(canvas.image, random)), frame)

    def cached_view(self, frame: Frame, seed: int) -> Sample:
        """`view`, computed once for all runs on these frames."""
        key = fingerprint(self._identity, seed)
        data = ArrayCache.named("frames").fetch(key, lambda: _packed(self.view(frame, seed)))
        return _unpacked(data, frame)

    @cached_property
    def _identity(self) -> str:
        data, frames = self.canvases.data, self.canvases.frames
        sensors = [data.stats[data.originals.get(frame, frame)].depth for frame in frames]
        return fingerprint(
            "view",
            ARITHMETIC,
            REVISION,
            data.digest,
            self.composed,
            [data.stats[frame].digest for frame in frames],
            [self.canvases.input_size(data.stats[frame].size) for frame in frames],
            [depth and depth.digest for depth in sensors],
        )


def _truth(frame: Frame, size: Size, columns: Sequence[Any], segments: Sequence[Any]) -> Detections:
    """columns: the objects' boxes, their labels, and whether each is ignored."""
    assert frame.truth is not None
    boxes, labels, ignored = columns
    return Detections(
        np.array(boxes).reshape(-1, 4),
        np.array(labels, np.int64),
        np.ones(len(labels)),
        frame.truth.classes,
        Masks(tuple(segments), size) if any(segments) else None,
        crowd=np.array(ignored, bool),
    )


def _sample(canvas: Canvas, frame: Frame) -> Sample:
    own, size = canvas.instances, canvas.size
    columns = [i.box for i in own], [i.label for i in own], [i.ignored for i in own]
    segments = [Masks.from_pixels([i.mask], size).segments[0] if i.has_mask else None for i in own]
    return Sample(canvas.image, canvas.depth, _truth(frame, size, columns, segments), frame.name)


def _packed(sample: Sample) -> np.ndarray:
    """As bytes, since a cache entry is one array."""
    truth, depth = sample.truth, sample.depth
    assert truth is not None
    parts = (
        (sample.size, sample.image.data),
        depth and (depth.values.data, depth.kind, depth.camera, depth.unit, depth.estimated),
        [column.tolist() for column in (truth.boxes, truth.labels, truth.ignored)],
        truth.masks
        and [truth.masks.rle(n) if s else None for n, s in enumerate(truth.masks.segments)],
    )
    return np.frombuffer(msgspec.msgpack.encode(parts), np.uint8)


def _unpacked(data: np.ndarray, frame: Frame) -> Sample:
    ((height, width), pixels), depth, columns, segments = msgspec.msgpack.decode(data.data)
    if depth:
        values, kind, camera, *rest = depth
        camera = msgspec.convert(camera, Camera)
        values = np.frombuffer(bytearray(values), "f4").reshape(camera.size)
        depth = DepthMap(values, kind, camera, *rest)
    image = np.frombuffer(bytearray(pixels), np.uint8).reshape(height, width, 3)
    return Sample(image, depth, _truth(frame, (height, width), columns, segments or ()), frame.name)
