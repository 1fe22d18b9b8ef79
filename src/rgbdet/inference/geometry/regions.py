"""Which pixels of a depth map are one object's."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from rgbdet.structures.masks import Patch

SPECK = 0.02
"""A detached part of a mask is a speck if it has at most this share of its pixels, or just one."""

# A box is read on a grid that reaches a sixth of its size beyond each side.
STEPS = (np.arange(32) - 15.5) / 24
INSIDE = (np.abs(STEPS) < 0.5)[:, None] & (np.abs(STEPS) < 0.5)
OFF_CENTRE = 4 * (STEPS[:, None] ** 2 + STEPS**2)
BIN = 0.015
SMOOTHING = np.exp(-0.5 * (np.arange(-6, 7) / 2) ** 2) / 5


class Pixels(NamedTuple):
    """Pixels of a depth map with known depth, and how surely each belongs to one object."""

    ys: np.ndarray
    xs: np.ndarray
    weights: np.ndarray


def without_specks(mask: Patch) -> Patch:
    """`mask` itself if it has none."""
    pixels = mask.pixels.view(np.uint8)
    if not pixels.size:
        return mask
    if len(cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]) < 2:
        return mask
    _, parts, stats, _ = cv2.connectedComponentsWithStats(pixels)
    areas = stats[1:, cv2.CC_STAT_AREA]
    kept = (areas > max(SPECK * areas.sum(), 1)) | (areas == areas.max())
    return mask if kept.all() else Patch(mask.top, mask.left, np.append(False, kept).take(parts))


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = values.argsort()
    below = weights[order].cumsum()
    return float(values[order[below.searchsorted(below[-1] / 2)]])


def in_box(box: np.ndarray, values: np.ndarray) -> Pixels:
    """Without a mask: what is near the middle, at a depth that is rare just outside the box.

    A wall behind or something in front goes on past the box, and the object does not.
    """
    places = (box[:2] + box[2:])[:, None] / 2 + (box[2:] - box[:2])[:, None] * STEPS
    across, down = np.floor(places).astype(int)
    rows, columns = (down >= 0) & (down < len(values)), (across >= 0) & (across < values.shape[1])
    depths = values[(down * rows)[:, None], across * columns]
    known = (depths > 0) & rows[:, None] & columns
    inside, off_centre = INSIDE[known], OFF_CENTRE[known]
    if not inside.any() or (box[2:] <= box[:2]).any():
        return Pixels(down[:0], across[:0], np.zeros(0))
    logs = np.log(depths[known])
    bins = ((logs - logs.min()) / BIN).astype(int)

    def common(weights: np.ndarray) -> np.ndarray:
        shares = np.bincount(bins, weights) / max(weights.sum(), 1e-9)
        return np.convolve(shares, SMOOTHING)[len(SMOOTHING) // 2 :] + 1e-4

    central = inside * np.exp(-off_centre)
    odds = (common(central) / common(1.0 * ~inside))[bins[inside]]
    logs, off_centre = logs[inside], off_centre[inside]
    guess = weighted_median(logs, central[inside] * (odds / (1 + odds)) ** 2)
    # A logistic model of "on the object", fitted to the masks of indoor training frames.
    logits = 1.2 - 1.2 * off_centre + 0.3 * np.log(odds) - 3.5 * np.minimum(abs(logs - guess), 0.5)
    ys, xs = (known & INSIDE).nonzero()
    return Pixels(down[ys], across[xs], (1 + np.exp(-logits)) ** -2)
