"""The commands, as a table that feeds the parser and the reference."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from rgbdet.base.deferred import Deferred
from rgbdet.cli import printing
from rgbdet.config import options as o
from rgbdet.config.presets import PRESETS
from rgbdet.data.readers import READERS
from rgbdet.depth.encodings import ENCODINGS
from rgbdet.models.backbones import BACKBONES
from rgbdet.models.detectors import DETECTORS
from rgbdet.models.fusions import FUSIONS
from rgbdet.study.design import named_studies


@dataclass(frozen=True)
class Action:
    """`call` gives the JSON document, and `show` prints it for a reader."""

    call: Callable[..., Any]
    show: Callable[[Any], None]


@dataclass(frozen=True)
class Command:
    summary: str
    arguments: dict[str, str]
    out: str
    options: tuple[type, ...]
    action: Action
    dry_run: Action | None = None


def _train(**options: Any) -> dict[str, Any]:
    model = Deferred("rgbdet.api.training:train")(**options)
    return {"run": str(model.folder), "recipe": model.run.recipe} | model.metrics


def _action(verb: str, show: Callable[[Any], None]) -> Action:
    return Action(Deferred(f"rgbdet.api.{verb}"), show)


DATA = {"data": "a data set's folder, or one of its label files"}
TRAINING = o.DataOptions, o.Selection, o.Recipe, o.Runtime

COMMANDS = {
    "demo": Command(
        "render a small synthetic set, compare on it, write the report",
        {},
        "folder for the data, the runs and the report (default: runs/demo)",
        (o.StudyOptions, o.Recipe, o.Runtime),
        _action("training:demo", printing.study),
    ),
    "check": Command(
        "say what was found and what is wrong, and write a contact sheet",
        DATA,
        "folder for the contact sheet (default: runs/check-NAME)",
        (o.DataOptions,),
        _action("checking:check", printing.check),
    ),
    "compare": Command(
        "train with and without depth, give a verdict, write report.html",
        DATA,
        "folder for the runs and the report (default: runs/compare)",
        (o.StudyOptions, *TRAINING),
        _action("training:compare", printing.study),
        _action("training:plan_study", printing.study_plan),
    ),
    "train": Command(
        "train one model",
        DATA,
        "the run's folder (default: runs/train)",
        TRAINING,
        Action(_train, printing.scores),
        _action("training:plan_training", printing.training_plan),
    ),
    "evaluate": Command(
        "score a run or a COCO results file",
        {"model": "a run, a transformers detector, or a COCO results.json"} | DATA,
        "folder for results.json and metrics.json",
        (o.DataOptions, o.ScoreOptions, o.Runtime),
        _action("scoring:evaluate", printing.scores),
    ),
    "predict": Command(
        "detect objects and draw them",
        {
            "model": "a run, or a transformers detector's hub id or folder",
            "source": "an image or a folder of images",
        },
        "folder for the pictures and predictions.json (default: runs/predict)",
        (o.DepthOptions, o.PredictOptions, o.Runtime),
        _action("predicting:predict", printing.predictions),
    ),
    "depth encode": Command(
        "write each depth map as an encoded PNG",
        {"data": "a data set, a folder of depth files, or one depth file"},
        "folder for the pictures (default: runs/encode-NAME)",
        (o.EncodeOptions, o.DepthOptions, o.Runtime),
        _action("encoding:encode_folder", printing.encoded),
    ),
}

VALUES: dict[str, Iterable[str]] = {
    "preset": PRESETS,
    "detector": DETECTORS,
    "backbone": BACKBONES,
    "fusion": FUSIONS,
    "encoding": ENCODINGS,
    "format": READERS,
    "study": named_studies(),
}
"""The tables that name an option's values."""
