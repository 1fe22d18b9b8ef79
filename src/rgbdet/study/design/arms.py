"""An arm, and the arms that a design or `--results` names."""

from __future__ import annotations

import fnmatch
import glob
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rgbdet.base.errors import RgbdetError, suggest
from rgbdet.config.options import Metric, StudyOptions
from rgbdet.data.discovery import naming
from rgbdet.evaluation.results import RESULTS_FILE
from rgbdet.study.design.study_file import COLUMN_OPTIONS, LENGTHS, NOT_OPTIONS, Design
from rgbdet.study.record import Role, Source

ROW_MODELS = ("detector", "backbone")


@dataclass(frozen=True)
class Arm(Role):
    """The plan for one cell of the grid, whose outcome is an `ArmResult`.

    baseline: the first arm of its row, or None if it is that.
    runs: one a seed, as folders inside the study or as results files.
    """

    name: str
    row: str
    column: str
    baseline: str | None
    options: dict[str, Any]
    metric: Metric
    depth: Source | None = None
    control: str | None = None
    runs: list[str] = field(default_factory=list)

    def renamed(self, word: str) -> Arm:
        return replace(self, name=f"{self.name} {word}", column=f"{self.column} {word}")

    @property
    def slug(self) -> str:
        return re.sub(r"\W+", "-", self.name.lower()).strip("-")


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
            settings |= {k: v for k, v in given.items() if k not in column.keys() & COLUMN_OPTIONS}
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


def results_arms(texts: Sequence[str], metric: Metric) -> list[Arm]:
    """From `--results`. The first is the baseline, and one called `control` is that of the rest."""
    files: dict[str, list[Path]] = {}
    for text in texts:
        name, named, patterns = ("", "", text) if Path(text).is_file() else text.partition("=")
        found = _files(patterns if named else text)
        if (name := name if named else found[0].stem) in files or not name:
            cause = f"two arms are called {name!r}" if name else "an arm has no name"
            raise RgbdetError("--results", cause, "Name each, as in rgb=a.json,b.json.")
        files[name] = found
    controls = [name for name in list(files)[1:] if name.lower() == "control"]
    if len(files) - len(controls) < 2:
        cure = "Give the baseline and then the others, as in rgb=a.json,b.json depth=c.json,d.json."
        raise RgbdetError("--results", "it takes two arms or more", cure)
    first, *rest = (name for name in files if name not in controls)
    arms = [Arm(first, "", first, None, {}, metric)]
    control = next(iter(controls), None)
    arms += [Arm(name, "", name, first, {}, metric, control=control) for name in rest]
    arms += [Arm(name, "", name, first, {}, metric, "borrowed") for name in controls]
    return [replace(arm, runs=list(map(str, files[arm.name]))) for arm in arms]


def _files(patterns: str) -> list[Path]:
    found = []
    for pattern in [patterns] if Path(patterns).is_file() else patterns.split(","):
        names = [pattern] if Path(pattern).exists() else glob.glob(str(Path(pattern).expanduser()))
        if not names:
            raise RgbdetError(pattern, "no such results file", "Check the path.")
        paths = map(Path, sorted(names, key=naming.natural))
        found += [path / RESULTS_FILE if path.is_dir() else path for path in paths]
    return found
