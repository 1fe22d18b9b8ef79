"""`train`, and what it would cost."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
from typing_extensions import Unpack

from rgbdet.api.options import given_for
from rgbdet.api.resources import asks_for_estimates, estimator_for, train_context
from rgbdet.config.options import (
    TRAINING,
    DataOptions,
    FinetuneOptions,
    Recipe,
    Selection,
    build,
    require_known,
)
from rgbdet.config.presets import OPTIONS_OF_0_3_0, choose_recipe
from rgbdet.data.dataset import Dataset, open_dataset
from rgbdet.data.splitting.splits import HELD_OUT, scored_split
from rgbdet.data.splitting.subset import subset_size
from rgbdet.data.training_data import TrainingData, planned_frames, prepare
from rgbdet.inference.model import Model
from rgbdet.inference.run import Run
from rgbdet.models.build import validate
from rgbdet.models.fusions import FUSIONS
from rgbdet.progress import note
from rgbdet.storage.outputs import require_free
from rgbdet.training.depth_sources import with_estimates
from rgbdet.training.earlier import EarlierData, EarlierWork, fits_0_3_0, run_job
from rgbdet.training.finetune import StartingRun, shortened
from rgbdet.training.loop import TrainContext
from rgbdet.training.plan import cost, plan
from rgbdet.training.train import train_run
from rgbdet.types.generated import PathArg, TrainKwargs
from rgbdet.types.results import TrainingPlan


def train(data: PathArg, out: PathArg | None = None, **options: Unpack[TrainKwargs]) -> Model:
    """Train one model on a labelled folder, and score it on the held-out split.

    out: the run's folder; by default a new one under `runs`. The same call resumes it.
    """
    start, given = _with_start(options)
    context, recipe = _recipe(given)
    require_free(out)
    estimates = asks_for_estimates(given) and FUSIONS[recipe.fusion].uses_depth
    estimator = estimator_for(given) if estimates else None
    dataset = open_dataset(data, build(DataOptions, options), all_cameras=estimates)

    def planned(prepared: TrainingData) -> tuple[TrainingData, Run]:
        own = _recipe(options, OPTIONS_OF_0_3_0)[1] if isinstance(prepared, EarlierData) else recipe
        prepared = with_estimates(prepared, estimator, context) if estimator else prepared
        own = _for_data(own, prepared.depth is not None, options)
        return prepared, start.plan(prepared, own) if start else plan(prepared, own)

    earlier = EarlierWork(out, "train", lambda old: run_job(planned(old)[1]), estimator)
    prepared = prepared_for(dataset, options, None if start else earlier, start)
    return train_run(*planned(prepared), out, context, estimator, start)


def plan_training(data: PathArg, **options: Unpack[TrainKwargs]) -> TrainingPlan:
    """What `train` would build: its parameters and steps. It decodes and downloads nothing."""
    start, given = _with_start(options)
    _, recipe = _recipe(given)
    dataset = open_dataset(data, build(DataOptions, options))
    has_depth = asks_for_estimates(given) or any(frame.depth for frame in dataset.frames)
    recipe = _for_data(recipe, has_depth, options)
    if start:
        recipe = shortened(recipe, cost_of(dataset, recipe, options)["steps"])
    return cost_of(dataset, recipe, options)


def prepared_for(
    dataset: Dataset,
    options: Mapping[str, Any],
    earlier: EarlierWork | None = None,
    start: StartingRun | None = None,
) -> TrainingData:
    """Checked and split. It is `EarlierData` if 0.3.0 began this command's work."""
    reading, selection = build(DataOptions, options), build(Selection, options)
    was_begun, resplit = earlier.depends_on if earlier else None, start.split if start else None
    data = prepare(dataset, reading, selection, was_begun, resplit)
    if earlier and fits_0_3_0(options) and earlier.was_begun(old := EarlierData.of(data)):
        note("  note: an earlier release began this work, so it keeps that release's recipe")
        return old
    return data


def cost_of(dataset: Dataset, recipe: Recipe, options: Mapping[str, Any]) -> TrainingPlan:
    reading, selection = build(DataOptions, options), build(Selection, options)
    frames = planned_frames(dataset, reading, selection)
    share = 1 if scored_split(dataset, reading.split) else 1 - HELD_OUT
    count = subset_size(max(1, round(share * len(frames))), selection.subset)
    return msgspec.to_builtins(cost(recipe, frames, count, len(dataset.classes), dataset.root))


def _with_start(options: Mapping[str, Any]) -> tuple[StartingRun | None, Mapping[str, Any]]:
    """The run of `weights=`, and the options with those that it passes on."""
    require_known(options, *TRAINING, FinetuneOptions)
    if (folder := build(FinetuneOptions, options).weights) is None:
        return None, options
    start = StartingRun.open(folder)
    return start, start.options(options)


def _recipe(
    options: Mapping[str, Any], defaults: Mapping[str, Any] | None = None
) -> tuple[TrainContext, Recipe]:
    context = train_context(options)
    given = {**(defaults or {}), **given_for(Recipe, options)}
    recipe = choose_recipe(given, context.device.type == "cuda")
    validate(recipe)
    return context, recipe


def _for_data(recipe: Recipe, has_depth: bool, options: Mapping[str, Any]) -> Recipe:
    if has_depth or options.get("fusion") is not None:
        return recipe
    note("there is no depth, so this model uses colour alone; --estimator would estimate it")
    return replace(recipe, fusion="none")
