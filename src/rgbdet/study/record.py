"""What a finished study stores in study.json. The report is made from this and the examples."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from rgbdet.base.version import __version__
from rgbdet.config.options import Metric
from rgbdet.inference.run import read_versioned
from rgbdet.study.design import Published
from rgbdet.study.statistics import Verdict

STUDY_FORMAT = 1
STUDY_FILE, REPORT_FILE = "study.json", "report.html"


@dataclass(frozen=True)
class ArmResult:
    """AP is in percent, and a mean over seeds. A baseline has no gain and no verdict.

    runs: folders, one a seed. In study.json they are relative to the study.
    """

    name: str
    row: str
    column: str
    baseline: str | None
    metric: Metric
    recipe: str
    runs: list[str]
    AP: float
    seed_AP: list[float]
    per_class: dict[str, float | None]
    scores: dict[str, dict[str, float | None]]
    seconds: float
    gain: float = 0.0
    interval: tuple[float, float] = (0.0, 0.0)
    verdict: Verdict | None = None
    image_noise: float | None = None
    seed_noise: float | None = None


@dataclass(frozen=True)
class DataSummary:
    name: str
    format: str
    train: int
    split: str
    scored: int
    objects: dict[str, int]
    depth: str
    synthetic: bool
    notes: list[str]


@dataclass(frozen=True)
class Example:
    """A test frame, and its pictures by caption, as paths relative to the study."""

    frame: str
    pictures: dict[str, str]


@dataclass(frozen=True)
class Study:
    title: str
    data: DataSummary
    arms: list[ArmResult]
    examples: list[Example]
    published: list[Published]
    changed: dict[str, str]
    format: int = STUDY_FORMAT
    version: str = __version__

    def arm(self, name: str) -> ArmResult:
        return next(arm for arm in self.arms if arm.name == name)

    @property
    def compared(self) -> list[ArmResult]:
        return [arm for arm in self.arms if arm.baseline]


def read_study(folder: Path) -> Study:
    return read_versioned(folder / STUDY_FILE, Study, STUDY_FORMAT)
