"""Masks that were antialiased, blurred or resized, whose edges hold values of no object."""

from __future__ import annotations

import cv2
import numpy as np

_AROUND = np.ones((3, 3), np.uint8)
MIN_PIXELS, MIN_VALUES = 8, 8
FAINT = 0.04


def as_ids(pixels: np.ndarray) -> np.ndarray:
    """(H, W) from (H, W, 1 or 3). Colours come out below 0, so that none is read as a class."""
    return pixels[..., 0] if pixels.shape[2] == 1 else -(pixels @ np.array([1 << 16, 1 << 8, 1]))


def with_hard_edges(pixels: np.ndarray) -> np.ndarray | None:
    """(H, W, C) with each blended pixel given to its object or to the background, 0.

    None if the edges are hard already. Thin and tiny objects do not count as soft edges.
    """
    values = pixels if pixels.dtype in (np.uint8, np.uint16) else pixels.astype(np.float32)
    low, high = (f(values, _AROUND).reshape(pixels.shape) for f in (cv2.erode, cv2.dilate))
    flat = (low == high).all(2)
    solid = cv2.dilate(flat.view(np.uint8), _AROUND).view(bool)
    if solid.size - np.count_nonzero(solid) < MIN_PIXELS:
        return None
    ids = as_ids(pixels)
    blended = ~solid & (((low < values) & (values < high)).any(2) | _alone(ids))
    outline = np.count_nonzero(ids[1:] != ids[:-1]) + np.count_nonzero(ids[:, 1:] != ids[:, :-1])
    strays = np.setdiff1d(ids[blended], ids[~blended])
    many = len(strays) >= MIN_VALUES and blended.sum() >= 4 * MIN_VALUES
    if not many and blended.sum() < max(MIN_PIXELS, 0.2 * outline):
        return None

    from scipy.ndimage import distance_transform_edt

    values = pixels.astype(np.float32)
    strength = np.abs(values).max(2)
    cores = flat & np.isin(ids, _object_values(ids, strength, flat, solid))
    if not cores.any():
        return (strength > strength.max() / 2)[..., None] * np.uint8(255)
    rows, columns = distance_transform_edt(~cores, return_distances=False, return_indices=True)
    nearest = pixels[rows, columns]
    # An edge runs where the blend is half the object's own value.
    inside = ((values - nearest) ** 2).sum(2) <= (values**2).sum(2)
    return nearest * inside[..., None]


def _alone(ids: np.ndarray) -> np.ndarray:
    """Pixels that equal none of their eight neighbours, as the ringing of JPEG leaves them."""
    padded, (height, width) = np.pad(ids, 1), ids.shape
    windows = (padded[y : y + height, x : x + width] for y in range(3) for x in range(3))
    return np.sum([window == ids for window in windows], 0, np.uint8) == 1


def _object_values(
    ids: np.ndarray, strength: np.ndarray, flat: np.ndarray, solid: np.ndarray
) -> list[int]:
    """Values that fill an area. A wide blur also leaves bands beside 0 and beside an object's."""
    values, first, counts = np.unique(ids[flat], return_index=True, return_counts=True)
    strengths = strength[flat][first]
    near = FAINT * strength.max() if strength.max() <= 255 else 0
    kept: list[int] = []
    for row in np.argsort(-counts):
        own = ids == values[row]
        if strengths[row] <= near or solid[own].mean() < 0.3:
            continue
        # A band lies along an object of nearly its own value, and another object does not.
        reach = cv2.dilate((own & flat).view(np.uint8), _AROUND, iterations=4).view(bool)
        beside = reach & np.isin(ids, kept)
        if not (np.abs(strength[beside] - strengths[row]) <= near).any():
            kept.append(values[row])
    return kept
