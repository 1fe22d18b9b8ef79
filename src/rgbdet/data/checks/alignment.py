"""Whether depth lines up with colour, judged by where their edges fall and which way they run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rgbdet.data.checks.problems import Problems
from rgbdet.data.frames.edges import (
    MIN_VALID_FRACTION,
    correlate,
    depth_edges,
    rgb_edges,
    working_scale,
    zoomed,
)
from rgbdet.data.frames.frame import Frame
from rgbdet.structures import Sample

MAX_SHIFT = 16
"""The largest shift tried, in working pixels: an eighth of a 4:3 image's width."""
UNRELATED = 0.075
ZOOMS = tuple(1.05**step for step in range(-14, 17) if abs(step) > 1)
"""From 0.5 to 2.2. The depth of a RealSense D435 is 1.6 times as wide as its colour."""
MILD_ZOOM = 1.13
"""Up to here most objects still overlap their depth, as in the raw frames of a first Kinect."""
ZOOM_FRAMES_POOLED, ZOOM_FRAMES_SINGLE = 8, 4
CURE = (
    "Register depth to the colour camera, or give both cameras' calibration with --camera, "
    "and check that the files belong together."
)


@dataclass(frozen=True)
class Edges:
    """One frame's evidence.

    agreement: (3, S, S), the correlation at each shift up to MAX_SHIFT, for depth as it is,
        mirrored and upside down. scale: image pixels for each working pixel.
    """

    rgb: np.ndarray
    depth: np.ndarray
    agreement: np.ndarray
    scale: float

    @property
    def best(self) -> float:
        return self.agreement[0].max()


def measure(sample: Sample) -> Edges | None:
    """None where there is too little depth, or too few depth edges, to judge by."""
    if sample.depth is None or sample.depth.known.mean() < MIN_VALID_FRACTION:
        return None
    scale = working_scale(sample.size)
    rgb, depth = rgb_edges(sample.image, sample.size), depth_edges(sample.depth, sample.size)
    if not depth.any():
        return None
    signs = np.array([1, -1], np.float32)
    views = depth, depth[:, ::-1] * signs, depth[::-1] * signs
    agreement = np.stack([correlate(rgb, view, MAX_SHIFT) for view in views])
    return Edges(rgb.astype(np.float16), depth.astype(np.float16), agreement, scale)


def report_misalignment(
    measured: Sequence[tuple[Frame, Edges]], problems: Problems, notes: list[str]
) -> None:
    """Report a fault that all frames share once, and otherwise each frame that is clearly off.

    Registered frames agree at about 0.27, and unrelated ones at 0.05, rarely 0.12. A frame with
    few edges agrees with nothing, so one frame is only reported where something else fits well.
    """
    if not measured:
        return
    scale, first = measured[0][1].scale, measured[0][0]
    assert first.depth
    folder = first.depth.path.parent
    if len(measured) >= 3:
        pooled = np.mean([edges.agreement for _, edges in measured], 0)
        some = [edges for _, edges in measured[:: -(-len(measured) // ZOOM_FRAMES_POOLED)]]
        if zoom := _zoom(some, threshold=0.12):
            report = problems.warn if 1 / MILD_ZOOM < zoom < MILD_ZOOM else problems.error
            report(folder, f"throughout, {_other_view(zoom)}", CURE)
            return
        if fault := _misalignment(pooled, scale, threshold=0.12, slack=1):
            problems.error(folder, f"throughout, {fault}", CURE)
            return
        if len(measured) >= 8 and np.median([edges.best for _, edges in measured]) < UNRELATED:
            cause = "depth and colour share no edges, as if each image had another frame's depth"
            problems.warn(folder, cause, "Check the contact sheet, and how the files are named.")
            return
        if fault := _misalignment(pooled, scale, threshold=0.06, slack=1):
            notes.append(f"there is weak evidence that {fault}")

    # Searching zooms is slow, so it is done for the frames that agree least.
    worst = sorted(measured, key=lambda pair: pair[1].best)[:ZOOM_FRAMES_SINGLE]
    zooms = {frame: _zoom([edges], threshold=0.22) for frame, edges in worst}
    for (frame, edges), (other, fit) in zip(measured, _best_matches(measured), strict=True):
        if zoom := zooms.get(frame):
            fault = _other_view(zoom)
        else:
            fault = _misalignment(edges.agreement, edges.scale, threshold=0.22, slack=2)
        if not fault and fit > max(0.17, 1.5 * edges.best):
            fault = f"the depth fits {other.name} far better than its own image"
        if fault and frame.depth:
            problems.warn(frame.depth.path, fault, CURE)


def _zoom(frames: list[Edges], threshold: float) -> float | None:
    """The zoom at which depth agrees above `threshold`, and far better than at any shift."""
    plain = np.mean([e.agreement for e in frames], 0).max()
    if plain > 0.25:
        return None
    fits = [
        np.mean([correlate(e.rgb, zoomed(e.depth, zoom), MAX_SHIFT) for e in frames], 0).max()
        for zoom in ZOOMS
    ]
    return ZOOMS[int(np.argmax(fits))] if max(fits) > max(threshold, 1.5 * plain) else None


def _other_view(zoom: float) -> str:
    view = f"{zoom:.1f} times wider" if zoom > 1 else f"{1 / zoom:.1f} times narrower"
    return f"the depth is not registered to the colour: its view is about {view}"


def _misalignment(agreement: np.ndarray, scale: float, threshold: float, slack: int) -> str | None:
    """What is wrong, if something agrees above `threshold` and beats shifts within `slack`.

    A shift needs more evidence than a mirror, since even registered sensors are often a little off.
    """
    direct, mirrored, flipped = agreement
    centre = (slice(MAX_SHIFT - slack, MAX_SHIFT + slack + 1),) * 2
    needed = 1.5 * direct[centre].max()
    for name, view in (("mirrored left to right", mirrored), ("upside down", flipped)):
        if view.max() > max(needed, 0.75 * threshold, direct.max()):
            return f"the depth is {name}"
    if direct.max() > max(needed, threshold):
        y, x = (round((MAX_SHIFT - n) * scale) for n in divmod(direct.argmax(), len(direct)))
        shift = f"{x:+d} px in x and {y:+d} px in y"
        return f"the depth is shifted against the colour, by about {shift}"
    return None


def _best_matches(measured: Sequence[tuple[Frame, Edges]]) -> list[tuple[Frame, float]]:
    """For each depth map, the image that fits it best, and how well."""
    matches = [(frame, 0.0) for frame, _ in measured]
    for shape in {edges.depth.shape for _, edges in measured}:
        rows = [n for n, (_, edges) in enumerate(measured) if edges.depth.shape == shape]
        colours = np.stack([measured[n][1].rgb.ravel() for n in rows], dtype=np.float32)
        depths = np.stack([measured[n][1].depth.ravel() for n in rows], dtype=np.float32)
        for row, fits in zip(rows, depths @ colours.T, strict=True):
            matches[row] = measured[rows[fits.argmax()]][0], float(fits.max())
    return matches
