"""Lessons as batches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from rgbdet.data.augment import recoloured
from rgbdet.data.batches import View, Viewer, stacked
from rgbdet.data.facts import Facts
from rgbdet.data.frame import Frame
from rgbdet.data.resizing import resize_nearest, resize_picture
from rgbdet.data.shrunk import small_depth, small_picture
from rgbdet.depth.cameras import camera_for, read_camera
from rgbdet.estimation.networks.reprojection import Views
from rgbdet.structures import Camera, Size
from rgbdet.structures.batch import Batch
from rgbdet.training.depth.lessons import Lesson
from rgbdet.training.feed import Draw


@dataclass(frozen=True)
class _Lessons:
    """sizes: each lesson's size in the network's input. recolour: whether colour is varied."""

    lessons: list[Lesson]
    facts: Mapping[Frame, Facts]
    sizes: list[Size]
    recolour: bool

    def __len__(self) -> int:
        return len(self.lessons)

    def picture(self, draw: Draw) -> np.ndarray:
        return self.resized(self.lessons[draw.row].views[0], self.sizes[draw.row], draw)

    def resized(self, frame: Frame, size: Size, draw: Draw) -> np.ndarray:
        return resize_picture(small_picture(frame, self.facts[frame], size), size, draw.mirror)

    def shown(self, image: np.ndarray, draw: Draw) -> np.ndarray:
        return recoloured(image, np.random.default_rng(draw.seed)) if self.recolour else image


@dataclass(frozen=True)
class TrueDepth(_Lessons):
    """Pictures with their depth, in units of `scale`."""

    viewer: Viewer
    scale: float

    def load(self, draw: Draw) -> View:
        frame, size = self.lessons[draw.row].views[0], self.sizes[draw.row]
        # Twice as fine, so that the pixels finally picked lie close to where they should.
        true = small_depth(frame, self.facts[frame], 2 * min(size))
        assert true is not None
        depth = resize_nearest(true.values, size, draw.mirror) / self.scale
        return View(self.shown(self.picture(draw), draw), depth[..., None], None)

    def batch(self, loaded: Sequence[View], own: Sequence[Draw], step: Sequence[Draw]) -> Batch:
        batch = self.viewer.batch(loaded, [self.sizes[draw.row] for draw in step])
        depth = stacked([view.depth for view in loaded], (*batch.image.shape[2:], 1), np.float32)
        return Batch(batch.image, depth, batch.sizes, [], [draw.seed for draw in own])


@dataclass(frozen=True)
class OtherViews(_Lessons):
    """Pictures with their neighbours, all stretched to the first lesson's size."""

    def load(self, draw: Draw) -> Views:
        lesson, size = self.lessons[draw.row], self.sizes[0]
        own, given = self.facts[lesson.views[0]].size, lesson.views[0].camera
        camera = (
            Camera.typical(own) if given is None else camera_for(read_camera(given), own, given)
        )
        c = camera.at(size)
        cx = size[1] - 1 - c.cx if draw.mirror else c.cx
        images = [self.resized(view, size, draw) for view in lesson.views]
        return Views(
            torch.from_numpy(np.stack(images)),
            torch.from_numpy(np.stack([self.shown(image, draw) for image in images])),
            torch.tensor([[c.fx, 0, cx], [0, c.fy, c.cy], [0, 0, 1]]),
            torch.tensor(-lesson.side if draw.mirror else lesson.side),
        )

    def batch(self, loaded: Sequence[Views], own: Sequence[Draw], step: Sequence[Draw]) -> Views:
        images, shown, cameras, side = map(torch.stack, zip(*loaded, strict=True))
        return Views(images.movedim(4, 2), shown.movedim(4, 2), cameras, side)
