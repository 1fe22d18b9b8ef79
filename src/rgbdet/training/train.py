"""From a planned run to a finished run folder."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from pathlib import Path

from rgbdet.data.splitting.subset import spread_evenly
from rgbdet.data.training_data import TrainingData
from rgbdet.draw.overlays import save_image
from rgbdet.draw.sheets import contact_sheet
from rgbdet.estimation.estimator import Estimator
from rgbdet.evaluation.calibration import calibrate, ranked_hits
from rgbdet.evaluation.evaluate import detect_all, score_results
from rgbdet.evaluation.leakage import leaked_frames
from rgbdet.evaluation.results import RESULTS_FILE, from_results, write_results
from rgbdet.inference.model import Model
from rgbdet.inference.run import OwnEstimator, Run, describe
from rgbdet.models.build import build_detector
from rgbdet.parallel import distributed
from rgbdet.parallel.allocator import keeping_freed_memory
from rgbdet.progress import note
from rgbdet.storage.files import replacing_files, write_json
from rgbdet.storage.migration import RUN_FILE, WEIGHTS_FILE
from rgbdet.training.checkpoint import CHECKPOINT_FILE, save_tensors
from rgbdet.training.data_loader import SampleKey
from rgbdet.training.detection_set import DetectionSet
from rgbdet.training.finetune import StartingRun
from rgbdet.training.holdout import MOST_SET_ASIDE, recorded_split, set_aside, without
from rgbdet.training.identity import run_identity
from rgbdet.training.loop import TrainContext, cache_features, distinct_keys, fit
from rgbdet.training.run_folder import claim_on_main_process

ESTIMATOR_FOLDER = "estimator"
COMPOSED_FILE, COMPOSED_SHOWN = "composed.jpg", 6


def train_run(
    data: TrainingData,
    run: Run,
    out: str | PathLike[str] | None,
    context: TrainContext,
    estimator: Estimator | None = None,
    start: StartingRun | None = None,
) -> Model:
    """Train, score the final weights, and save. The same call resumes, or finds it finished.

    estimator: the one that `data`'s depth came from.
    """
    with claim_on_main_process(out, "train", run_identity(run)) as folder:
        if distributed.on_main_process((folder / RUN_FILE).is_file):
            note(f"{folder} is already finished")
            model = Model.open(folder, context.device)
        else:
            note(describe(run.recipe))
            model = _train(data, run, folder, context, start)
            results = detect_all(model, data.scored, data.classes)
            leaked = leaked_frames(data.scored, data.stats, data.trained_signatures)
            scores = score_results(results, data.scored, folder, leaked=leaked)
            metrics = {"split": data.scored_name} | scores
            model.run = replace(model.run, metrics=metrics)
            distributed.on_main_process(lambda: write_results(folder / RESULTS_FILE, results))
            own = distributed.on_main_process(lambda: _save(model, estimator), OwnEstimator)
            model.run = replace(model.run, estimator=own)
    model.estimator = estimator if model.uses_depth else None
    return model


def _train(
    data: TrainingData, run: Run, folder: Path, context: TrainContext, start: StartingRun | None
) -> Model:
    detector = build_detector(run.recipe, run.backbone, len(run.classes), run.masks, load=not start)
    if start:
        start.load_into(detector, run)
    model = Model(folder, run, detector, context.device)
    frames, aside = recorded_split(data, run.recipe.calibration, folder)
    if not aside:
        note(
            "note: no frames could be set aside for calibration, so it uses trained ones, "
            "and scores will be too confident"
        )
    with model.caching(features=run.recipe.augment == "mirror"):
        training_set = DetectionSet(data, frames, model.preprocessor, run.recipe)
        if (
            run.recipe.compose
            and distributed.is_main_process()
            and not (folder / COMPOSED_FILE).exists()
        ):
            _save_examples(training_set, folder / COMPOSED_FILE)
        seconds = fit(detector, training_set, run.recipe, folder, context)
    usable = aside or spread_evenly(frames, MOST_SET_ASIDE // 4)
    usable = usable if run.depth_optional else data.with_depth(usable)
    results = detect_all(model, usable, data.classes, masks=False, label="calibrating")
    found = from_results(results, usable, data.classes, folder)
    truth = [frame.truth for frame in usable if frame.truth is not None]
    calibration, threshold = calibrate(*ranked_hits(found, truth))
    model.run = replace(
        run,
        calibration=calibration,
        threshold=threshold,
        calibrated_on="held-out" if aside else "trained",
        seconds=round(seconds, 1),
    )
    return model


def warm_cache(
    data: TrainingData, run: Run, context: TrainContext, shard: int, shards: int
) -> None:
    """Compute one share of the views and features that all runs like this one will read."""
    if run.recipe.augment == "mirror":
        detector = build_detector(run.recipe, run.backbone, len(run.classes), run.masks, load=True)
        model = Model(Path(), run, detector, context.device)
        aside = set_aside(data, run.recipe.calibration)
        frames = without(data, {data.stats[frame].digest for frame in aside})
        with model.caching(), keeping_freed_memory():
            training_set = DetectionSet(data, frames, model.preprocessor, run.recipe)
            keys = distinct_keys(training_set, run.recipe)
            keys = keys[len(keys) * shard // shards : len(keys) * (shard + 1) // shards]
            cache_features(detector, training_set, keys, context.device)


def _save_examples(training_set: DetectionSet, path: Path) -> None:
    first = len(training_set.frames) if training_set.recipe.views else 0
    rows = spread_evenly(list(range(first, len(training_set))), COMPOSED_SHOWN)
    samples = [training_set.sample(SampleKey(row, False, row))[0] for row in rows]
    save_image(path, contact_sheet(samples))


def _save(model: Model, estimator: Estimator | None) -> OwnEstimator | None:
    folder, own = model.folder, None
    save_tensors(folder / WEIGHTS_FILE, model.detector.state_dict())
    if estimator is not None and model.uses_depth:
        with replacing_files(folder / ESTIMATOR_FOLDER) as scratch:
            copy = estimator.store(scratch)
        copy = copy and folder / ESTIMATOR_FOLDER / copy.relative_to(scratch)
        options = replace(estimator.options, estimator=None, estimator_kind=estimator.kind)
        own = OwnEstimator(
            estimator.name, options, copy.relative_to(folder).as_posix() if copy else None
        )
    write_json(folder / RUN_FILE, replace(model.run, estimator=own))  # It says: this is finished.
    (folder / CHECKPOINT_FILE).unlink()
    return own
