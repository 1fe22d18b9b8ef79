"""`evaluate`."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rgbdet.api.options import PathArg
from rgbdet.base.cache import fingerprint
from rgbdet.base.files import write_json
from rgbdet.base.outputs import claim, require_free
from rgbdet.config.options import DataOptions, Runtime, ScoreOptions, build, require_known
from rgbdet.data.dataset import open_dataset
from rgbdet.data.splits import SPLIT_FILE
from rgbdet.evaluation.evaluate import evaluate_file, evaluate_model
from rgbdet.evaluation.results import RESULTS_FILE, write_results

if TYPE_CHECKING:
    from rgbdet.inference.model import Model

METRICS_FILE = "metrics.json"


def evaluate(
    model: Model | PathArg, data: PathArg, out: PathArg | None = None, **options: Any
) -> dict[str, Any]:
    """Score a model, a run folder or a COCO results file. AP is in percent.

    out: a folder for results.json, under the data's own ids, and metrics.json.
    """
    require_known(options, DataOptions, ScoreOptions, Runtime)
    reading, voc_iou = build(DataOptions, options), build(ScoreOptions, options).voc_iou
    if out is not None:
        require_free(out)
    if isinstance(model, str | PathLike) and Path(model).suffix.lower() == ".json":
        evaluation = evaluate_file(
            Path(model), open_dataset(data, reading, labels_only=True), reading, voc_iou
        )
    else:
        from rgbdet.inference.model import as_model  # Scoring a file need not wait for PyTorch.

        loaded = as_model(model, build(Runtime, options).device)
        dataset = open_dataset(
            data, reading, labels_only=not loaded.uses_depth, unit=loaded.run.depth_unit
        )
        evaluation = evaluate_model(loaded, dataset, reading, voc_iou)
    if out is not None:
        with claim(out, fingerprint("evaluate", evaluation.scores)) as folder:
            write_results(folder / RESULTS_FILE, evaluation.results)
            write_json(folder / METRICS_FILE, evaluation.scores)
            if evaluation.split:
                write_json(folder / SPLIT_FILE, evaluation.split)
    return evaluation.scores
