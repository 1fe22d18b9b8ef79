"""The training sets of depth estimators."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np
import torch

from rgbdet.data.augmentation.photometric import color_jitter
from rgbdet.data.checks.frame_stats import FrameStats
from rgbdet.data.frames.frame import Frame
from rgbdet.data.loading.downscaled import downscaled_depth, downscaled_image
from rgbdet.data.loading.preprocess import ModelInput, Preprocessor, stacked
from rgbdet.data.loading.resizing import resize_image
from rgbdet.depth.calibration.cameras import camera_for, read_camera
from rgbdet.estimation.networks.reprojection import Views
from rgbdet.structures import Camera, Size
from rgbdet.structures.batch import Batch
from rgbdet.structures.resampling import resize_nearest
from rgbdet.training.data_loader import SampleKey
from rgbdet.training.depth.samples import DepthSample

KEPT_PIXELS = 1 << 26
MOST_DEGREES, MOST_ZOOM = 5, 1.2


@dataclass(frozen=True)
class _DepthSet:
    """sizes: each sample's size in the network's input. augment: whether views are varied."""

    samples: list[DepthSample]
    stats: Mapping[Frame, FrameStats]
    sizes: list[Size]
    augment: bool

    def __len__(self) -> int:
        return len(self.samples)

    def image(self, key: SampleKey) -> np.ndarray:
        return self.resized(self.samples[key.row].views[0], self.sizes[key.row], key)

    def resized(self, frame: Frame, size: Size, key: SampleKey) -> np.ndarray:
        return resize_image(self._image(frame, size), size, key.mirror)

    def shown(self, image: np.ndarray, key: SampleKey) -> np.ndarray:
        return color_jitter(image, np.random.default_rng(key.seed)) if self.augment else image

    @cached_property
    def _image(self) -> Callable[[Frame, Size], np.ndarray]:
        return self._kept(
            lambda f, size: resize_image(downscaled_image(f, self.stats[f], size), size)
        )

    def _kept(self, load: Callable[[Frame, Size], np.ndarray]) -> Any:
        """In memory, since decoding takes longer than a GPU's step."""
        return lru_cache(KEPT_PIXELS // max(map(math.prod, self.sizes)) * self.augment)(load)


def turned_and_zoomed(
    image: np.ndarray, depth: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """What looks larger is as much nearer (Eigen et al. 2014). New corners are holes."""
    size, zoom = depth.shape[::-1], random.uniform(1, MOST_ZOOM)
    centre = tuple(random.uniform(0.25, 0.75, 2) * size)
    warp = cv2.getRotationMatrix2D(centre, random.uniform(-MOST_DEGREES, MOST_DEGREES), zoom)
    return (
        cv2.warpAffine(image, warp, size, borderMode=cv2.BORDER_REFLECT),
        cv2.warpAffine(depth, warp, size, flags=cv2.INTER_NEAREST) / np.float32(zoom),
    )


@dataclass(frozen=True)
class SupervisedSet(_DepthSet):
    """Images with their depth, in units of `scale`."""

    preprocessor: Preprocessor
    scale: float

    @cached_property
    def _depth(self) -> Callable[[Frame, Size], np.ndarray]:
        def load(frame: Frame, size: Size) -> np.ndarray:
            # Twice as fine, so that the pixels finally picked lie close to where they should.
            true = downscaled_depth(frame, self.stats[frame], 2 * min(size))
            assert true is not None
            return resize_nearest(true.values, size) / self.scale

        return self._kept(load)

    def load(self, key: SampleKey) -> ModelInput:
        frame, size = self.samples[key.row].views[0], self.sizes[key.row]
        image, depth = self.image(key), resize_nearest(self._depth(frame, size), size, key.mirror)
        if self.augment:
            image, depth = turned_and_zoomed(image, depth, np.random.default_rng([key.seed, 1]))
        return ModelInput(self.shown(image, key), depth[..., None], None)

    def batch(
        self, loaded: Sequence[ModelInput], own: Sequence[SampleKey], step: Sequence[SampleKey]
    ) -> Batch:
        batch = self.preprocessor.batch(loaded, [self.sizes[key.row] for key in step])
        depth = stacked([view.depth for view in loaded], (*batch.image.shape[2:], 1), np.float32)
        return Batch(batch.image, depth, batch.sizes, [], [key.seed for key in own])


@dataclass(frozen=True)
class SelfSupervisedSet(_DepthSet):
    """Images with their neighbours, all stretched to the first sample's size."""

    def load(self, key: SampleKey) -> Views:
        sample, size = self.samples[key.row], self.sizes[0]
        own, given = self.stats[sample.views[0]].size, sample.views[0].camera
        camera = (
            Camera.typical(own) if given is None else camera_for(read_camera(given), own, given)
        )
        c = camera.at(size)
        cx = size[1] - 1 - c.cx if key.mirror else c.cx
        images = [self.resized(view, size, key) for view in sample.views]
        return Views(
            torch.from_numpy(np.stack(images)),
            torch.from_numpy(np.stack([self.shown(image, key) for image in images])),
            torch.tensor([[c.fx, 0, cx], [0, c.fy, c.cy], [0, 0, 1]]),
            torch.tensor(-sample.side if key.mirror else sample.side),
        )

    def batch(
        self, loaded: Sequence[Views], own: Sequence[SampleKey], step: Sequence[SampleKey]
    ) -> Views:
        images, shown, cameras, side = map(torch.stack, zip(*loaded, strict=True))
        return Views(images.movedim(4, 2), shown.movedim(4, 2), cameras, side)
