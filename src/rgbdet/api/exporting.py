"""`export`."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from typing_extensions import Unpack

from rgbdet.base.errors import RgbdetError
from rgbdet.base.extras import optional
from rgbdet.config.options import DataOptions, ExportOptions, ScoreOptions, build, require_known
from rgbdet.data.dataset import Dataset, open_dataset
from rgbdet.data.splitting.subset import spread_evenly
from rgbdet.evaluation.evaluate import evaluate_model
from rgbdet.inference.exported import ExportedModel, inputs_for
from rgbdet.inference.predictor import Predictor
from rgbdet.inference.pytorch_models import open_model
from rgbdet.inference.run import Run, read_run
from rgbdet.inference.study_folder import run_folder
from rgbdet.storage.files import replacing
from rgbdet.types.generated import ExportKwargs, PathArg
from rgbdet.types.results import ExportCost, ExportResult

CALIBRATION_FRAMES = 32


def export(
    run: Predictor | PathArg, out: PathArg | None = None, **options: Unpack[ExportKwargs]
) -> ExportResult:
    """Write one ONNX file with all of prediction inside, and check it against the run.

    out: by default in the run's folder: model.onnx, model-int8.onnx or model-640x480.onnx.
    """
    require_known(options, ExportOptions, DataOptions)
    settings, reading = build(ExportOptions, options), build(DataOptions, options)
    data, static = settings.int8, None
    if settings.static:
        if data:
            cure = "Leave out --int8: TensorRT and OpenVINO choose their own precision."
            raise RgbdetError("--static", "it cannot be combined with --int8", cure)
        width, height = map(int, settings.static.split("x"))
        static = height, width
    for module in ("onnx", "onnxruntime", "onnxscript"):
        optional(module, "onnx", "export")
    from rgbdet.exporting.checksum import append_checksum, keep_if_unverified, require_unchanged
    from rgbdet.exporting.export import quantise_if_close, write_onnx

    folder = run.folder if isinstance(run, Predictor) else run_folder(Path(run))
    stored, form = read_run(folder), "int8" if data else settings.static
    name = f"model-{form}.onnx" if form else "model.onnx"
    if stored.estimator and stored.estimator.file is None:
        cause = f"its depth comes from the Python function {stored.estimator.name}"
        raise RgbdetError(folder, cause, "Train with an estimator that is a file or a folder.")
    path = Path(out or folder)
    path = path / name if path.is_dir() else path
    _require_free(path, stored)
    if path.exists():
        require_unchanged(path)
    dataset = data and open_dataset(data, reading, unit=stored.unit_hints, all_cameras=True)
    with replacing(path) as scratch:
        write_onnx(model := open_model(str(folder), "cpu"), scratch, static, settings.proposals)
        if stored.recipe.preset == "fast" and not form:
            quantise_if_close(model, scratch)
        costs = _to_int8(scratch, dataset, reading) if dataset else None
        append_checksum(scratch)
        keep_if_unverified(path)
    result: ExportResult = {"file": str(path), "bytes": path.stat().st_size}
    return {**result, "int8": costs} if costs else result


def _require_free(path: Path, run: Run) -> None:
    """Only an export of this very run is replaced."""
    if path.suffix.lower() != ".onnx":
        raise RgbdetError(path, "an export's name must end in .onnx", "Choose another --out.")
    try:
        free = not path.exists() or ExportedModel(path, "cpu").run.is_same(run)
    except RgbdetError:
        free = False
    if not free:
        cure = "Choose another --out; nothing was changed."
        raise RgbdetError(path, "it holds another model", cure)


def _to_int8(
    path: Path, dataset: Dataset, reading: DataOptions
) -> dict[Literal["float32", "int8"], ExportCost]:
    """In place. It calibrates on training frames, and measures both files on the scored ones."""
    from rgbdet.exporting.quantising import quantise_static

    def cost(model: ExportedModel) -> ExportCost:
        evaluation = evaluate_model(model, dataset, reading, ScoreOptions().voc_iou)
        return {
            "AP": evaluation.scores["box"]["AP"],
            "milliseconds": model.milliseconds(evaluation.frames),
        }

    before = cost(model := ExportedModel(path, "cpu"))
    frames = spread_evenly(dataset.splits.get("train", dataset.frames), CALIBRATION_FRAMES)
    with replacing(path) as scratch:
        if not quantise_static(path, scratch, (inputs_for(model, f.load()) for f in frames)):
            cause = "the model has no layer wide enough to gain from 8 bits"
            raise RgbdetError("--int8", cause, "Leave it out.")
    return {"float32": before, "int8": cost(ExportedModel(path, "cpu"))}
