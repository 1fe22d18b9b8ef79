"""Setting training frames aside, to calibrate scores on."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rgbdet.data.checks.frame_stats import signatures_of
from rgbdet.data.discovery import naming
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.old_splits import old_recordings
from rgbdet.data.splitting.provenance import SIGNATURES_FILE, Provenance, without_thumbnails
from rgbdet.data.splitting.splits import SPLIT_FILE, RecordedSplit, seeded_split
from rgbdet.data.training_data import TrainingData
from rgbdet.parallel import distributed
from rgbdet.storage.files import read_json, write_json
from rgbdet.training.checkpoint import CHECKPOINT_FILE

FEWEST_SET_ASIDE, MOST_SET_ASIDE = 3, 200


def recorded_split(
    data: TrainingData, share: float, folder: Path
) -> tuple[list[Frame], list[Frame]]:
    """The frames to train on and to calibrate on, recorded so that a resumed run keeps to them."""

    def recorded() -> RecordedSplit:
        if (folder / SPLIT_FILE).is_file() and (folder / SIGNATURES_FILE).is_file():
            return read_json(folder / SPLIT_FILE, RecordedSplit)
        # 0.3.0 recorded its split only at the end.
        begun = (folder / CHECKPOINT_FILE).is_file()
        aside = set_aside(replace(data, grouping=old_recordings) if begun else data, share)
        split = RecordedSplit.of(data.train, data.scored, data.stats)
        split = replace(split, calibration=[data.stats[frame].digest for frame in aside])
        write_json(folder / SPLIT_FILE, split)
        others = (signatures_of(side, data.stats) for side in (data.scored, data.left_out))
        scored, left_out = map(without_thumbnails, others)
        provenance = Provenance(data.trained_signatures, scored, left_out)
        write_json(folder / SIGNATURES_FILE, provenance)
        return split

    digests = set(distributed.on_main_process(recorded, RecordedSplit).calibration)
    frames = without(data, digests)
    return frames, _in_order(set(data.train) - set(frames))


def without(data: TrainingData, digests: set[str]) -> list[Frame]:
    if not digests:
        return data.train
    return _in_order(frame for frame in data.train if data.stats[frame].digest not in digests)


def _in_order(frames: Iterable[Frame]) -> list[Frame]:
    return sorted(frames, key=lambda frame: (naming.natural(frame.name), frame.name))


def set_aside(data: TrainingData, share: float) -> list[Frame]:
    """The frames to calibrate on: other recordings, if there are enough."""
    count = min(round(share * len(data.train)), MOST_SET_ASIDE)
    known = {signature.digest for signature in data.trained_before}
    new = [frame for frame in data.train if data.stats[frame].digest not in known]
    if (count := min(count, len(new) // 2)) >= FEWEST_SET_ASIDE:
        aside = seeded_split(new, data.stats, [], count / len(new), data.grouping)[1]
        rest = without(data, {data.stats[frame].digest for frame in aside})
        # A class that only the frames set aside show would never be learned.
        if _classes(rest) == _classes(data.train) and _classes(aside):
            return aside
    return []


def _classes(frames: list[Frame]) -> set[int]:
    return {label for f in frames if f.truth for label in f.truth.labels[~f.truth.ignored].tolist()}
