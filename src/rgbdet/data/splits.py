"""Which frames train and which are scored."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rgbdet.base.errors import RgbdetError, choose
from rgbdet.data import naming
from rgbdet.data.dataset import Dataset
from rgbdet.data.facts import Facts
from rgbdet.data.frame import Frame
from rgbdet.data.likeness import alike, signatures

SPLIT_FILE = "split.json"
HELD_OUT = 0.2
SPLIT_SEED = 0
# Frames count as one recording if they follow each other and are similar, or are near twins.
FOLLOWING, TWINS, FRAMES_AHEAD = 0.7, 0.95, 3
MOSTLY_ONE, STILL = 0.9, 0.998


@dataclass(frozen=True)
class RecordedSplit:
    """What `split.json` holds: each frame's name, with the digest of its pixels."""

    train: dict[str, str]
    scored: dict[str, str]

    @classmethod
    def of(
        cls, train: list[Frame], scored: list[Frame], facts: dict[Frame, Facts]
    ) -> RecordedSplit:
        return cls(
            *({frame.name: facts[frame].digest for frame in side} for side in (train, scored))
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


def recordings(frames: list[Frame], facts: dict[Frame, Facts]) -> np.ndarray:
    """A group number for each frame. `frames` must be in the natural order of their names."""
    thumbnails = [facts[frame].thumbnail for frame in frames]
    rows = signatures(thumbnails)
    groups = _connect(len(frames), _similar(rows))
    if np.bincount(groups).max() > MOSTLY_ONE * len(frames):
        # One backdrop can make all frames alike. Then judge by how each departs from it.
        departures = _similar(signatures(thumbnails, less_their_mean=True))
        groups = _connect(len(frames), itertools.chain(departures, alike(rows, STILL)))
    return groups


def _similar(rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for gap in range(1, min(FRAMES_AHEAD, len(rows) - 1) + 1):
        following = np.flatnonzero(np.einsum("ij,ij->i", rows[:-gap], rows[gap:]) >= FOLLOWING)
        yield following, following + gap
    yield from alike(rows, TWINS)


def _connect(count: int, links: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    groups = np.arange(count)
    for a, b in links:
        if (apart := groups[a] != groups[b]).any():
            edges = np.ones(apart.sum(), bool), (groups[a[apart]], groups[b[apart]])
            groups = connected_components(coo_array(edges, shape=(count, count)), False)[1][groups]
    return np.unique(groups, return_inverse=True)[1]


def seeded_split(
    frames: list[Frame], facts: dict[Frame, Facts], notes: list[str], share: float = HELD_OUT
) -> tuple[list[Frame], list[Frame]]:
    """Hold out about that share, in whole recordings. The frames alone decide it, not --seed."""
    frames = sorted(frames, key=lambda frame: naming.natural(frame.name))
    groups = recordings(frames, facts)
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
    scored = [frame for frame, out in zip(frames, held, strict=True) if out]
    taken = {facts[frame].digest for frame in scored}
    return [frame for frame in frames if facts[frame].digest not in taken], scored


def refuse_seen(estimator: str, known: frozenset[str], digests: dict[str, str]) -> None:
    """known: the digests of its training frames. digests: those to be scored, by name."""
    if seen := [name for name, digest in digests.items() if digest in known]:
        raise RgbdetError(
            estimator,
            f"it was trained on {len(seen)} of the {len(digests)} frames to be scored, such as "
            f"{seen[0]}, so the score would be too high",
            "Score other frames, or train the estimator without these.",
        )
