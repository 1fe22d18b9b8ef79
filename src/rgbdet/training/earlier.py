"""Recognising work that 0.3.0 made on its own seeded split, which differs from today's."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from rgbdet.base.errors import RgbdetError
from rgbdet.data.training_data import TrainingData
from rgbdet.estimation.estimator import Estimator
from rgbdet.storage.outputs import is_free


def holds_job(out: str | PathLike[str] | None, stem: str, job: Callable[[], str]) -> bool:
    """Whether `out`, or else a default folder of `stem`, holds the work of this job."""
    folders = [Path(out)] if out else sorted(Path("runs").glob(f"{stem}*"))
    if taken := [folder for folder in folders if not is_free(folder, "none")]:
        with suppress(RgbdetError):  # A job that cannot be planned was never begun.
            own = job()
            return any(is_free(folder, own) for folder in taken)
    return False


@dataclass(frozen=True)
class EarlierWork:
    """job: the fingerprint that this command would have on the given data."""

    out: str | PathLike[str] | None
    stem: str
    job: Callable[[TrainingData], str]
    estimator: Estimator | None = None

    def depends_on(self, old: TrainingData) -> bool:
        """Whether `old`, the split of 0.3.0, is that of the estimator or of the output folder."""
        if self.estimator and (seen := self.estimator.seen):
            sides = old.train + old.left_out, old.scored
            train, scored = ({old.stats[frame].digest for frame in side} for side in sides)
            if scored & seen:
                return False
            if train & seen:
                return True
        return holds_job(self.out, self.stem, lambda: self.job(old))
