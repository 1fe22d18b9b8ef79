"""The training sets of depth estimators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class _DepthSet:
    """sizes: each sample's size in the network's input. recolour: whether colour is varied."""

    samples: list[DepthSample]
    stats: Mapping[Frame, FrameStats]
    sizes: list[Size]
    recolour: bool

    def __len__(self) -> int:
        return len(self.samples)

    def image(self, key: SampleKey) -> np.ndarray:
        return self.resized(self.samples[key.row].views[0], self.sizes[key.row], key)

    def resized(self, frame: Frame, size: Size, key: SampleKey) -> np.ndarray:
        return resize_image(downscaled_image(frame, self.stats[frame], size), size, key.mirror)

    def shown(self, image: np.ndarray, key: SampleKey) -> np.ndarray:
        return color_jitter(image, np.random.default_rng(key.seed)) if self.recolour else image


@dataclass(frozen=True)
class SupervisedSet(_DepthSet):
    """Images with their depth, in units of `scale`."""

    preprocessor: Preprocessor
    scale: float

    def load(self, key: SampleKey) -> ModelInput:
        frame, size = self.samples[key.row].views[0], self.sizes[key.row]
        # Twice as fine, so that the pixels finally picked lie close to where they should.
        true = downscaled_depth(frame, self.stats[frame], 2 * min(size))
        assert true is not None
        depth = resize_nearest(true.values, size, key.mirror) / self.scale
        return ModelInput(self.shown(self.image(key), key), depth[..., None], None)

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
