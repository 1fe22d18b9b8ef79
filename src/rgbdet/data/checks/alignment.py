"""Whether depth lines up with colour, judged by where their edges fall and which way they run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rgbdet.data.checks.problems import Problems
from rgbdet.data.frames.edges import (
    LEAST_KNOWN,
    colour_edges,
    correlate,
    depth_edges,
    working_scale,
    zoomed,
)
from rgbdet.data.frames.frame import Frame
from rgbdet.structures import Sample

REACH = 16
"""The largest shift tried, in working pixels: an eighth of a 4:3 picture's width."""
UNRELATED = 0.075
ZOOMS = tuple(1.05**step for step in range(-14, 17) if abs(step) > 1)
"""From 0.5 to 2.2. The depth of a RealSense D435 is 1.6 times as wide as its colour."""
MILD_ZOOM = 1.13
"""Up to here most objects still overlap their depth, as in the raw frames of a first Kinect."""
ZOOMED_TOGETHER, ZOOMED_ALONE = 8, 4
CURE = (
    "Register depth to the colour camera, or give both cameras' calibration with --camera, "
    "and check that the files belong together."
)


@dataclass(frozen=True)
class Edges:
    """One frame's evidence. Agreement is a correlation, (2 REACH + 1) square, over the shifts."""

    colour: np.ndarray
    depth: np.ndarray
    straight: np.ndarray
    mirrored: np.ndarray
    flipped: np.ndarray
    scale: float


def measure(sample: Sample) -> Edges | None:
    """None where there is too little depth, or too few depth edges, to judge by."""
    if sample.depth is None or sample.depth.known.mean() < LEAST_KNOWN:
        return None
    scale = working_scale(sample.size)
    colour, depth = colour_edges(sample.image, sample.size), depth_edges(sample.depth, sample.size)
    if not depth.any():
        return None
    turned = np.array([1, -1], np.float32)
    views = depth, depth[:, ::-1] * turned, depth[::-1] * turned
    straight, mirrored, flipped = (correlate(colour, view, REACH) for view in views)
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
        some = [edges for _, edges in measured[:: -(-len(measured) // ZOOMED_TOGETHER)]]
        if zoom := _zoom(some, clear=0.12):
            report = problems.warn if 1 / MILD_ZOOM < zoom < MILD_ZOOM else problems.error
            report(folder, f"throughout, {_other_view(zoom)}", CURE)
            return
        if fault := _fault(straight, mirrored, flipped, scale, clear=0.12, slack=1):
            problems.error(folder, f"throughout, {fault}", CURE)
            return
        if len(measured) >= 8 and np.median([view[0].max() for view in views]) < UNRELATED:
            cause = "depth and colour share no edges, as if each image had another frame's depth"
            problems.warn(folder, cause, "Check the contact sheet, and how the files are named.")
            return
        if fault := _fault(straight, mirrored, flipped, scale, clear=0.06, slack=1):
            notes.append(f"there is weak evidence that {fault}")

    # Searching zooms is slow, so it is done for the frames that agree least.
    worst = sorted(measured, key=lambda pair: pair[1].straight.max())[:ZOOMED_ALONE]
    zooms = {frame: _zoom([edges], clear=0.22) for frame, edges in worst}
    for (frame, edges), view, (rival, fit) in zip(measured, views, _rivals(measured), strict=True):
        zoom = zooms.get(frame)
        fault = _other_view(zoom) if zoom else _fault(*view, edges.scale, clear=0.22, slack=2)
        if not fault and fit > max(0.17, 1.5 * edges.straight.max()):
            fault = f"the depth fits {rival.name} far better than its own image"
        if fault and frame.depth:
            problems.warn(frame.depth.path, fault, CURE)


def _zoom(frames: list[Edges], clear: float) -> float | None:
    """The zoom at which depth agrees `clear`ly, and far better than at any shift."""
    plain = np.mean([(e.straight, e.mirrored, e.flipped) for e in frames], 0).max()
    if plain > 0.25:
        return None
    fits = [
        np.mean([correlate(e.colour, zoomed(e.depth, zoom), REACH) for e in frames], 0).max()
        for zoom in ZOOMS
    ]
    return ZOOMS[int(np.argmax(fits))] if max(fits) > max(clear, 1.5 * plain) else None


def _other_view(zoom: float) -> str:
    view = f"{zoom:.1f} times wider" if zoom > 1 else f"{1 / zoom:.1f} times narrower"
    return f"the depth is not registered to the colour: its view is about {view}"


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
