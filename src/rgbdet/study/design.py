"""A study's design: a grid whose rows and columns each set some options."""

from __future__ import annotations

import fnmatch
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import msgspec

from rgbdet.base.errors import RgbdetError, suggest
from rgbdet.base.files import parsing, read_text
from rgbdet.config.options import Metric, Recipe, StudyOptions, build, require_known

NAMED = Path(__file__).with_name("named")
Source = Literal["sensor", "estimated", "borrowed"]
"""Where an arm's depth comes from. A control borrows that of other frames."""
NOT_OPTIONS = ("name", "metric", "depth")
ROW_MODELS = ("detector", "backbone")
COLUMN_WAYS = ("fusion", "encoding")
LENGTHS = ("epochs", "steps")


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


@dataclass(frozen=True)
class Arm(Role):
    """One cell of the grid. Its `baseline` is the first arm of its row, or None if it is that."""

    name: str
    row: str
    column: str
    baseline: str | None
    options: dict[str, Any]
    metric: Metric
    depth: Source | None = None
    control: str | None = None

    def renamed(self, word: str) -> Arm:
        return replace(self, name=f"{self.name} {word}", column=f"{self.column} {word}")

    @property
    def slug(self) -> str:
        return re.sub(r"\W+", "-", self.name.lower()).strip("-")


class Published(msgspec.Struct, forbid_unknown_fields=True):
    """Figures from a paper, by row and column, and the data that they were measured on."""

    data: str
    source: str
    figures: dict[str, dict[str, float]]
    format: str | None = None
    frames: tuple[int, int] | None = None
    classes: int | None = None


class Design(msgspec.Struct, forbid_unknown_fields=True):
    """A study file. Rows and columns hold a `name` and options; a row may set its own `metric`.

    A column with depth gives an arm for each source of it, or for the one that its `depth` names.
    """

    title: str
    columns: list[dict[str, Any]]
    rows: list[dict[str, Any]] = msgspec.field(default_factory=lambda: [{"name": ""}])
    recipe: dict[str, Any] = {}
    metric: Metric = "coco"
    seeds: int = 3
    groups: dict[str, list[str]] = {}
    published: list[Published] = []


def named_studies() -> list[str]:
    return sorted(path.stem for path in NAMED.glob("*.toml"))


def default_design(given: Mapping[str, Any]) -> Design:
    """RGB against RGB-D. The two differ in the fusion and in nothing else."""
    if given.get("fusion") == "none":
        raise RgbdetError(
            "--fusion", "none is the arm that depth is compared with", "Name another."
        )
    return Design("Does depth help?", [{"name": "RGB", "fusion": "none"}, {"name": "RGB-D"}])


def read_design(study: str) -> Design:
    path = NAMED / f"{study}.toml" if study in named_studies() else Path(study)
    if not path.is_file():
        cure = f"{suggest(study, named_studies())} Or give a TOML file."
        raise RgbdetError("--study", f"{study!r} is no study and no file", cure)
    with parsing(path, "a study", "See the named studies for its form."):
        design = msgspec.convert(tomllib.loads(read_text(path)), Design)
        if not design.columns or not all(
            isinstance(p.get("name"), str) for p in design.rows + design.columns
        ):
            raise ValueError("it needs columns, and each row and column a name")
        if any(
            column.get("depth") not in (None, "sensor", "estimated") for column in design.columns
        ):
            raise ValueError("a column's depth is sensor or estimated")
    for part in (design.recipe, *design.rows, *design.columns):
        options = {key: value for key, value in part.items() if key not in NOT_OPTIONS}
        require_known(options, Recipe, where=str(path))
        build(Recipe, options, str(path))
        build(StudyOptions, {"metric": part.get("metric")}, str(path))
    return design


def arms_of(
    design: Design, given: Mapping[str, Any], options: StudyOptions, sources: list[Source]
) -> list[Arm]:
    """The picked arms and their baselines. `given` overrides all but how a column uses depth."""
    arms: list[Arm] = []
    for row in design.rows:
        # A row called VGG-16 must not keep that name under --backbone resnet18.
        swapped = [
            given[key] for key in ROW_MODELS if key in row and given.get(key, row[key]) != row[key]
        ]
        title, baseline = " ".join(map(str, swapped)) or row["name"], None
        if swapped and any(arm.row == title for arm in arms):
            continue
        for column in design.columns:
            settings = design.recipe | row | column
            metric = options.metric or settings.get("metric", design.metric)
            dropped = (*NOT_OPTIONS, *(LENGTHS if given.keys() & LENGTHS else ()))
            settings = {key: value for key, value in settings.items() if key not in dropped}
            settings |= {k: v for k, v in given.items() if k not in column.keys() & COLUMN_WAYS}
            name = ", ".join(filter(None, (title, column["name"])))
            arm = Arm(name, title, column["name"], baseline, settings, metric)
            if settings.get("fusion") == "none":
                arms.append(arm)
            elif "depth" in column or baseline is None:
                arms.append(replace(arm, depth=column.get("depth", sources[0])))
            else:
                twins = {"sensor": arm, "estimated": arm.renamed("estimated")}
                arms += [replace(twins[source], depth=source) for source in sources]
            baseline = baseline or name
    if len({arm.slug for arm in arms}) < len(arms) or not all(arm.slug for arm in arms):
        raise RgbdetError("--study", "two of its arms have the same name", "Name them apart.")
    return _picked(arms, options.arms) if options.arms else arms


def _picked(arms: list[Arm], patterns: str) -> list[Arm]:
    names = set()
    for pattern in patterns.split(","):
        pattern = re.sub(r"[^\w*]+", "-", pattern.strip().lower())
        matching = [arm for arm in arms if fnmatch.fnmatchcase(f"-{arm.slug}-", f"*-{pattern}-*")]
        if not matching:
            raise RgbdetError(
                "--arms", f"no arm matches {pattern!r}", suggest(pattern, (a.slug for a in arms))
            )
        names |= {name for arm in matching for name in (arm.name, arm.baseline)}
    return [arm for arm in arms if arm.name in names]
