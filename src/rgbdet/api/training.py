"""`train`, `compare` and `demo`, and what each would cost."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import torch

from rgbdet.api.options import PathArg, given_for
from rgbdet.base.outputs import claim, first_free, require_free
from rgbdet.base.progress import note
from rgbdet.config.options import (
    DataOptions,
    Recipe,
    Runtime,
    Selection,
    StudyOptions,
    build,
    require_known,
)
from rgbdet.config.presets import choose_recipe
from rgbdet.data.dataset import Dataset, open_dataset
from rgbdet.data.splits import HELD_OUT, scored_split
from rgbdet.data.subset import subset_size
from rgbdet.data.synthetic import write_synthetic
from rgbdet.data.training_data import TrainingData, planned_frames, prepare
from rgbdet.inference.model import Model
from rgbdet.models.build import validate
from rgbdet.models.devices import choose_device
from rgbdet.study import wording
from rgbdet.study.compare import Grid, lay_out, plan_runs, run_study, study_job
from rgbdet.study.record import REPORT_FILE, Study
from rgbdet.training.train import cost, job_of, plan, train_run

TRAIN_OPTIONS = DataOptions, Selection, Recipe, Runtime
DEMO_RECIPE = {"preset": "quick", "epochs": 12, "size": 192}


def train(data: PathArg, out: PathArg | None = None, **options: Any) -> Model:
    """Train one model on a labelled folder, and score it on the held-out split.

    out: the run's folder; by default a new one under `runs`. The same call resumes it.
    """
    device, recipe = _recipe(options)
    prepared = _prepare(data, out, options)
    recipe = _for_data(recipe, prepared.depth is not None, options)
    run = plan(prepared, recipe)
    return train_run(prepared, run, out or first_free("train", job_of(run)), device)


def plan_training(data: PathArg, **options: Any) -> dict[str, Any]:
    """What `train` would build: its parameters and steps. It decodes and downloads nothing."""
    _, recipe = _recipe(options)
    dataset = open_dataset(data, build(DataOptions, options))
    return _cost(dataset, _for_data(recipe, any(f.depth for f in dataset.frames), options), options)


def compare(data: PathArg, out: PathArg | None = None, **options: Any) -> dict[str, Any]:
    """Train with and without depth, and say whether it helps. The same call resumes.

    Gives what `rgbdet compare --json` prints: `answer`, `report`, and `arms` with RGB first.
    """
    device, grid = _grid(options)
    prepared = _prepare(data, out, options)
    runs = plan_runs(prepared, grid)
    job = study_job(grid, runs)
    with claim(out or first_free("compare", job), job) as folder:
        return _document(run_study(prepared, grid, runs, folder, device), folder)


def plan_study(data: PathArg, **options: Any) -> dict[str, Any]:
    """The arms that `compare` would train, and their cost. It decodes and downloads nothing."""
    _, grid = _grid(options)
    dataset = open_dataset(data, build(DataOptions, options))
    arms = [
        {"name": arm.name, "slug": arm.slug} | _cost(dataset, recipe, options)
        for arm, recipe in zip(grid.arms, grid.recipes, strict=True)
    ]
    return {"title": grid.design.title, "seeds": grid.seeds, "arms": arms}


def demo(out: PathArg | None = None, **options: Any) -> dict[str, Any]:
    """Render a small synthetic set in which depth matters, and `compare` on it."""
    require_known(options, Recipe, Runtime, StudyOptions)
    options = DEMO_RECIPE | {name: value for name, value in options.items() if value is not None}
    device, grid = _grid(options)
    job = f"demo {grid.recipes}"
    with claim(out or first_free("demo", job), job) as folder:
        note(wording.SYNTHETIC)
        prepared = _prepare(write_synthetic(folder / "synthetic"), None, {})
        study = run_study(prepared, grid, plan_runs(prepared, grid), folder, device, synthetic=True)
        return _document(study, folder)


def _recipe(options: dict[str, Any]) -> tuple[torch.device, Recipe]:
    require_known(options, *TRAIN_OPTIONS)
    device = choose_device(build(Runtime, options).device)
    recipe = choose_recipe(given_for(Recipe, options), device.type == "cuda")
    validate(recipe)
    return device, recipe


def _for_data(recipe: Recipe, has_depth: bool, options: dict[str, Any]) -> Recipe:
    if has_depth or options.get("fusion") is not None:
        return recipe
    note("there is no depth, so this model uses colour alone")
    return replace(recipe, fusion="none")


def _grid(options: dict[str, Any]) -> tuple[torch.device, Grid]:
    require_known(options, *TRAIN_OPTIONS, StudyOptions)
    device = choose_device(build(Runtime, options).device)
    return device, lay_out(
        build(StudyOptions, options), given_for(Recipe, options), device.type == "cuda"
    )


def _prepare(data: PathArg, out: PathArg | None, options: dict[str, Any]) -> TrainingData:
    if out is not None:
        require_free(out)
    reading, selection = build(DataOptions, options), build(Selection, options)
    return prepare(open_dataset(data, reading), reading, selection)


def _cost(dataset: Dataset, recipe: Recipe, options: dict[str, Any]) -> dict[str, Any]:
    reading, selection = build(DataOptions, options), build(Selection, options)
    frames = planned_frames(dataset, reading, selection)
    share = 1 if scored_split(dataset, reading.split) else 1 - HELD_OUT
    count = subset_size(max(1, round(share * len(frames))), selection.subset)
    return msgspec.to_builtins(cost(recipe, frames, count, len(dataset.classes), dataset.root))


def _document(study: Study, folder: Path) -> dict[str, Any]:
    arms = [replace(arm, runs=[str(folder / run) for run in arm.runs]) for arm in study.arms]
    return {
        "answer": wording.answer(study),
        "caveats": wording.caveats(study),
        "arms": msgspec.json.decode(msgspec.json.encode(arms)),
        "model": str(folder / wording.best_run(study)[1]),
        "report": str(folder / REPORT_FILE),
        "data": msgspec.to_builtins(study.data),
    }
