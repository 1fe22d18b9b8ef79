"""A detector's training set: its frames, and augmented views of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rgbdet.config.options import Recipe
from rgbdet.data.augmentation.frames import FrameCanvases
from rgbdet.data.augmentation.views import AugmentedViews
from rgbdet.data.frames.frame import Frame
from rgbdet.data.loading.downscaled import downscaled_depth, downscaled_image
from rgbdet.data.loading.preprocess import ModelInput, Preprocessor
from rgbdet.data.training_data import TrainingData
from rgbdet.depth.faults import FAULTS, with_fault
from rgbdet.structures import Sample
from rgbdet.structures.batch import Batch
from rgbdet.training.data_loader import SampleKey


class DetectionSet:
    """Its rows are the frames, then `recipe.views` fixed views, whose features can be cached.

    With `augment="full"` there are only the frames, and each draw of one is a new view.
    """

    def __init__(
        self, data: TrainingData, frames: list[Frame], preprocessor: Preprocessor, recipe: Recipe
    ) -> None:
        self.data, self.frames, self.preprocessor, self.recipe = data, frames, preprocessor, recipe
        # A control's views are made with each frame's own depth, and then trade their depth.
        self.sources = [data.originals.get(f, f) if data.lender else f for f in frames]
        canvases = FrameCanvases(data.lender or data, self.sources, preprocessor.input_size)
        self.views = AugmentedViews(canvases, recipe.compose or 0)

    def __len__(self) -> int:
        return len(self.frames) + (self.recipe.views or 0)

    def sample(self, key: SampleKey, with_depth: bool = True) -> tuple[Sample, bool]:
        """The sample, and whether to flip it."""
        count, encoder = len(self.frames), self.preprocessor.encoder
        if key.row < count and self.recipe.augment == "mirror":
            frame = self.frames[key.row]
            stats = self.data.stats[frame]
            image = downscaled_image(frame, stats, self.preprocessor.input_size(stats.size))
            short_side = encoder.short_side if encoder else None
            depth = downscaled_depth(frame, stats, short_side) if with_depth else None
            return Sample(
                image, depth, frame.truth, frame.name, original_size=stats.size
            ), key.mirror
        sample = self._view(key.row, key.seed)
        if with_depth and self.data.lender:
            first = count if key.row >= count else 0
            other = first + (key.row - first + count // 2) % (len(self) - first)
            sample = replace(sample, depth=self._view(other, key.seed + 1).depth)
        return sample if with_depth else replace(sample, depth=None), False

    def _view(self, row: int, seed: int) -> Sample:
        frame = self.sources[row % len(self.frames)]
        if self.recipe.augment == "full":
            return self.views.view(frame, seed)
        return self.views.cached_view(frame, row)

    def image(self, key: SampleKey) -> np.ndarray:
        return self.preprocessor.view(*self.sample(key, with_depth=False)).image

    def load(self, key: SampleKey) -> ModelInput:
        # Depth has a generator of its own, so that an RGB twin sees the very same images.
        random = np.random.default_rng(key.seed).spawn(2)[1]
        preprocessor, recipe = self.preprocessor, self.recipe
        with_depth = random.random() >= recipe.depth_dropout and preprocessor.encoder is not None
        sample, flip = self.sample(key, with_depth)
        if sample.depth and random.random() < recipe.depth_faults:
            fault = list(FAULTS.values())[random.integers(len(FAULTS))]
            depth = with_fault(sample.depth, fault, random, sample.size, random.uniform(0.3, 1.2))
            sample, preprocessor = replace(sample, depth=depth), replace(preprocessor, cache=None)
        if recipe.augment == "full":
            preprocessor = replace(preprocessor, cache=None)
        return preprocessor.view(sample, flip, labelled=True)

    def batch(
        self, loaded: Sequence[ModelInput], own: Sequence[SampleKey], step: Sequence[SampleKey]
    ) -> Batch:
        frames = (self.frames[key.row % len(self.frames)] for key in step)
        sizes = [self.preprocessor.input_size(frame.size) for frame in frames if frame.size]
        return replace(self.preprocessor.batch(loaded, sizes), seeds=[key.seed for key in own])
