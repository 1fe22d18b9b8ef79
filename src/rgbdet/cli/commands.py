"""The commands, as a table that feeds the parser and the reference."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from rgbdet.base.deferred import Deferred
from rgbdet.cli import printing
from rgbdet.config import options as o
from rgbdet.config.predicting import PredictOptions
from rgbdet.config.presets import PRESETS
from rgbdet.config.recordings import ExtractOptions, RecordingOptions
from rgbdet.data.readers import READERS
from rgbdet.depth.encodings import ENCODINGS
from rgbdet.estimation.networks.table import NETWORKS
from rgbdet.models.backbone_specs import BACKBONES
from rgbdet.models.detectors import DETECTORS
from rgbdet.models.fusions import FUSIONS
from rgbdet.study.design.study_file import named_studies


@dataclass(frozen=True)
class Action:
    """`call` gives the JSON document, and `show` prints it for a reader."""

    call: Callable[..., Any]
    show: Callable[[Any], None]


@dataclass(frozen=True)
class Command:
    """arguments: their help by name; a name that ends in `...` takes several. out: its help."""

    summary: str
    arguments: dict[str, str]
    out: str | None
    options: tuple[type, ...]
    action: Action
    dry_run: Action | None = None


def _train(**options: Any) -> dict[str, Any]:
    model = Deferred("rgbdet.api.training:train")(**options)
    return {"run": str(model.folder), "recipe": model.run.recipe} | model.metrics


def _action(verb: str, show: Callable[[Any], None]) -> Action:
    return Action(Deferred(f"rgbdet.api.{verb}"), show)


DATA = {"data": "a dataset's folder, or one of its label files"}

COMMANDS = {
    "demo": Command(
        "render a small synthetic set, compare on it, write the report",
        {},
        "folder for the data, the runs and the report (default: runs/demo)",
        (o.StudyOptions, o.Recipe, o.Runtime, o.Logging, o.Cluster),
        _action("comparing:demo", printing.study),
    ),
    "extract": Command(
        "write a recording's frames as images, registered depth and camera.json",
        {"recording": "a RealSense or ROS bag, a Stray Scanner or Record3D scan, or a video"},
        "a new folder, or one that extract wrote, to add to (default: runs/extract-NAME)",
        (ExtractOptions, RecordingOptions, o.DepthOptions),
        _action("extracting:extract", printing.extracted),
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
        (o.StudyOptions, *o.TRAINING, o.Cluster),
        _action("comparing:compare", printing.study),
        _action("comparing:plan_study", printing.study_plan),
    ),
    "train": Command(
        "train one model",
        DATA,
        "the run's folder (default: runs/train)",
        (*o.TRAINING, o.FinetuneOptions),
        Action(_train, printing.scores),
        _action("training:plan_training", printing.training_plan),
    ),
    "evaluate": Command(
        "score a model or a COCO results file",
        {"model": "a run, an exported file, a transformers detector, or a COCO results.json"}
        | DATA,
        "folder for results.json, metrics.json and report.html",
        (o.DataOptions, o.EstimatorOptions, o.ScoreOptions, o.Runtime),
        _action("scoring:evaluate", printing.scores),
    ),
    "predict": Command(
        "detect objects, place them in 3D, track and draw them",
        {
            "model": "a run, an exported file, or a transformers detector's hub id or folder",
            "source": "an image, a folder, a quoted pattern, a video, a recording or a webcam's "
            "number",
        },
        "folder for the images and predictions.json (default: runs/predict)",
        (o.DepthOptions, RecordingOptions, o.EstimatorOptions, PredictOptions, o.Runtime),
        _action("predicting:predictions", printing.predictions),
    ),
    "export": Command(
        "write a run as one ONNX file, and check it",
        {"run": "a run's folder"},
        "the file (default: model.onnx in the run)",
        (o.ExportOptions, o.DataOptions),
        _action("exporting:export", printing.exported),
    ),
    "report": Command(
        "write a stored study's report and tables again",
        {"study": "a folder that compare or evaluate wrote"},
        None,
        (),
        _action("reporting:report", printing.study),
    ),
    "cache": Command(
        "show the cache, or clear it",
        {},
        None,
        (o.CacheOptions,),
        _action("caching:cache", printing.cache),
    ),
    "depth estimate": Command(
        "write each image's estimated depth",
        {"data": "a folder of images, a dataset, or one image"},
        "folder for the depth files (default: runs/depth-estimate)",
        (o.EstimatorOptions, o.EstimateOptions, o.Runtime, o.Cluster),
        _action("estimating:estimate_depth", printing.estimated),
    ),
    "depth train": Command(
        "train a depth estimator",
        {"data...": "datasets with depth; for monodepth2, stereo pairs, video frames or videos"},
        "the estimator's folder (default: runs/depth-train)",
        (o.DataOptions, o.Selection, o.DepthRecipe, o.Runtime, o.Logging),
        _action("estimating:train_depth", printing.depth_scores),
    ),
    "depth evaluate": Command(
        "score an estimator against sensor depth",
        DATA,
        "folder for metrics.json",
        (o.EstimatorOptions, o.DepthScoreOptions, o.DataOptions, o.Runtime),
        _action("estimating:evaluate_depth", printing.depth_scores),
    ),
    "depth encode": Command(
        "write each depth map as an encoded PNG",
        {"data": "a dataset, a folder of depth files, or one depth file"},
        "folder for the images (default: runs/encode-NAME)",
        (o.EncodeOptions, o.DepthOptions, o.Runtime),
        _action("encoding:encode_folder", printing.encoded),
    ),
}

OPTION_GROUPS = list(dict.fromkeys(kind for own in COMMANDS.values() for kind in own.options))

VALUES: dict[str, Iterable[str]] = {
    "preset": PRESETS,
    "detector": DETECTORS,
    "backbone": BACKBONES,
    "fusion": FUSIONS,
    "encoding": ENCODINGS,
    "model": NETWORKS,
    "format": READERS,
    "study": named_studies(),
}
"""The tables that name an option's values."""
