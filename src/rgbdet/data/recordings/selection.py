"""Choosing the frames that are most worth labelling: unlike one another, and sharp."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from itertools import groupby
from typing import NamedTuple

import cv2
import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.frames.frame import Frame
from rgbdet.parallel.threads import prefetch_map

# A longer recording is cut into this many stretches, and the sharpest frame of each competes.
CANDIDATES, FRAMES_JUDGED_PER_STRETCH = 2048, 4
THUMBNAIL, WORKING_WIDTH = (32, 24), 320
# Keeps sensor noise on a blank image from passing for detail.
LEAST_DETAIL = 25.0


class Candidate(NamedTuple):
    number: int
    thumbnail: np.ndarray
    sharpness: float


def sharpness(image: np.ndarray) -> float:
    """Fine detail over coarse detail, so that a plain scene is not taken for a blurred one.

    It is that of the worse axis, since motion blurs along one direction.
    """
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    fine = _shrunk(grey, max(1, round(grey.shape[1] / WORKING_WIDTH))).astype(np.float32)
    coarse = _shrunk(fine, 4)

    def detail(pixels: np.ndarray, order: tuple[int, int]) -> float:
        curvature = cv2.Sobel(pixels, cv2.CV_32F, *order, ksize=1)
        return cv2.norm(curvature, cv2.NORM_L2SQR) / pixels.size

    return min(detail(fine, o) / (detail(coarse, o) + LEAST_DETAIL) for o in ((2, 0), (0, 2)))


def _shrunk(pixels: np.ndarray, factor: int) -> np.ndarray:
    size = [max(1, side // factor) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _candidate(frame: Frame) -> Candidate | None:
    try:
        image = frame.image.read()[0]
    except RgbdetError:
        return None
    thumbnail = cv2.resize(image, THUMBNAIL, interpolation=cv2.INTER_AREA)
    return Candidate(int(frame.id), thumbnail, sharpness(image))


def select_frames(
    frames: Iterable[Frame], total: int | None, wanted: int, taken: Collection[int] = ()
) -> set[int]:
    """The numbers of `wanted` frames. taken: those chosen before, which new ones should not repeat.

    total: about how many frames there are.
    """
    stretch = max(1, (total or 0) // max(CANDIDATES, 4 * wanted))
    step = math.ceil(stretch / FRAMES_JUDGED_PER_STRETCH)
    sampled = (f for n, f in enumerate(frames) if n % step == 0 or f.id in taken)
    old, new = list[Candidate](), list[Candidate]()
    judged = filter(None, prefetch_map(_candidate, sampled))
    for _, group in groupby(judged, lambda candidate: candidate.number // stretch):
        own = list(group)
        old += [c for c in own if c.number in taken]
        if fresh := [c for c in own if c.number not in taken]:
            new.append(max(fresh, key=lambda candidate: candidate.sharpness))
    if len(new) <= wanted:
        return {candidate.number for candidate in new}
    return {new[index].number for index in _farthest_points(new, old, wanted)}


def _farthest_points(new: list[Candidate], old: list[Candidate], wanted: int) -> list[int]:
    """Greedily, the frame with the best product of quality and distance to those chosen."""
    points = np.array([c.thumbnail.ravel() for c in new + old], np.float32)
    points -= points.mean(1, keepdims=True)  # A change of exposure makes no new scene.
    norms = np.einsum("ij,ij->i", points, points)

    def distances(index: int) -> np.ndarray:
        squared = norms + norms[index] - 2 * (points @ points[index])
        return np.sqrt(squared[: len(new)].clip(0)) + 1

    def relative(values: np.ndarray, share: float) -> np.ndarray:
        return np.minimum((values + 1e-6) / (share * np.quantile(values, 0.9) + 1e-6), 1)

    sharp, contrast = np.array([c.sharpness for c in new]), np.sqrt(norms[: len(new)])
    # A covered lens or a blank frame is far from every other, and still worth nothing.
    quality = relative(sharp, 1) ** 2 * relative(contrast, 0.4) ** 4
    nearest = np.full(len(new), 255.0 * points.shape[1])
    for index in range(len(new), len(points)):
        nearest = np.minimum(nearest, distances(index))
    chosen: list[int] = []
    for _ in range(wanted):
        merit = nearest * quality
        merit[chosen] = -1
        chosen.append(int(merit.argmax()))
        nearest = np.minimum(nearest, distances(chosen[-1]))
    return chosen
