"""Varying a training picture. Depth follows its geometry, and never its colour."""

from __future__ import annotations

import cv2
import numpy as np
import torch

from rgbdet.data.loading.preprocess import ModelInput
from rgbdet.structures import Size
from rgbdet.structures.batch import Target

ZOOMS = 0.7, 1.4
LEAST_VISIBLE = 0.4


def draw_zoom(random: np.random.Generator) -> float:
    return float(np.exp(random.uniform(*np.log(ZOOMS))))


def recoloured(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Other exposure, contrast, saturation and white balance."""
    exposure, contrast, saturation = np.exp(random.uniform(-0.3, 0.3, 3))
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    gains = exposure * np.exp(random.uniform(-0.06, 0.06, (3, 1)))
    lift = (1 - contrast) * image[::8, ::8].mean()
    return cv2.transform(image, gains * np.column_stack([contrast * mixing, np.full(3, lift)]))


def cropped(view: ModelInput, limit: Size, random: np.random.Generator) -> ModelInput:
    """A random window of `limit` at most. What is mostly cut off becomes an ignored object."""
    size = np.minimum(view.image.shape[:2], limit)
    top, left = random.integers(view.image.shape[:2] - size + 1)
    window = slice(top, top + size[0]), slice(left, left + size[1])
    target = view.target and _cut(view.target, window)
    return ModelInput(
        view.image[window], None if view.depth is None else view.depth[window], target
    )


def _cut(target: Target, window: tuple[slice, slice]) -> Target:
    rows, columns = window
    low = torch.tensor([columns.start, rows.start]).repeat(2)
    high = torch.tensor([columns.stop, rows.stop]).repeat(2)
    boxes = target.boxes.clamp(low, high) - low
    before, after = ((b[:, 2:] - b[:, :2]).prod(1) for b in (target.boxes, boxes))
    ignored = target.ignored | (after < LEAST_VISIBLE * before)
    masks = target.masks[:, rows, columns]
    return target._replace(boxes=boxes, ignored=ignored, masks=masks).take(after > 0)
