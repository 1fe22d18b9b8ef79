"""Varying colour. Hue stays, since it may be what tells two classes apart."""

from __future__ import annotations

import cv2
import numpy as np


def color_jitter(
    image: np.ndarray, random: np.random.Generator, strength: float = 1.0
) -> np.ndarray:
    """Other exposure, contrast, saturation and white balance."""
    exposure, contrast, saturation = np.exp(strength * random.uniform(-0.3, 0.3, 3))
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    gains = exposure * np.exp(strength * random.uniform(-0.06, 0.06, (3, 1)))
    lift = (1 - contrast) * image[::8, ::8].mean()
    return cv2.transform(image, gains * np.column_stack([contrast * mixing, np.full(3, lift)]))
