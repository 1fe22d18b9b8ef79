"""What an estimator learns from: frames with depth, stereo pairs, or neighbours in a video."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DataOptions, DepthRecipe, Selection
from rgbdet.data.checks.frame_stats import FrameStats
from rgbdet.data.checks.inspection import QUICK_ALIGNMENT, inspect
from rgbdet.data.checks.problems import Problems
from rgbdet.data.dataset import UNSPLIT, Dataset, open_dataset
from rgbdet.data.discovery import naming
from rgbdet.data.frames.frame import Frame
from rgbdet.data.frames.images import ImageFile
from rgbdet.data.frames.videos import Video, VideoImage, is_video
from rgbdet.data.splitting.similarity import unit_rows
from rgbdet.data.splitting.splits import (
    Grouping,
    recordings,
    scored_split,
    seeded_split,
    training_splits,
)
from rgbdet.data.splitting.subset import spread_evenly
from rgbdet.depth.calibration.cameras import kitti_matrices
from rgbdet.progress import note
from rgbdet.storage.files import parsing, read_text

STEREO_WORDS = {"left": "right", "Left": "Right", "image_2": "image_3", "image_02": "image_03"}
STEREO_WORDS |= {"im2": "im6", "im0": "im1", "cam0": "cam1"}
FEWEST_TO_SPLIT = 5
NEIGHBOURS = 0.5
"""Images that correlate less than this lie on two sides of a cut."""


@dataclass(frozen=True)
class DepthSample:
    """views: the target; then for video its two neighbours; then for stereo its partner.

    side: 1 where the partner stands to the right. recording: shared by frames that are alike.
    """

    views: tuple[Frame, ...]
    recording: int
    side: int = 0


@dataclass(frozen=True)
class DepthDataset:
    """One dataset's samples, and the frames with true depth that are kept out of them."""

    root: Path
    samples: list[DepthSample]
    scored: list[Frame]
    stats: dict[Frame, FrameStats]

    @property
    def frames(self) -> list[Frame]:
        return list(dict.fromkeys(view for sample in self.samples for view in sample.views))


def open_depth_dataset(
    path: Path,
    reading: DataOptions,
    selection: Selection,
    recipe: DepthRecipe,
    grouping: Grouping = recordings,
) -> DepthDataset:
    supervised, stereo = recipe.supervision == "depth", recipe.supervision in ("stereo", "both")
    dataset = (
        _video(path, reading)
        if is_video(path)
        else open_dataset(path, reading, all_cameras=not supervised)
    )
    dataset.problems.raise_or_warn()
    name = scored_split(dataset, reading.split)
    names = training_splits(dataset, selection.train_split, name) if name else dataset.splits
    frames = [f for split in names for f in dataset.splits[split] if f.depth or not supervised]
    frames.sort(key=lambda frame: naming.natural(frame.name))
    partners = {frame: found for frame in frames if stereo and (found := _partner(frame))}
    frames = list(partners) if stereo else frames
    scored = [frame for frame in dataset.splits[name] if frame.depth] if name else []
    scored = spread_evenly(scored, reading.score_subset)
    frames = spread_evenly(frames, selection.subset) if supervised else frames

    splits = {"train": frames + list(partners.values()), name or "val": scored}
    stats = inspect(splits, dataset.problems, dataset.notes, QUICK_ALIGNMENT)
    dataset.problems.raise_or_warn()
    groups = dict(zip(frames, grouping(frames, stats).tolist() if frames else [], strict=True))
    if not name and sum(bool(frame.depth) for frame in frames) >= FEWEST_TO_SPLIT:
        frames, scored = seeded_split(frames, stats, dataset.notes, grouping=grouping)
    samples = _samples(groups, stats, set(frames), partners, recipe.supervision)
    if supervised:
        samples = [sample for sample in samples if _in_metres(stats, sample.views[0])]
    if not samples:
        cause, cure = LACKS[recipe.supervision]
        raise RgbdetError(path, cause, cure)
    samples = samples if supervised else spread_evenly(samples, selection.subset)
    note(f"data: {path}, {len(samples)} examples to train on and {len(scored)} frames to score")
    return DepthDataset(path, samples, scored, stats)


LACKS = {
    "depth": (
        "it has no depth in metres to learn from",
        "Check --depth and --depth-unit, or use --supervision video or stereo.",
    ),
    "stereo": (
        "it has no stereo pairs",
        "Name rectified pairs by left and right, or image_2 and image_3.",
    ),
    "video": (
        "no three of its images follow each other as in a video",
        "Give a video, or a folder of its frames.",
    ),
    "both": (
        "it has no stereo pairs that follow each other as in a video",
        "Use --supervision stereo or video.",
    ),
}


def _in_metres(stats: dict[Frame, FrameStats], frame: Frame) -> bool:
    return (depth := stats[frame].depth) is not None and depth.kind == "metres"


def _video(path: Path, reading: DataOptions) -> Dataset:
    camera = None if reading.camera in (None, "none") else reading.camera
    frames = [
        Frame(n, f"{path.name}/{n}", VideoImage(path, n), camera=camera)
        for n, _ in enumerate(Video(path).images())
    ]
    return Dataset(path, "video", (), {UNSPLIT: frames}, Problems(), [])


def _partner(frame: Frame) -> Frame | None:
    """The right camera's image, if this is a left one's."""
    path = str(frame.image.path.absolute())
    for left, right in STEREO_WORDS.items():
        head, found, tail = path.rpartition(left)
        for other in (
            (head + right + tail, re.sub(rf"(?<![a-z]){left}", right, path)) if found else ()
        ):
            if other != path and Path(other).is_file():
                name = frame.name.replace(left, right) + "*" * (left not in frame.name)
                return replace(
                    frame, id=name, name=name, image=ImageFile(Path(other)), truth=None, depth=None
                )
    return None


def _samples(
    groups: dict[Frame, int],
    stats: dict[Frame, FrameStats],
    kept: set[Frame],
    partners: dict[Frame, Frame],
    supervision: str,
) -> list[DepthSample]:
    order, samples = list(groups), []
    for index, frame in enumerate(order):
        views = [frame]
        if supervision in ("video", "both"):
            views += order[max(index - 1, 0) : index] + order[index + 1 : index + 2]
            rows = unit_rows(np.stack([stats[view].thumbnail for view in views]).mean(3))
            folders = {naming.parts(view.name)[0] for view in views}
            if len(views) < 3 or len(folders) > 1 or (rows @ rows[0]).min() < NEIGHBOURS:
                continue
        if not kept.issuperset(views):
            continue
        if not partners:
            samples.append(DepthSample(tuple(views), groups[frame]))
            continue
        rights = [partners[view] for view in views]
        samples.append(DepthSample((*views, rights[0]), groups[frame], 1))
        samples.append(DepthSample((*rights, frame), groups[frame], -1))
    return samples


def stereo_baseline(depth_sets: list[DepthDataset]) -> float | None:
    """Metres between the cameras, if all samples have KITTI's calibration and agree on it."""
    found = []
    for file in {
        str(sample.views[0].camera) for depth_set in depth_sets for sample in depth_set.samples
    }:
        rows = kitti_matrices(read_text(Path(file))) if Path(file).is_file() else {}
        left, right = (rows.get(f"P{n}") or rows.get(f"P_rect_0{n}") for n in (2, 3))
        if not (left and right):
            return None
        with parsing(file, "KITTI calibration"):
            found.append((float(left[3]) - float(right[3])) / float(left[0]))
    return float(np.mean(found)) if 0 < max(found) < 1.05 * min(found) else None
