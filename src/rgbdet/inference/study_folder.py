"""A study's folder stands for the run that the study recommends."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rgbdet.base.errors import RgbdetError
from rgbdet.storage.files import parsing
from rgbdet.storage.migration import RUN_FILE, read_stored

STUDY_FILE = "study.json"
STUDY_FORMAT = 3


def best_arm(arms: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    """Of the `arms` of study.json, the one with the highest AP. A tie goes to the baseline.

    Controls do not count. Arms that were judged by different metrics are ranked by box AP.
    """
    arms = [arm for arm in arms if arm.get("depth") != "borrowed"]
    if len({arm["metric"] for arm in arms}) == 1:
        return max(arms, key=lambda arm: arm["AP"])
    return max(arms, key=lambda arm: arm["scores"]["box"]["AP"] or 0)


def recommended_run(study: Mapping[str, Any]) -> str | None:
    """Its folder inside the study; None if the study trained nothing.

    Formats before 3 recorded none. It is the first seed, as the best would be chosen by test noise.
    """
    if "model" in study:
        return study["model"]
    best = best_arm(study["arms"])
    return best["runs"][0] if best["recipe"] else None


def run_folder(path: Path) -> Path:
    """The recommended run if `path` is a finished study, and else `path` itself."""
    if (path / RUN_FILE).is_file() or not (path / STUDY_FILE).is_file():
        return path
    study = read_stored(path / STUDY_FILE, dict, STUDY_FORMAT)
    with parsing(path / STUDY_FILE, "a study of rgbdet", "Copy it again."):
        if (name := recommended_run(study)) is None:
            cause = "it is a report on results, and holds no model"
            raise RgbdetError(path, cause, "Give a folder that `train` or `compare` trained into.")
        run = path / "runs" / Path(name).name
    if not (run / RUN_FILE).is_file():
        cure = "Copy the study again with its runs, or give one run's folder."
        raise RgbdetError(path, f"its recommended run {name} is missing", cure)
    return run
