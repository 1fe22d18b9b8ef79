"""Keeping a model's training frames, and their near duplicates, out of its score."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import compress

import numpy as np

from rgbdet.data.checks.frame_stats import FrameStats, image_digest, signatures_of
from rgbdet.data.checks.problems import Problems
from rgbdet.data.dataset import Dataset
from rgbdet.data.discovery import naming
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.duplicates import copy_sources, near_duplicates
from rgbdet.data.splitting.provenance import Provenance
from rgbdet.data.splitting.signature import Signature
from rgbdet.data.splitting.splits import recordings
from rgbdet.parallel.threads import prefetch_map
from rgbdet.progress import note, track


def leaked_frames(
    frames: list[Frame], stats: dict[Frame, FrameStats], trained: Sequence[Signature]
) -> list[Frame]:
    """The frames that have a near duplicate among the training frames."""
    return list(compress(frames, near_duplicates(signatures_of(frames, stats), tuple(trained))))


def leaked_across_splits(dataset: Dataset, frames: list[Frame]) -> list[Frame]:
    """For results of an unknown model, which is taken to have learned from the train split."""
    if not (trained := read_signatures(tuple(dataset.splits.get("train", ())))):
        return []
    scored = read_signatures(tuple(frames))
    return list(compress(scored, near_duplicates(tuple(scored.values()), tuple(trained.values()))))


@lru_cache(maxsize=2)  # Several results files are scored on the same frames.
def read_signatures(frames: tuple[Frame, ...]) -> dict[Frame, Signature]:
    """Of the frames whose images can be read. An unreadable one does not stop the scoring."""
    frames = tuple(frame for frame in frames if frame.image.path.is_file())

    def read(frame: Frame) -> Signature | None:
        with Problems().catching():
            image = frame.load_image()[0]
            return Signature.of(image_digest(image), image, frame.truth)
        return None

    found = track(prefetch_map(read, frames), "looking for near duplicates", len(frames))
    return {frame: own for own, frame in zip(found, frames, strict=True) if own}


def with_thumbnails(
    trained: Sequence[Signature], available: Sequence[Signature]
) -> tuple[Signature, ...]:
    """An export or an older run has no thumbnails, but the data may hold its training frames."""
    if all(signature.thumbnail for signature in trained):
        return tuple(trained)
    return (*trained, *compress(available, copy_sources(available, trained) >= 0))


def split_by_provenance(
    frames: list[Frame], stats: dict[Frame, FrameStats], known: Provenance
) -> tuple[list[Frame], list[Frame]]:
    """Of data without a split: the frames that a model was trained on, and those to score.

    The latter are those that its run held out, and those of recordings that it has not seen.
    If there are none, they are all that it was not trained on.
    """
    ordered = sorted(frames, key=lambda frame: naming.natural(frame.name))
    signatures = signatures_of(ordered, stats)
    sources = copy_sources(signatures, known.train + known.scored + known.left_out)
    if known.names and (sources < 0).all():
        sources = _by_name(ordered, known.names)
    trained = (sources >= 0) & (sources < len(known.train))
    held_out = ~trained & (sources >= 0) & (sources < len(known.train) + len(known.scored))
    unseen = held_out.copy()
    if known.train and (new := sources < 0).any():
        related = trained.copy()
        related[new] = near_duplicates(tuple(compress(signatures, new)), known.train)
        if related.any():
            groups = recordings(ordered, stats)
            related = np.isin(groups, groups[related])
        unseen |= new & ~related
    if not unseen.any():
        unseen = ~trained
    if passed := int((~trained & ~unseen).sum()):
        note(f"note: {passed} frames are not scored: they belong with the model's training frames")
    train, scored = (set(compress(ordered, side)) for side in (trained, unseen))
    return [f for f in frames if f in train], [f for f in frames if f in scored]


def _by_name(frames: list[Frame], names: Sequence[str]) -> np.ndarray:
    """Each frame's place in `names` if both are the same set of files, suffixes aside; else -1."""
    places = {naming.parts(name)[:2]: place for place, name in enumerate(names)}
    stems = [naming.parts(frame.name)[:2] for frame in frames]
    if set(stems) != set(places):
        return np.full(len(frames), -1)
    note("note: these frames have the names of the run's own, so they are taken for copies of them")
    return np.array([places[stem] for stem in stems])
