"""What a finished study stores in study.json. The report is made from this and the examples."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from rgbdet.base.errors import RgbdetError
from rgbdet.base.version import __version__
from rgbdet.config.options import Metric
from rgbdet.inference.study_folder import STUDY_FILE, STUDY_FORMAT, best_arm, recommended_run
from rgbdet.storage.migration import read_stored

REPORT_FILE = "report.html"
NO_FAULT, WITHHELD = "as recorded", "depth withheld"
"""Keys of `Details.robustness`."""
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

    @property
    def columns(self) -> set[str]:
        return {column for row in self.figures.values() for column in row}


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
    robustness: the first run's AP under each fault, or None.
    """

    slices: list[Slice] = field(default_factory=list)
    precisions: list[float] = field(default_factory=list)
    losses: list[tuple[float, float]] = field(default_factory=list)
    errors: dict[str, float] = field(default_factory=dict)
    confusion: list[tuple[int, int, float]] = field(default_factory=list)
    robustness: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class ArmResult(Role):
    """AP is in percent, and a mean over seeds. A baseline has no gain and no verdict.

    runs: folders relative to the study, one for each seed and fold; or, where there is no
        `recipe`, results files.
    control: the arm that has its network and other frames' depth.
    milliseconds: a frame's time, from the decoded image to positions.
    mask_gain, mask_interval, mask_verdict: the same test on mask AP, where it and its baseline
        give masks and `metric` is another.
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
    mask_gain: float | None = None
    mask_interval: tuple[float, float] | None = None
    mask_verdict: Verdict | None = None
    details: Details = field(default_factory=Details)


@dataclass(frozen=True)
class DataSummary:
    """recordings: their effective number among the scored frames.

    too_few_recordings: for a verdict, so that the intervals resample single frames.
    folds: over 1, every frame was scored once, and `train` counts the first fold's training set.
    """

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
    too_few_recordings: bool = False
    folds: int = 1


@dataclass(frozen=True)
class Example:
    """A test frame, why it is shown, and its images by caption as paths relative to the study."""

    frame: str
    images: dict[str, str]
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
class ComposedFrames:
    """image: a contact sheet of composed training frames, relative to the study."""

    image: str
    with_depth: bool


@dataclass(frozen=True)
class Study:
    """changed: the options that depart from its study file. max_detections: if not COCO's 100.

    model: the recommended run, relative to the study; None if nothing was trained.
    sequential: whether seeds were added until the answer was settled.
    """

    title: str
    data: DataSummary
    arms: list[ArmResult]
    examples: list[Example] = field(default_factory=list)
    published: list[Published] = field(default_factory=list)
    changed: dict[str, str] = field(default_factory=dict)
    heatmaps: list[Heatmap] = field(default_factory=list)
    near_duplicates: NearDuplicates | None = None
    max_detections: int | None = None
    model: str | None = None
    sequential: bool = False
    composed: ComposedFrames | None = None
    format: int = STUDY_FORMAT
    version: str = __version__

    def arm(self, name: str) -> ArmResult:
        return next(arm for arm in self.arms if arm.name == name)

    @property
    def compared(self) -> list[ArmResult]:
        return [arm for arm in self.arms if arm.is_compared]

    @property
    def best(self) -> ArmResult:
        """The arm to deploy."""
        return self.arm(best_arm([vars(arm) for arm in self.arms])["name"])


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


def _from_format_2(document: Any) -> None:
    document["model"] = recommended_run(document)
    document["heatmaps"] = document.pop("heat", [])
    document["data"]["too_few_recordings"] = (document["data"].get("recordings") or 5) < 5
    for example in document.get("examples", ()):
        example["images"] = example.pop("pictures")
    for arm in document["arms"]:
        arm["details"]["robustness"] = arm["details"].pop("stress", {})


def read_study(folder: Path) -> Study:
    if not (folder / STUDY_FILE).is_file():
        cause = f"it has no {STUDY_FILE}, so it is no finished study"
        raise RgbdetError(folder, cause, "Give a folder that `compare` or `evaluate` wrote.")
    return read_stored(folder / STUDY_FILE, Study, STUDY_FORMAT, _from_format_1, _from_format_2)
