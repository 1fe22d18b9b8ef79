"""From samples to a batch: encode depth, mirror, resize, pad.

Training, evaluation and prediction all pass through here.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from rgbdet.base.version import ARITHMETIC
from rgbdet.data.loading.resizing import resize_image
from rgbdet.depth.fitted_encoder import Encoder
from rgbdet.storage.cache import ArrayCache, fingerprint
from rgbdet.structures import Detections, Sample, Size, box_scale
from rgbdet.structures.batch import GRID, Batch, Target
from rgbdet.structures.resampling import resize_nearest
from rgbdet.structures.sizes import larger, real, rounded, smaller


class ModelInput(NamedTuple):
    """One sample as the network sees it."""

    image: np.ndarray  # (h, w, 3) uint8
    depth: np.ndarray | None  # (h, w, C + 1) float32, as `Encoder.standardised`
    target: Target | None


@dataclass(frozen=True)
class Preprocessor:
    """Scales the short side to `size`, unless the long side would pass `max_size`.

    Both sides are rounded to multiples of `grid`.
    """

    size: int
    max_size: int
    encoder: Encoder | None = None
    cache: ArrayCache | None = None
    grid: int = GRID

    def input_size(self, size: Size) -> Size:
        short, long = real(smaller(*size)), real(larger(*size))
        scale = smaller(self.size / short, self.max_size / long)
        least = 2 * GRID // self.grid
        height, width = (rounded(side * scale / self.grid, least) * self.grid for side in size)
        return height, width

    def zoomed(self, zoom: float) -> Preprocessor:
        return replace(self, size=round(self.size * zoom), max_size=round(self.max_size * zoom))

    def view(self, sample: Sample, mirror: bool = False, labelled: bool = False) -> ModelInput:
        size = self.input_size(sample.size)
        image, depth = resize_image(sample.image, size, mirror), self._encoded(sample, size)
        if depth is not None:
            bits = resize_nearest(depth, size, mirror)
            depth = torch.from_numpy(bits.view(np.float16)).float().numpy()
        truth = sample.truth if labelled else None
        return ModelInput(
            image, depth, None if truth is None else _target(truth, sample.size, size, mirror)
        )

    def batch(self, views: Sequence[ModelInput], among: Sequence[Size] = ()) -> Batch:
        """Padded to the largest of the views, and of the further sizes in `among`."""
        sizes = [(view.image.shape[0], view.image.shape[1]) for view in views]
        padded = [max(sides) for sides in zip(*sizes, *among, strict=True)]
        image = stacked([view.image for view in views], (*padded, 3), np.uint8)
        depth = None
        if self.encoder is not None:
            channels = self.encoder.encoding.channels + 1
            depth = stacked([view.depth for view in views], (*padded, channels), np.float32)
        return Batch(
            image, depth, sizes, [view.target for view in views if view.target is not None]
        )

    def _encoded(self, sample: Sample, limit: Size) -> np.ndarray | None:
        """The bits of float16 values, which OpenCV cannot move as such. No larger than `limit`."""
        if (encoder := self.encoder) is None or sample.depth is None:
            return None
        depth = sample.depth.within(encoder.short_side)
        kept = min(depth.size, limit)

        def encode() -> np.ndarray:
            return resize_nearest(encoder.standardised(depth, sample.name).view(np.uint16), kept)

        if self.cache is None:
            return encode()
        content = depth.values, depth.kind, depth.camera, depth.estimated
        return self.cache.fetch(fingerprint(ARITHMETIC, encoder, kept, *content), encode)


def stacked(arrays: list[np.ndarray | None], shape: tuple[int, ...], dtype: type) -> torch.Tensor:
    """(B, C, H, W), laid out channels last, which convolutions run fastest on."""
    stack: np.ndarray = np.zeros((len(arrays), *shape), dtype)
    for slot, array in zip(stack, arrays, strict=True):
        if array is not None:
            slot[: array.shape[0], : array.shape[1]] = array
    return torch.from_numpy(stack).permute(0, 3, 1, 2)


def _target(truth: Detections, original: Size, size: Size, mirror: bool) -> Target:
    boxes = truth.boxes * box_scale(original, size)
    if mirror:
        boxes[:, [0, 2]] = size[1] - boxes[:, [2, 0]]
    masks = np.zeros((len(truth), *(size if truth.masks else (0, 0))), np.uint8)
    for row, mask in enumerate(truth.masks.resized(size) if truth.masks else ()):
        masks[row] = resize_nearest(mask.view(np.uint8), size, mirror)
    return Target(
        torch.from_numpy(boxes).float(),
        torch.from_numpy(truth.labels),
        torch.from_numpy(truth.ignored),
        torch.from_numpy(masks),
        torch.from_numpy(truth.masks.present if truth.masks else np.zeros(len(truth), bool)),
    )
