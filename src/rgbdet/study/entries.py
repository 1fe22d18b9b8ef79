"""What is judged: an arm's results files, whoever wrote them."""

from __future__ import annotations

import glob
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import Metric
from rgbdet.data import naming
from rgbdet.evaluation.results import RESULTS_FILE
from rgbdet.inference.run import describe, read_run
from rgbdet.study.design import Arm
from rgbdet.training.log import read_log

CURVE_POINTS = 40


@dataclass(frozen=True)
class Seed:
    """scores: as `evaluate` gives them. threshold: None where it is not known."""

    file: Path
    scores: dict[str, Any]
    threshold: float | None = None


@dataclass(frozen=True)
class Entry:
    """runs: how the study names the seeds. recipe: empty for results from elsewhere."""

    arm: Arm
    seeds: list[Seed]
    runs: list[str]
    recipe: str = ""
    seconds: float = 0.0
    losses: list[tuple[float, float]] = field(default_factory=list)


def trained_entry(arm: Arm, folder: Path, runs: list[str]) -> Entry:
    records = [read_run(folder / name) for name in runs]
    seeds = [
        Seed(folder / name / RESULTS_FILE, run.metrics, run.threshold)
        for name, run in zip(runs, records, strict=True)
    ]
    logs = np.mean([[(r["step"], r["loss"]) for r in read_log(folder / name)] for name in runs], 0)
    points = (part.mean(0).round(4) for part in np.array_split(logs, min(CURVE_POINTS, len(logs))))
    seconds = float(np.mean([run.seconds for run in records]))
    losses = [(float(step), float(loss)) for step, loss in points]
    return Entry(arm, seeds, runs, describe(records[0].recipe), seconds, losses)


def results_arms(texts: Sequence[str], metric: Metric) -> list[tuple[Arm, list[Path]]]:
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
    for name, own in files.items():
        if len({path.resolve() for path in own}) < len(own):
            cause = f"{name} names one file twice, which would hide the spread of its seeds"
            raise RgbdetError("--results", cause, "Give each file once.")
    first, *rest = (name for name in files if name not in controls)
    arms = [Arm(first, "", first, None, {}, metric)]
    arms += [Arm(name, "", name, first, {}, metric, None, *controls[:1]) for name in rest]
    arms += [Arm(name, "", name, first, {}, metric, "borrowed") for name in controls]
    return [(arm, files[arm.name]) for arm in arms]


def _files(patterns: str) -> list[Path]:
    found = []
    for pattern in [patterns] if Path(patterns).is_file() else patterns.split(","):
        names = [pattern] if Path(pattern).exists() else glob.glob(str(Path(pattern).expanduser()))
        if not names:
            raise RgbdetError(pattern, "no such results file", "Check the path.")
        paths = map(Path, sorted(names, key=naming.natural))
        found += [path / RESULTS_FILE if path.is_dir() else path for path in paths]
    return found
