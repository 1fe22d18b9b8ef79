"""Whether a study cross-validates, and the data of each fold."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.folds import assign_folds, recordings_in_any_order
from rgbdet.data.splitting.subset import spread_evenly
from rgbdet.data.training_data import TrainingData
from rgbdet.progress import note
from rgbdet.study.analysis.bootstrap import Bootstrap

DEFAULT_FOLDS = 4
FEWEST_FOR_ONE_SPLIT = 100
"""A fifth of fewer frames is too small a test set."""
FINAL_SCORED = 8


@dataclass(frozen=True)
class Folds:
    """numbers: the fold that scores each frame of `train + scored`. None for a single split."""

    numbers: np.ndarray | None = None

    def __len__(self) -> int:
        return 1 if self.numbers is None else int(self.numbers.max()) + 1

    def scored(self, data: TrainingData) -> list[Frame]:
        """By all folds together."""
        return data.scored if self.numbers is None else data.train + data.scored

    def split(self, data: TrainingData) -> list[TrainingData]:
        if self.numbers is None:
            return [data]
        pairs = list(zip(self.scored(data), self.numbers, strict=True))
        return [
            replace(
                data,
                train=[frame for frame, own in pairs if own != fold],
                scored=[frame for frame, own in pairs if own == fold],
                scored_name=f"fold {fold}",
                seeded=True,
            )
            for fold in range(len(self))
        ]

    def whole(self, data: TrainingData) -> TrainingData:
        """For the model to deploy. Nothing is held out, so its own scores are of split `train`."""
        frames = self.scored(data)
        scored = spread_evenly([frame for frame in frames if _has_objects(frame)], FINAL_SCORED)
        return replace(data, train=frames, scored=scored, scored_name="train", seeded=False)


def choose_folds(data: TrainingData, count: int, required: bool) -> tuple[TrainingData, Folds]:
    """Unless they are `required`, folds are used only where they can give a verdict."""
    if count == 1:
        return data, Folds()
    pooled = _with_distinct_ids(data)
    frames = pooled.train + pooled.scored
    numbers, cut = assign_folds(frames, pooled.stats, count)
    usable = len(set(numbers[list(map(_has_objects, frames))])) == count
    if required and not usable:
        cause = f"the {len(frames)} frames do not fill {count} folds with objects"
        raise RgbdetError("--folds", cause, "Use fewer, or label more frames.")
    enough = Bootstrap(recordings_in_any_order(frames, pooled.stats)).enough
    if not (required or (usable and enough and not cut)):
        return data, Folds()
    notes = [f"the {len(frames)} frames are cross-validated in {count} folds, each scored once"]
    if cut:
        notes.append("a long recording is cut among the folds, so neighbouring frames inflate AP")
    note(f"  note: in place of that split, {'; '.join(notes)}")
    kept = [line for line in data.notes if "held out" not in line]
    return replace(pooled, notes=kept + notes), Folds(numbers)


def _has_objects(frame: Frame) -> bool:
    return bool(frame.truth and not frame.truth.ignored.all())


def _with_distinct_ids(data: TrainingData) -> TrainingData:
    """Two splits may share an image, or number their images alike. Results need distinct ids."""
    names = {frame.name for frame in data.scored}
    train = [frame for frame in data.train if frame.name not in names]
    frames = train + data.scored
    if len({str(frame.id) for frame in frames}) == len(frames):
        return replace(data, train=train)
    named = [replace(frame, id=frame.name) for frame in frames]
    stats = {new: data.stats[old] for new, old in zip(named, frames, strict=True)}
    return replace(data, train=named[: len(train)], scored=named[len(train) :], stats=stats)
