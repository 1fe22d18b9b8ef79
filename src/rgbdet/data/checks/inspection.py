"""One pass over a dataset's frames that finds what is wrong with them."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rgbdet.data.checks import alignment
from rgbdet.data.checks.frame_stats import FrameStats, examine, signatures_of
from rgbdet.data.checks.problems import Problems
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.duplicates import copy_sources, near_duplicates
from rgbdet.parallel.threads import chunks, prefetch_map
from rgbdet.progress import track
from rgbdet.structures import DepthKind

QUICK_ALIGNMENT, FULL_ALIGNMENT = 48, 1500
FRAMES_PER_TASK = 16
OUTLIER_RATIO = 30


@dataclass(frozen=True)
class DepthSummary:
    """Depth over many frames. `holes` is their mean fraction of pixels."""

    frames: int
    with_camera: int
    kind: DepthKind
    unit: str
    near: float
    median: float
    far: float
    holes: float
    estimated: bool

    def __str__(self) -> str:
        metres = " m" if self.kind == "metres" else ""
        return (
            f"unit {self.unit}, range {self.near:.2f} to {self.far:.2f}{metres} "
            f"(median {self.median:.2f}), {self.holes:.0%} holes, "
            f"intrinsics for {self.with_camera} of {self.frames} frames"
        )


def summarise_depth(stats: list[FrameStats]) -> DepthSummary | None:
    maps = [own.depth for own in stats if own.depth]
    if not maps:
        return None
    return DepthSummary(
        len(maps),
        sum(depth.camera is not None for depth in maps),
        maps[0].kind,
        " and ".join(sorted({depth.unit for depth in maps})),
        min(depth.near for depth in maps),
        float(np.median([depth.median for depth in maps])),
        max(depth.far for depth in maps),
        float(np.mean([depth.holes for depth in maps])),
        maps[0].estimated,
    )


def inspect(
    splits: Mapping[str, list[Frame]], problems: Problems, notes: list[str], aligned: int
) -> dict[Frame, FrameStats]:
    """Decode every frame, and test the alignment of `aligned` of them, spread evenly."""
    frames = [frame for split in splits.values() for frame in split]
    with_depth = [frame for frame in frames if frame.depth]
    tested = set(with_depth[:: -(-len(with_depth) // aligned) or 1])

    def work(
        chunk: list[Frame],
    ) -> tuple[Problems, list[tuple[Frame, FrameStats, alignment.Edges | None]]]:
        own = Problems()  # Merged in order below, so that threads cannot shuffle the messages.
        examined = ((frame, examine(frame, own)) for frame in chunk)
        return own, [
            (frame, read[1], alignment.measure(read[0]) if frame in tested else None)
            for frame, read in examined
            if read
        ]

    tasks = list(chunks(frames, FRAMES_PER_TASK))
    stats, measured = {}, []
    for own, results in track(prefetch_map(work, tasks), "checking frames", len(tasks)):
        problems.found.update(own.found)
        stats.update({frame: found for frame, found, _ in results})
        measured += [(frame, edges) for frame, _, edges in results if edges]
    if aligned == FULL_ALIGNMENT and len(tested) < len(with_depth):
        notes.append(f"alignment was tested on {len(tested)} of {len(with_depth)} frames")
    alignment.report_misalignment(measured, problems, notes)
    _compare_depth(stats, problems)
    _find_leaks(splits, stats, problems)
    return stats


def _compare_depth(stats: dict[Frame, FrameStats], problems: Problems) -> None:
    maps = [(f.depth.path, own.depth) for f, own in stats.items() if f.depth and own.depth]
    if not maps:
        return
    kind = Counter(depth.kind for _, depth in maps).most_common(1)[0][0]
    typical = np.median([depth.median for _, depth in maps if depth.kind == kind])
    for path, depth in maps:
        if depth.kind != kind:
            cause = f"its depth is {depth.kind}, while that of most frames is {kind}"
            problems.error(path, cause, "Save all depth in the same way.")
        elif kind == "metres" and not 1 / OUTLIER_RATIO < depth.median / typical < OUTLIER_RATIO:
            cause = (
                f"its median depth is {depth.median:.3g} m, against {typical:.3g} m in most frames"
            )
            problems.warn(path, cause, "Check that it is stored in the same unit.")


def _find_leaks(
    splits: Mapping[str, list[Frame]], stats: dict[Frame, FrameStats], problems: Problems
) -> None:
    """Images that are in two splits, and scored frames with a near duplicate in training."""
    read = {name: [f for f in frames if f in stats] for name, frames in splits.items()}
    repeated = set()
    for (home, originals), (split, frames) in itertools.combinations(read.items(), 2):
        sources = copy_sources(signatures_of(frames, stats), signatures_of(originals, stats))
        for frame, source in zip(frames, sources, strict=True):
            if source < 0 or not _same_image(frame, original := originals[source], stats):
                continue
            repeated.add(frame)
            # Only a training frame with objects can raise a score.
            report = problems.error if home == "train" and frame.truth else problems.warn
            cause = f"this image stands in two splits: in {split}, and as {original.name} in {home}"
            report(frame.image.path, cause, "Remove it from one, or scores will be too high.")

    trained = signatures_of(read.get("train", []), stats)
    for split, frames in read.items():
        if split in ("train", "trainval") or not (trained and frames):
            continue
        found = near_duplicates(signatures_of(frames, stats), trained)
        duplicates = list(itertools.compress(frames, found))
        if not repeated.issuperset(duplicates):
            cause = (
                f"{len(duplicates)} of the {len(frames)} frames of {split}, such as this one, "
                "have a near duplicate in train, which raises the score"
            )
            cure = "Split by whole recordings; until then, scores are also given without these."
            problems.warn(next(f for f in duplicates if f not in repeated).image.path, cause, cure)


def _same_image(a: Frame, b: Frame, stats: dict[Frame, FrameStats]) -> bool:
    """The same pixels, or the same image and boxes saved another way, not a neighbouring frame."""
    if stats[a].digest == stats[b].digest:
        return True
    difference = np.abs(stats[a].thumbnail.astype(int) - stats[b].thumbnail).max()
    return difference <= 10 and _same_boxes(a, b)


def _same_boxes(a: Frame, b: Frame) -> bool:
    if not (a.truth and b.truth and a.size and b.size and len(a.truth) == len(b.truth)):
        return False
    first = np.sort(a.truth.boxes / np.tile(a.size[::-1], 2), 0)
    second = np.sort(b.truth.boxes / np.tile(b.size[::-1], 2), 0)
    return bool(np.abs(first - second).max() < 0.003)
