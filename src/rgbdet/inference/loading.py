"""From a name to a model: a run folder, an ONNX file or a transformers detector."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import EstimatorOptions, build, require_known
from rgbdet.inference.predictor import Predictor
from rgbdet.models.backbone_specs import is_published


def split_estimator(given: dict[str, Any]) -> tuple[EstimatorOptions, Callable[..., Any] | None]:
    """The options for an estimator, and the function if that is what `estimator` is."""
    function = given["estimator"] if callable(given.get("estimator")) else None
    return build(EstimatorOptions, given | {"estimator": None} if function else given), function


def load(folder: str | PathLike[str], device: str = "auto", **estimation: Any) -> Any:
    """Open a run, an exported file, or a transformers detector. No code in it is run.

    estimation: `estimator=` and its options, to estimate depth otherwise than the run did.
    """
    require_known(estimation, EstimatorOptions)
    name, path = fspath(folder), Path(folder)
    options, function = split_estimator(estimation)
    if path.suffix.lower() == ".onnx":
        from rgbdet.inference.exported import ExportedModel

        if options != EstimatorOptions() or function:
            cure = "Write depth files with `rgbdet depth estimate`, and give those with --depth."
            raise RgbdetError(path, "an exported model takes no other estimator", cure)
        return ExportedModel(path, device)

    from rgbdet.inference.model import Model
    from rgbdet.inference.published import open_published
    from rgbdet.models.devices import choose_device

    where = choose_device(device)
    model = open_published(name, where) if is_published(name) else Model.open(path, where)
    if not (options.estimator or function) and (own := model.run.estimator):
        if own.file is None:
            cause = f"it was trained on depth from the Python function {own.name}"
            raise RgbdetError(path, cause, "Pass that as rgbdet.load(RUN, estimator=function).")
        options = replace(own.options, estimator=str(path / own.file))
    elif function and (own := model.run.estimator):
        options = replace(
            options, estimator_kind=options.estimator_kind or own.options.estimator_kind
        )
    if options.estimator or function:
        from rgbdet.estimation.opening import open_estimator

        model.estimator = open_estimator(options, where, function)
    return model


def as_model(model: Predictor | str | PathLike[str], device: str, **estimation: Any) -> Predictor:
    if isinstance(model, Predictor) and not estimation:
        return model
    return load(model.folder if isinstance(model, Predictor) else model, device, **estimation)
