"""From samples to a batch: encode depth at its own size, mirror, resize, pad.

Training, evaluation and prediction all pass through here.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch

from rgbdet.base.cache import ArrayCache, fingerprint
from rgbdet.base.version import __version__
from rgbdet.depth.encoder import Encoder
from rgbdet.structures import Detections, Sample, Size
from rgbdet.structures.batch import GRID, Batch, Target


class View(NamedTuple):
    """One sample as the network sees it."""

    image: np.ndarray  # (h, w, 3) uint8
    depth: np.ndarray | None  # (h, w, C + 1) float32, as `Encoder.standardised`
    target: Target | None


@dataclass(frozen=True)
class Viewer:
    """Scales the short side to `size`, unless the long side would pass `max_size`.

    Both sides are rounded to multiples of `grid`.
    """

    size: int
    max_size: int
    encoder: Encoder | None = None
    cache: ArrayCache | None = None
    grid: int = GRID

    def input_size(self, size: Size) -> Size:
        scale = min(self.size / min(size), self.max_size / max(size))
        height, width = (
            max(2 * GRID, round(side * scale / self.grid) * self.grid) for side in size
        )
        return height, width

    def view(self, sample: Sample, mirror: bool = False, labelled: bool = False) -> View:
        size = self.input_size(sample.size)
        shrinks = size[0] < 0.75 * sample.size[0]
        image = _moved(sample.image, size, mirror, cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
        depth = self._encoded(sample)
        if depth is not None:
            # Nearest, so that no hole is blended into a distance and no edge into a slope.
            depth = _moved(depth, size, mirror, cv2.INTER_NEAREST_EXACT)
        truth = sample.truth if labelled else None
        return View(
            image, depth, None if truth is None else _target(truth, sample.size, size, mirror)
        )

    def batch(self, views: Sequence[View]) -> Batch:
        sizes = [(view.image.shape[0], view.image.shape[1]) for view in views]
        padded = max(size[0] for size in sizes), max(size[1] for size in sizes)
        image = _stacked([view.image for view in views], (*padded, 3), np.uint8)
        depth = None
        if self.encoder is not None:
            channels = self.encoder.encoding.channels + 1
            depth = _stacked([view.depth for view in views], (*padded, channels), np.float32)
        return Batch(
            image, depth, sizes, [view.target for view in views if view.target is not None]
        )

    def _encoded(self, sample: Sample) -> np.ndarray | None:
        encoder, depth = self.encoder, sample.depth
        if encoder is None or depth is None:
            return None
        if self.cache is None:
            encoded = encoder.standardised(depth, sample.name)
        else:
            key = fingerprint(__version__, encoder, depth.values, depth.kind, depth.camera)
            encoded = self.cache.fetch(key, lambda: encoder.standardised(depth, sample.name))
        return torch.from_numpy(encoded).float().numpy()


def _moved(array: np.ndarray, size: Size, mirror: bool, interpolation: int) -> np.ndarray:
    if array.shape[:2] != size:
        array = cv2.resize(array, size[::-1], interpolation=interpolation)
    return cv2.flip(array, 1) if mirror else array


def _stacked(arrays: list[np.ndarray | None], shape: tuple[int, ...], dtype: type) -> torch.Tensor:
    """(B, C, H, W), laid out channels last, which convolutions run fastest on."""
    stack: np.ndarray = np.zeros((len(arrays), *shape), dtype)
    for slot, array in zip(stack, arrays, strict=True):
        if array is not None:
            slot[: array.shape[0], : array.shape[1]] = array
    return torch.from_numpy(stack).permute(0, 3, 1, 2)


def _target(truth: Detections, original: Size, size: Size, mirror: bool) -> Target:
    boxes = truth.boxes * np.tile(np.divide(size, original)[::-1], 2)
    if mirror:
        boxes[:, [0, 2]] = size[1] - boxes[:, [2, 0]]
    masks = np.zeros((len(truth), *(size if truth.masks else (0, 0))), np.uint8)
    for row, mask in enumerate(truth.masks.resized(size) if truth.masks else ()):
        masks[row] = _moved(mask.view(np.uint8), size, mirror, cv2.INTER_NEAREST_EXACT)
    return Target(
        torch.from_numpy(boxes).float(),
        torch.from_numpy(truth.labels),
        torch.from_numpy(truth.ignored),
        torch.from_numpy(masks),
        torch.from_numpy(truth.masks.present if truth.masks else np.zeros(len(truth), bool)),
    )
