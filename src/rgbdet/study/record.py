"""What a finished study stores in study.json. The report is made from this and the examples."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from rgbdet.base.errors import RgbdetError
from rgbdet.base.version import __version__
from rgbdet.config.options import Metric
from rgbdet.storage.migration import read_stored

STUDY_FORMAT = 2
STUDY_FILE, REPORT_FILE = "study.json", "report.html"
NO_FAULT = "as recorded"
"""The key of `Details.stress` for the frames as they are."""
Verdict = Literal["helps", "hurts", "unclear"]
Source = Literal["sensor", "estimated", "borrowed"]
"""Where an arm's depth comes from. A control borrows that of other frames."""


class Role:
    """An arm is a baseline, a control, or compared."""

    baseline: str | None
    depth: Source | None

    @property
    def is_control(self) -> bool:
        return self.depth == "borrowed"

    @property
    def is_compared(self) -> bool:
        return bool(self.baseline) and not self.is_control


class Published(msgspec.Struct, forbid_unknown_fields=True):
    """Figures from a paper, by row and column, and the data that they were measured on."""

    data: str
    source: str
    figures: dict[str, dict[str, float]]
    format: str | None = None
    frames: tuple[int, int] | None = None
    classes: int | None = None


@dataclass(frozen=True)
class Slice:
    """Some of the objects. interval: of the gain; for an arm without a baseline, of the AP."""

    by: str
    name: str
    objects: int
    AP: float
    gain: float | None = None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Details:
    """Means over an arm's seeds.

    precisions: at even steps of recall. losses: pairs of a step and a loss. errors: TIDE's.
    confusion: true class, found class and count, where the class after the last is nothing.
    stress: the robustness test, which is the first seed's AP under each fault, or None.
    """

    slices: list[Slice] = field(default_factory=list)
    precisions: list[float] = field(default_factory=list)
    losses: list[tuple[float, float]] = field(default_factory=list)
    errors: dict[str, float] = field(default_factory=dict)
    confusion: list[tuple[int, int, float]] = field(default_factory=list)
    stress: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class ArmResult(Role):
    """AP is in percent, and a mean over seeds. A baseline has no gain and no verdict.

    runs: folders, one a seed, relative to the study; or, where there is no `recipe`, results files.
    control: the arm that has its network and other frames' depth.
    milliseconds: a frame's time, from the decoded picture to positions.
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
    depth: Source | None = None
    gain: float = 0.0
    interval: tuple[float, float] = (0.0, 0.0)
    verdict: Verdict | None = None
    image_noise: float | None = None
    seed_noise: float | None = None
    detectable: float | None = None
    control: str | None = None
    gain_over_control: float | None = None
    milliseconds: float | None = None
    details: Details = field(default_factory=Details)


@dataclass(frozen=True)
class DataSummary:
    """recordings: their effective number among the scored frames."""

    name: str
    format: str
    train: int
    split: str
    scored: int
    objects: dict[str, int]
    depth: str
    synthetic: bool
    notes: list[str]
    recordings: float | None = None


@dataclass(frozen=True)
class Example:
    """A test frame, why it is shown, and its pictures by caption as paths relative to the study."""

    frame: str
    pictures: dict[str, str]
    reason: str = ""


@dataclass(frozen=True)
class Heatmap:
    """For each class, its objects counted by depth (rows, near first) and by size (columns).

    depths, sides: the least and the greatest, with bins of equal ratio between them.
    """

    source: str
    unit: str
    depths: tuple[float, float]
    sides: tuple[float, float]
    counts: dict[str, list[list[int]]]


@dataclass(frozen=True)
class NearDuplicates:
    """The scored frames that have a near duplicate in training.

    AP, gain: by arm, on the other scored frames. They are empty if those hold no object.
    """

    images: int
    names: list[str]
    AP: dict[str, float]
    gain: dict[str, float]


@dataclass(frozen=True)
class Study:
    """changed: the options that depart from its study file. max_detections: if not COCO's 100."""

    title: str
    data: DataSummary
    arms: list[ArmResult]
    examples: list[Example] = field(default_factory=list)
    published: list[Published] = field(default_factory=list)
    changed: dict[str, str] = field(default_factory=dict)
    heat: list[Heatmap] = field(default_factory=list)
    near_duplicates: NearDuplicates | None = None
    max_detections: int | None = None
    format: int = STUDY_FORMAT
    version: str = __version__

    def arm(self, name: str) -> ArmResult:
        return next(arm for arm in self.arms if arm.name == name)

    @property
    def compared(self) -> list[ArmResult]:
        return [arm for arm in self.arms if arm.is_compared]


def _from_format_1(document: Any) -> None:
    counts, arms = document["data"]["objects"], {arm["name"]: arm for arm in document["arms"]}
    for arm in arms.values():
        base = arm["baseline"] and arms[arm["baseline"]]["per_class"]
        arm["depth"] = "sensor" if base else None
        arm["details"] = {
            "slices": [
                {"by": "class", "name": name, "objects": counts[name], "AP": ap}
                | {"gain": ap - base[name] if base else None}
                for name, ap in arm["per_class"].items()
                if ap is not None
            ]
        }


def read_study(folder: Path) -> Study:
    if not (folder / STUDY_FILE).is_file():
        cause = f"it has no {STUDY_FILE}, so it is no finished study"
        raise RgbdetError(folder, cause, "Give a folder that `compare` or `evaluate` wrote.")
    return read_stored(folder / STUDY_FILE, Study, STUDY_FORMAT, _from_format_1)
