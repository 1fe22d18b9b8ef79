"""From a name to a model: a run folder, an ONNX file or a transformers detector."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from os import fspath
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from rgbdet.base.errors import RgbdetError, needing
from rgbdet.config.options import EstimatorOptions, build, require_known
from rgbdet.inference.exported import ExportedModel
from rgbdet.inference.predictor import Predictor
from rgbdet.inference.study_folder import run_folder
from rgbdet.types.generated import EstimatorOptionsKwargs, PathArg


def split_estimator(given: Mapping[str, Any]) -> tuple[EstimatorOptions, Callable[..., Any] | None]:
    """The options for an estimator, and the function if that is what `estimator` is."""
    function = given["estimator"] if callable(given.get("estimator")) else None
    return build(EstimatorOptions, {**given, "estimator": None} if function else given), function


def load(
    folder: PathArg, device: str = "auto", **estimation: Unpack[EstimatorOptionsKwargs]
) -> Predictor:
    """Open a run, a study's best run, an exported file, or a transformers detector.

    No code in it is run.

    estimation: `estimator=` and its options, to estimate depth otherwise than the run did.
    """
    require_known(estimation, EstimatorOptions)
    name, path = fspath(folder), Path(folder)
    options, function = split_estimator(estimation)
    if path.suffix.lower() == ".onnx":
        if options != EstimatorOptions() or function:
            cure = "Write depth files with `rgbdet depth estimate`, and give those with --depth."
            raise RgbdetError(path, "an exported model takes no other estimator", cure)
        return ExportedModel(path, device)

    with needing(name):
        from rgbdet.inference.pytorch_models import open_model

    run = run_folder(path)
    return open_model(name if run == path else str(run), device, options, function)


def as_model(model: Predictor | PathArg, device: str, **estimation: Any) -> Predictor:
    if isinstance(model, Predictor) and not estimation:
        return model
    return load(model.folder if isinstance(model, Predictor) else model, device, **estimation)
