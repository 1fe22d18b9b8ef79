"""Whether depth lines up with colour, judged by where their edges fall and which way they run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from rgbdet.data.frame import Frame
from rgbdet.data.problems import Problems
from rgbdet.structures import Sample

WORKING_PIXELS, DEPTH_ROWS = 128 * 96, 480
REACH = 16
"""The largest shift tried, in working pixels: an eighth of a 4:3 picture's width."""
UNRELATED = 0.075
CURE = "Register depth to the colour camera, and check that the files belong together."


@dataclass(frozen=True)
class Edges:
    """One frame's evidence. Agreement is a correlation, (2 REACH + 1) square, over the shifts."""

    colour: np.ndarray
    depth: np.ndarray
    straight: np.ndarray
    mirrored: np.ndarray
    flipped: np.ndarray
    scale: float


def _directions(planes: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
    """(H, W, 2) of unit norm: edges with their angle doubled, so that sign does not count."""
    planes = np.atleast_3d(planes)
    dx, dy = (np.atleast_3d(cv2.Sobel(planes, cv2.CV_32F, *order)) for order in ((1, 0), (0, 1)))
    field = np.dstack([(dx * dx - dy * dy).sum(2) * weight, (2 * dx * dy).sum(2) * weight])
    energy = np.hypot(field[..., 0], field[..., 1])
    field /= (energy + np.quantile(energy[::2, ::2], 0.9) + 1e-4 * energy.max() + 1e-12)[..., None]
    field -= cv2.blur(field, (9, 9))
    return (field / (np.linalg.norm(field) + 1e-12)).astype(np.float32)


def measure(sample: Sample) -> Edges | None:
    """None where there is too little depth to judge by."""
    if sample.depth is None or sample.depth.known.mean() < 0.3:
        return None
    scale = math.sqrt(math.prod(sample.size) / WORKING_PIXELS)
    size = max(8, round(sample.size[1] / scale)), max(8, round(sample.size[0] / scale))

    def shrunk(array: np.ndarray) -> np.ndarray:
        return cv2.resize(array, size, interpolation=cv2.INTER_AREA)

    coarse = sample.depth.within(DEPTH_ROWS)
    known = shrunk(coarse.known.astype(np.float32))
    logs = shrunk(np.log(np.where(coarse.known, coarse.values, 1)))
    solid = cv2.erode((known > 0.3).astype(np.uint8), np.ones((3, 3), np.uint8))
    depth = _directions(logs / known.clip(0.3), solid)
    colour = _directions(np.sqrt(shrunk(sample.image).astype(np.float32)))
    padded = np.pad(colour, ((REACH, REACH), (REACH, REACH), (0, 0)))
    turned = np.array([1, -1], np.float32)
    views = depth, depth[:, ::-1] * turned, depth[::-1] * turned
    straight, mirrored, flipped = (cv2.matchTemplate(padded, view, cv2.TM_CCORR) for view in views)
    return Edges(
        colour.astype(np.float16), depth.astype(np.float16), straight, mirrored, flipped, scale
    )


def judge(measured: Sequence[tuple[Frame, Edges]], problems: Problems, notes: list[str]) -> None:
    """Report a fault that all frames share once, and otherwise each frame that is clearly off.

    Registered frames agree at about 0.27, and unrelated ones at 0.05, rarely 0.12. A frame with
    few edges agrees with nothing, so one frame is only blamed where something else fits it well.
    """
    if not measured:
        return
    views = [(edges.straight, edges.mirrored, edges.flipped) for _, edges in measured]
    scale, first = measured[0][1].scale, measured[0][0]
    assert first.depth
    folder = first.depth.path.parent
    if len(measured) >= 3:
        straight, mirrored, flipped = np.mean(views, 0)
        if fault := _fault(straight, mirrored, flipped, scale, clear=0.12, slack=1):
            problems.error(folder, f"throughout, {fault}", CURE)
            return
        if len(measured) >= 8 and np.median([view[0].max() for view in views]) < UNRELATED:
            cause = "depth and colour share no edges, as if each image had another frame's depth"
            problems.warn(folder, cause, "Check the contact sheet, and how the files are named.")
            return
        if fault := _fault(straight, mirrored, flipped, scale, clear=0.06, slack=1):
            notes.append(f"there is weak evidence that {fault}")

    for (frame, edges), view, (rival, fit) in zip(measured, views, _rivals(measured), strict=True):
        fault = _fault(*view, edges.scale, clear=0.22, slack=2)
        if not fault and fit > max(0.17, 1.5 * edges.straight.max()):
            fault = f"the depth fits {rival.name} far better than its own image"
        if fault and frame.depth:
            problems.warn(frame.depth.path, fault, CURE)


def _fault(
    straight: np.ndarray,
    mirrored: np.ndarray,
    flipped: np.ndarray,
    scale: float,
    clear: float,
    slack: int,
) -> str | None:
    """What is wrong, if something agrees `clear`ly, and far better than shifts within `slack`.

    A shift needs more evidence than a mirror, since even registered sensors are often a little off.
    """
    centre = (slice(REACH - slack, REACH + slack + 1),) * 2
    needed = 1.5 * straight[centre].max()
    for name, view in (("mirrored left to right", mirrored), ("upside down", flipped)):
        if view.max() > max(needed, 0.75 * clear, straight.max()):
            return f"the depth is {name}"
    if straight.max() > max(needed, clear):
        y, x = (
            round((REACH - n) * scale) for n in np.unravel_index(straight.argmax(), straight.shape)
        )
        return (
            f"the depth is shifted against the colour, by about {x:+d} px in x and {y:+d} px in y"
        )
    return None


def _rivals(measured: Sequence[tuple[Frame, Edges]]) -> list[tuple[Frame, float]]:
    """For each depth map, the picture that fits it best, and how well."""
    rivals = [(frame, 0.0) for frame, _ in measured]
    for shape in {edges.depth.shape for _, edges in measured}:
        rows = [n for n, (_, edges) in enumerate(measured) if edges.depth.shape == shape]
        colours = np.stack([measured[n][1].colour.ravel() for n in rows], dtype=np.float32)
        depths = np.stack([measured[n][1].depth.ravel() for n in rows], dtype=np.float32)
        for row, fits in zip(rows, depths @ colours.T, strict=True):
            rivals[row] = measured[rows[fits.argmax()]][0], float(fits.max())
    return rivals
