"""Simulated depth sensor faults, for augmentation and robustness tests.

Each takes depth (H, W) with 0 at holes, a generator and a strength. Docstrings describe strength 1.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from rgbdet.structures import DepthMap, Size

Fault = Callable[[np.ndarray, np.random.Generator, float, Size], np.ndarray]
HOLES, NOISE, SHIFT = 0.3, 0.01, 4


def holes(values: np.ndarray, random: np.random.Generator, strength: float, _: Size) -> np.ndarray:
    """Patches that cover 30% of the view."""
    field = cv2.resize(random.random((18, 24), np.float32), values.shape[::-1])
    return values * (field > np.quantile(field[::4, ::4], HOLES * strength))


def noise(values: np.ndarray, random: np.random.Generator, strength: float, _: Size) -> np.ndarray:
    """1% at each pixel of the median depth, and more with distance, as in a stereo sensor."""
    spread = NOISE * strength * (values / max(DepthMap(values).median, 1e-9)).clip(0, 5)
    return values * (1 + spread * random.standard_normal(values.shape, np.float32))


def shift(values: np.ndarray, random: np.random.Generator, strength: float, at: Size) -> np.ndarray:
    """By 4 pixels of the RGB image, whose size is `at`, in any direction."""
    angle, length = random.uniform(0, 2 * np.pi), SHIFT * strength * len(values) / at[0]
    matrix = np.array([[1, 0, length * np.cos(angle)], [0, 1, length * np.sin(angle)]])
    return cv2.warpAffine(values, matrix, values.shape[::-1], flags=cv2.INTER_NEAREST)


FAULTS: dict[str, Fault] = {"30% holes": holes, "1% noise": noise, "shifted by 4 px": shift}


def with_fault(
    depth: DepthMap, fault: Fault, random: np.random.Generator, at: Size, strength: float = 1.0
) -> DepthMap:
    return replace(depth, values=fault(depth.values, random, strength, at).astype(np.float32))
