"""Which frames train and which are scored."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rgbdet.base.errors import RgbdetError, choose
from rgbdet.data.checks.frame_stats import FrameStats, signatures_of
from rgbdet.data.dataset import Dataset
from rgbdet.data.discovery import naming
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.duplicates import connect, duplicate_pairs

SPLIT_FILE = "split.json"
HELD_OUT = 0.2
SPLIT_SEED = 0
# Roboflow names each augmented copy of NAME.png `NAME_png.rf.HASH.jpg`.
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-z]+", re.IGNORECASE)

Grouping = Callable[[list[Frame], dict[Frame, FrameStats]], np.ndarray]


@dataclass(frozen=True)
class RecordedSplit:
    """What `split.json` holds: each frame's name, with the digest of its pixels.

    calibration: the digests of those in `train` that were set aside for calibration.
    """

    train: dict[str, str]
    scored: dict[str, str]
    calibration: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, train: list[Frame], scored: list[Frame], stats: dict[Frame, FrameStats]
    ) -> RecordedSplit:
        return cls(
            {frame.name: stats[frame].digest for frame in train},
            {frame.name: stats[frame].digest for frame in scored},
        )


def scored_split(dataset: Dataset, wanted: str | None) -> str | None:
    """The name of the data's own split to score. None if it needs a seeded split for that."""
    if len(dataset.splits) == 1 and wanted in (None, "train", "val", *dataset.splits):
        return None
    name = naming.SPLITS.get(wanted or "", wanted) or ("val" if "val" in dataset.splits else "test")
    choose(dataset.splits, name, "--split")
    return name


def training_splits(dataset: Dataset, wanted: str, scored: str) -> list[str]:
    names = wanted.split("+")
    for name in names:
        choose(dataset.splits, name, "--train-split")
    if scored in names:
        raise RgbdetError("--split", f"{scored} is also trained on", "Score another split.")
    return names


def recordings(frames: list[Frame], stats: dict[Frame, FrameStats]) -> np.ndarray:
    """A group number for each frame. `frames` must be in the natural order of their names.

    A group is a chain of near duplicates, with the frames that state the same source.
    """
    pairs, first = list(duplicate_pairs(signatures_of(frames, stats))), dict[str, int]()
    for index, frame in enumerate(frames):
        if source := frame.recording or _photo(frame):
            pairs.append((first.setdefault(source, index), index))
    a, b = np.array(pairs, int).reshape(-1, 2).T
    return connect(len(frames), [(a, b)])


def _photo(frame: Frame) -> str | None:
    """The photo that this frame is an augmented copy of, if its name says so."""
    copy = _ROBOFLOW_COPY.fullmatch(naming.parts(frame.name)[1])
    return copy[1] if copy else None


def source_images(frames: list[Frame], stats: dict[Frame, FrameStats]) -> list[str]:
    """A name for each frame, which its exact and its augmented copies share."""
    return [_photo(frame) or stats[frame].digest for frame in frames]


def seeded_split(
    frames: list[Frame],
    stats: dict[Frame, FrameStats],
    notes: list[str],
    share: float = HELD_OUT,
    grouping: Grouping = recordings,
) -> tuple[list[Frame], list[Frame]]:
    """Hold out about that share, in whole recordings. The frames alone decide it, not --seed."""
    frames = sorted(frames, key=lambda frame: naming.natural(frame.name))
    groups = grouping(frames, stats)
    sizes, target = np.bincount(groups), max(1, round(share * len(frames)))
    order = np.random.default_rng(SPLIT_SEED).permutation(len(sizes))
    chosen, count = [], 0
    for group in order:
        if count < target and count + sizes[group] <= 1.5 * target:
            chosen.append(group)
            count += sizes[group]
    if count < target / 2 and len(rest := np.setdiff1d(order, chosen)) > 1:
        chosen.append(rest[sizes[rest].argmin()])
    held = np.isin(groups, chosen)
    if held.sum() < target / 2:
        longest = np.flatnonzero(groups == sizes.argmax())
        held[longest[len(longest) - (target - held.sum()) :]] = True
        notes.append(
            "most frames look like one recording, so its end is held out; "
            "the score says little about other scenes"
        )
        if grouping is recordings:
            held = _with_copies(held, frames, stats)
    scored = [frame for frame, out in zip(frames, held, strict=True) if out]
    taken = {stats[frame].digest for frame in scored}
    return [frame for frame in frames if stats[frame].digest not in taken], scored


def _with_copies(
    held: np.ndarray, frames: list[Frame], stats: dict[Frame, FrameStats]
) -> np.ndarray:
    """A cut through a recording must not separate the augmented copies of one of its frames."""
    photos = source_images(frames, stats)
    whole = np.isin(photos, np.array(photos)[held])
    return held if whole.all() else whole


def refuse_seen(estimator: str, known: frozenset[str], digests: dict[str, str]) -> None:
    """known: the digests of its training frames. digests: those to be scored, by name."""
    if seen := [name for name, digest in digests.items() if digest in known]:
        raise RgbdetError(
            estimator,
            f"it was trained on {len(seen)} of the {len(digests)} frames to be scored, such as "
            f"{seen[0]}, so the score would be too high",
            "Score other frames, or train the estimator without these.",
        )
