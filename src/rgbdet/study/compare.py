"""Training every arm of a study, and saving what they show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from rgbdet.base.cache import fingerprint
from rgbdet.base.errors import RgbdetError
from rgbdet.base.files import write_json
from rgbdet.base.progress import note
from rgbdet.config.options import Recipe, StudyOptions, flag
from rgbdet.config.presets import choose_recipe
from rgbdet.data.training_data import TrainingData
from rgbdet.evaluation.scores import in_id_order
from rgbdet.inference.run import Run
from rgbdet.models.build import validate
from rgbdet.study.analysis import analyse
from rgbdet.study.design import Arm, Design, arms_of, default_design, read_design
from rgbdet.study.examples import save_examples
from rgbdet.study.record import STUDY_FILE, DataSummary, Study
from rgbdet.study.report import write_report
from rgbdet.training.train import job_of, plan, train_run


@dataclass(frozen=True)
class Grid:
    """A design under the user's options. `changed` holds those that depart from a study file."""

    design: Design
    arms: list[Arm]
    recipes: list[Recipe]
    seeds: int
    changed: dict[str, str]


def lay_out(options: StudyOptions, given: Mapping[str, Any], has_gpu: bool) -> Grid:
    """`given` holds the recipe's options that the user set."""
    design = read_design(options.study) if options.study else default_design(given)
    arms = arms_of(design, given, options)
    recipes = [choose_recipe(arm.options, has_gpu) for arm in arms]
    for recipe in recipes:
        validate(recipe)
    if not any(arm.baseline for arm in arms):
        raise RgbdetError("--arms", "it leaves nothing to compare", "Pick an arm that uses depth.")
    changed = {flag(name): str(value) for name, value in given.items() if options.study}
    return Grid(design, arms, recipes, options.seeds or design.seeds, changed)


def plan_runs(data: TrainingData, grid: Grid) -> list[Run]:
    """Each arm's first seed. Whatever would stop a later arm stops the study here."""
    if data.depth is None or not data.with_depth(data.scored):
        cause = "there is no depth to compare with" + (
            f" in {data.scored_name}" if data.depth else ""
        )
        raise RgbdetError(data.root, cause, "Name its folder with --depth, or use `rgbdet train`.")
    runs = [plan(data, recipe) for recipe in grid.recipes]
    for arm, run in zip(grid.arms, runs, strict=True):
        if arm.metric == "mask" and not run.masks:
            raise RgbdetError(
                "--metric", f"{arm.name} gives no masks on this data", "Use --metric coco."
            )
    return runs


def study_job(grid: Grid, runs: list[Run]) -> str:
    """The number of seeds is no part of it, so that more can be added to a finished study."""
    return fingerprint("compare", [(arm.name, arm.metric) for arm in grid.arms], *map(job_of, runs))


def run_study(
    data: TrainingData,
    grid: Grid,
    runs: list[Run],
    folder: Path,
    device: torch.device,
    synthetic: bool = False,
) -> Study:
    """Train what `folder` lacks, then write study.json and report.html. The caller claims it."""
    finished = min(
        len(list(folder.glob(f"runs/{arm.slug}-seed[0-9]*/run.json"))) for arm in grid.arms
    )
    seeds = max(grid.seeds, finished)  # Leaving finished seeds out would let one pick a verdict.
    names: dict[str, list[str]] = {arm.name: [] for arm in grid.arms}
    total, done = seeds * len(runs), 0
    for offset in range(seeds):
        for arm, run in zip(grid.arms, runs, strict=True):
            seed, done = run.recipe.seed + offset, done + 1
            names[arm.name].append(name := f"runs/{arm.slug}-seed{seed}")
            seeded = replace(run, recipe=replace(run.recipe, seed=seed))
            label = f"run {done} of {total}: {arm.name}, seed {seed}"
            model = train_run(data, seeded, folder / name, device, label)
            left = model.run.seconds * (total - done) / 60
            rest = f"; about {left:.0f} min of training left" if left >= 1 else ""
            note(f"{label}: box AP {model.metrics['box']['AP']:.1f}{rest}")

    frames = in_id_order(data.scored)
    results = analyse(folder, names, grid.arms, frames)
    counts = Counter(name for f in frames if f.truth for name in f.truth[~f.truth.ignored].names)
    summary = DataSummary(
        data.root.resolve().name,
        data.format,
        len(data.train),
        data.scored_name,
        len(frames),
        {category.name: counts[category.name] for category in data.classes},
        str(data.depth),
        synthetic,
        data.notes,
    )
    examples = save_examples(folder, results, frames)
    study = Study(
        grid.design.title, summary, results, examples, grid.design.published, grid.changed
    )
    write_json(folder / STUDY_FILE, study)
    write_report(folder)
    return study
