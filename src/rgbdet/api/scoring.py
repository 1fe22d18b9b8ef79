"""`evaluate`."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import cast

from typing_extensions import Unpack

from rgbdet.api.options import given_for
from rgbdet.config.options import (
    DataOptions,
    EstimatorOptions,
    Runtime,
    ScoreOptions,
    build,
    require_known,
)
from rgbdet.data.dataset import Dataset, open_dataset
from rgbdet.data.splitting.splits import SPLIT_FILE
from rgbdet.evaluation.evaluate import Evaluation, evaluate_file, evaluate_model
from rgbdet.evaluation.results import METRICS_FILE, RESULTS_FILE, write_results
from rgbdet.inference.loading import as_model
from rgbdet.inference.predictor import Predictor
from rgbdet.parallel import distributed
from rgbdet.progress import note
from rgbdet.storage.files import write_json
from rgbdet.storage.hashing import fingerprint
from rgbdet.storage.outputs import claim, require_free
from rgbdet.types.generated import EvaluateKwargs, PathArg
from rgbdet.types.results import EvaluateResult


def evaluate(
    model: Predictor | PathArg,
    data: PathArg,
    out: PathArg | None = None,
    **options: Unpack[EvaluateKwargs],
) -> EvaluateResult:
    """Score a model, a run folder, an exported file or a COCO results file. AP is in percent.

    out: a folder for results.json, under the data's own ids, metrics.json and report.html.
    """
    require_known(options, DataOptions, EstimatorOptions, ScoreOptions, Runtime)
    reading, voc_iou = build(DataOptions, options), build(ScoreOptions, options).voc_iou
    require_free(out)
    if isinstance(model, str | PathLike) and Path(model).suffix.lower() == ".json":
        dataset = open_dataset(data, reading, labels_only=True)
        evaluation = evaluate_file(Path(model), dataset, reading, voc_iou)
        name, threshold = Path(model), None
    else:
        estimation = given_for(EstimatorOptions, options)
        loaded = as_model(model, build(Runtime, options).device, **estimation)
        estimates = bool(loaded.run.estimator or estimation)
        # Depth files are not even looked for where they would not be used.
        files = replace(reading, depth="none") if estimates else reading
        dataset = open_dataset(data, files, not loaded.uses_depth, loaded.run.unit_hints, estimates)
        evaluation = evaluate_model(loaded, dataset, reading, voc_iou)
        name, threshold = loaded.folder, loaded.threshold
    if out is not None and distributed.is_main_process():
        _write(out, evaluation, dataset, str(name), threshold)
    return cast(EvaluateResult, evaluation.scores)


def _write(
    out: PathArg, evaluation: Evaluation, dataset: Dataset, name: str, threshold: float | None
) -> None:
    from rgbdet.api.reporting import report_on_model

    with claim(out, fingerprint("evaluate", evaluation.scores)) as folder:
        write_results(folder / RESULTS_FILE, evaluation.results)
        write_json(folder / METRICS_FILE, evaluation.scores)
        if evaluation.split:
            write_json(folder / SPLIT_FILE, evaluation.split)
        report_on_model(folder, dataset, evaluation, name, threshold)
        note(f"report: {folder / 'report.html'}")
