"""`compare` and `demo`, and what a study would cost."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from rgbdet.api.equipment import asks_for_estimates, estimator_for, workplace
from rgbdet.api.options import PathArg, given_for
from rgbdet.api.reporting import compare_results, document_of
from rgbdet.api.training import cost_of, prepared_for
from rgbdet.base import team
from rgbdet.base.cluster import connect
from rgbdet.base.errors import RgbdetError
from rgbdet.base.outputs import claim_together, require_free
from rgbdet.base.progress import note
from rgbdet.config.options import (
    TRAINING,
    Cluster,
    DataOptions,
    Logging,
    Recipe,
    Runtime,
    StudyOptions,
    build,
    require_known,
)
from rgbdet.data.dataset import Dataset, open_dataset
from rgbdet.data.synthetic import write_synthetic
from rgbdet.data.training_data import TrainingData
from rgbdet.estimation.estimator import Estimator
from rgbdet.study import wording
from rgbdet.study.compare import Comparison
from rgbdet.study.design import Source
from rgbdet.study.grid import Grid
from rgbdet.training.sources import with_estimates

DEMO_RECIPE = {"preset": "quick", "epochs": 12, "size": 192}


def compare(data: PathArg, out: PathArg | None = None, **options: Any) -> dict[str, Any]:
    """Train with and without depth, and say whether it helps. The same call resumes.

    Depth is the sensor's, and with `estimator=` an estimate too; without a sensor, an estimate.
    Gives what `rgbdet compare --json` prints: `answer`, `report`, and `arms` with RGB first.
    """
    require_known(options, *TRAINING, StudyOptions, Cluster)
    require_free(out)
    if build(StudyOptions, options).results:
        return compare_results(data, out, options)
    dataset, grid = _laid_out(data, options)
    estimator = _equipped(grid, options)
    prepared = prepared_for(dataset, options)
    with claim_together(out, "compare", grid.job(prepared.digest)) as folder:
        return document_of(_comparison(grid, prepared, estimator, folder, options).run(), folder)


def plan_study(data: PathArg, **options: Any) -> dict[str, Any]:
    """The arms that `compare` would train, and their cost. It decodes and downloads nothing."""
    require_known(options, *TRAINING, StudyOptions, Cluster)
    if build(StudyOptions, options).results:
        raise RgbdetError("--dry-run", "with --results nothing is trained", "Leave it out.")
    dataset, grid = _laid_out(data, options)
    arms = [
        {"name": arm.name, "slug": arm.slug, "depth": arm.depth}
        | cost_of(dataset, grid.recipe(arm), options)
        for arm in grid.arms
    ]
    return {
        "title": grid.design.title,
        "seeds": grid.seeds,
        "control": "always" if grid.always_controls else "needed",
        "controls": len(set(map(grid.control_of, grid.arms)) - {None}),
        "arms": arms,
    }


def demo(out: PathArg | None = None, **options: Any) -> dict[str, Any]:
    """Render a small synthetic set in which depth matters, and `compare` on it."""
    require_known(options, Recipe, Runtime, StudyOptions, Cluster, Logging)
    options = DEMO_RECIPE | {name: value for name, value in options.items() if value is not None}
    grid = _grid(options, ["sensor"])
    with claim_together(out, "demo", grid.job("demo")) as folder:
        note(wording.SYNTHETIC)
        dataset = open_dataset(team.by_leader(lambda: str(write_synthetic(folder / "synthetic"))))
        estimator = _equipped(grid, options)
        comparison = _comparison(grid, prepared_for(dataset, options), estimator, folder, options)
        return document_of(replace(comparison, synthetic=True).run(), folder)


def _grid(options: dict[str, Any], sources: list[Source]) -> Grid:
    has_gpu = workplace(options).device.type == "cuda"
    return Grid.of(build(StudyOptions, options), given_for(Recipe, options), has_gpu, sources)


def _laid_out(data: PathArg, options: dict[str, Any]) -> tuple[Dataset, Grid]:
    estimates = asks_for_estimates(options) or "estimated" in str(options.get("arms"))
    grid = _grid(options, ["sensor", "estimated"] if estimates else ["sensor"])
    estimates |= any(arm.depth == "estimated" for arm in grid.arms)
    dataset = open_dataset(data, reading := build(DataOptions, options), all_cameras=estimates)
    if any(frame.depth for frame in dataset.frames):
        return dataset, grid
    dataset.require_labels()
    note("there is no sensor depth, so depth is estimated from the pictures")
    return open_dataset(data, reading, all_cameras=True), _grid(options, ["estimated"])


def _equipped(grid: Grid, options: dict[str, Any]) -> Estimator | None:
    """Reach the cluster, and open the estimator if an arm needs one, before any frame is read."""
    if cluster := build(Cluster, options).ray:
        connect(cluster)
    return estimator_for(options) if any(arm.depth == "estimated" for arm in grid.arms) else None


def _comparison(
    grid: Grid,
    data: TrainingData,
    estimator: Estimator | None,
    folder: Path,
    options: dict[str, Any],
) -> Comparison:
    at, cluster = workplace(options), build(Cluster, options).ray
    sources: dict[Source | None, TrainingData] = {None: data}
    if any(arm.depth == "sensor" for arm in grid.arms):
        sources["sensor"] = data
    if estimator:
        sources["estimated"] = with_estimates(data, estimator, at, cluster)
    return Comparison(grid, sources, estimator, folder, at, cluster)
