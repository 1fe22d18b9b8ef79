"""What an estimator learns from: frames with depth, stereo pairs, or neighbours in a video."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.base.files import parsing, read_text
from rgbdet.base.progress import note
from rgbdet.config.options import DataOptions, DepthRecipe, Selection
from rgbdet.data import naming
from rgbdet.data.dataset import UNSPLIT, Dataset, open_dataset
from rgbdet.data.facts import Facts
from rgbdet.data.frame import Frame
from rgbdet.data.images import ImageFile
from rgbdet.data.inspection import QUICK_ALIGNMENT, inspect
from rgbdet.data.likeness import unit_rows
from rgbdet.data.problems import Problems
from rgbdet.data.splits import Grouping, recordings, scored_split, seeded_split, training_splits
from rgbdet.data.subset import spread_evenly
from rgbdet.data.videos import Video, VideoPicture, is_video
from rgbdet.depth.cameras import kitti_matrices

STEREO_WORDS = {"left": "right", "Left": "Right", "image_2": "image_3", "image_02": "image_03"}
STEREO_WORDS |= {"im2": "im6", "im0": "im1", "cam0": "cam1"}
FEWEST_TO_SPLIT = 5
NEIGHBOURS = 0.5
"""Pictures that correlate less than this lie on two sides of a cut."""


@dataclass(frozen=True)
class Lesson:
    """views: the target; then for video its two neighbours; then for stereo its partner.

    side: 1 where the partner stands to the right. recording: shared by frames that are alike.
    """

    views: tuple[Frame, ...]
    recording: int
    side: int = 0


@dataclass(frozen=True)
class Course:
    """One data set's lessons, and the frames with true depth that are kept out of them."""

    root: Path
    lessons: list[Lesson]
    scored: list[Frame]
    facts: dict[Frame, Facts]

    @property
    def frames(self) -> list[Frame]:
        return list(dict.fromkeys(view for lesson in self.lessons for view in lesson.views))


def open_course(
    path: Path,
    reading: DataOptions,
    selection: Selection,
    recipe: DepthRecipe,
    grouping: Grouping = recordings,
) -> Course:
    supervised, stereo = recipe.supervision == "depth", recipe.supervision in ("stereo", "both")
    dataset = (
        _video(path, reading)
        if is_video(path)
        else open_dataset(path, reading, all_cameras=not supervised)
    )
    dataset.problems.settle()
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
    facts = inspect(splits, dataset.problems, dataset.notes, QUICK_ALIGNMENT)
    dataset.problems.settle()
    groups = dict(zip(frames, grouping(frames, facts).tolist() if frames else [], strict=True))
    if not name and sum(bool(frame.depth) for frame in frames) >= FEWEST_TO_SPLIT:
        frames, scored = seeded_split(frames, facts, dataset.notes, grouping=grouping)
    lessons = _lessons(groups, facts, set(frames), partners, recipe.supervision)
    if supervised:
        lessons = [lesson for lesson in lessons if _in_metres(facts, lesson.views[0])]
    if not lessons:
        cause, cure = LACKS[recipe.supervision]
        raise RgbdetError(path, cause, cure)
    lessons = lessons if supervised else spread_evenly(lessons, selection.subset)
    note(f"data: {path}, {len(lessons)} examples to train on and {len(scored)} frames to score")
    return Course(path, lessons, scored, facts)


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
        "no three of its pictures follow each other as in a video",
        "Give a video, or a folder of its frames.",
    ),
    "both": (
        "it has no stereo pairs that follow each other as in a video",
        "Use --supervision stereo or video.",
    ),
}


def _in_metres(facts: dict[Frame, Facts], frame: Frame) -> bool:
    return (depth := facts[frame].depth) is not None and depth.kind == "metres"


def _video(path: Path, reading: DataOptions) -> Dataset:
    camera = None if reading.camera in (None, "none") else reading.camera
    frames = [
        Frame(n, f"{path.name}/{n}", VideoPicture(path, n), camera=camera)
        for n, _ in enumerate(Video(path).pictures())
    ]
    return Dataset(path, "video", (), {UNSPLIT: frames}, Problems(), [])


def _partner(frame: Frame) -> Frame | None:
    """The right camera's picture, if this is a left one's."""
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


def _lessons(
    groups: dict[Frame, int],
    facts: dict[Frame, Facts],
    kept: set[Frame],
    partners: dict[Frame, Frame],
    supervision: str,
) -> list[Lesson]:
    order, lessons = list(groups), []
    for index, frame in enumerate(order):
        views = [frame]
        if supervision in ("video", "both"):
            views += order[max(index - 1, 0) : index] + order[index + 1 : index + 2]
            rows = unit_rows(np.stack([facts[view].thumbnail for view in views]).mean(3))
            folders = {naming.parts(view.name)[0] for view in views}
            if len(views) < 3 or len(folders) > 1 or (rows @ rows[0]).min() < NEIGHBOURS:
                continue
        if not kept.issuperset(views):
            continue
        if not partners:
            lessons.append(Lesson(tuple(views), groups[frame]))
            continue
        rights = [partners[view] for view in views]
        lessons.append(Lesson((*views, rights[0]), groups[frame], 1))
        lessons.append(Lesson((*rights, frame), groups[frame], -1))
    return lessons


def stereo_baseline(courses: list[Course]) -> float | None:
    """Metres between the cameras, if all lessons have KITTI's calibration and agree on it."""
    found = []
    for file in {str(lesson.views[0].camera) for course in courses for lesson in course.lessons}:
        rows = kitti_matrices(read_text(Path(file))) if Path(file).is_file() else {}
        left, right = (rows.get(f"P{n}") or rows.get(f"P_rect_0{n}") for n in (2, 3))
        if not (left and right):
            return None
        with parsing(file, "KITTI calibration"):
            found.append((float(left[3]) - float(right[3])) / float(left[0]))
    return float(np.mean(found)) if 0 < max(found) < 1.05 * min(found) else None
