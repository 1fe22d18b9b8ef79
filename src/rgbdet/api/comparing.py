"""The main job, `compare`: index, check, split, plan, train, score, judge, report."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from typing_extensions import Unpack

from rgbdet.api.options import given_for
from rgbdet.api.reporting import compare_results, document_of
from rgbdet.api.resources import asks_for_estimates, estimator_for, train_context
from rgbdet.api.training import cost_of, prepared_for
from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import (
    TRAINING,
    Cluster,
    DataOptions,
    Logging,
    Recipe,
    Runtime,
    Selection,
    StudyOptions,
    build,
    require_known,
)
from rgbdet.data.dataset import Dataset, open_dataset
from rgbdet.data.splitting.splits import scored_split
from rgbdet.data.synthetic import write_synthetic
from rgbdet.estimation.estimator import Estimator
from rgbdet.parallel import distributed
from rgbdet.parallel.ray_cluster import connect
from rgbdet.progress import note
from rgbdet.storage.outputs import EARLIER, owners, require_free
from rgbdet.study.design.grid import Grid
from rgbdet.study.record import Source, read_study
from rgbdet.study.report import findings
from rgbdet.study.running.folds import DEFAULT_FOLDS, FEWEST_FOR_ONE_SPLIT, choose_folds
from rgbdet.study.running.study import run_study
from rgbdet.study.running.train import StudySetup
from rgbdet.training.earlier import EarlierData, EarlierWork, fits_0_3_0, holds_job, study_job
from rgbdet.training.run_folder import claim_on_main_process
from rgbdet.types.generated import CompareKwargs, DemoKwargs, PathArg
from rgbdet.types.results import ArmPlan, CompareResult, StudyPlan

DEMO_RECIPE = {"preset": "quick", "epochs": 12, "size": 192}


def compare(
    data: PathArg, out: PathArg | None = None, **options: Unpack[CompareKwargs]
) -> CompareResult:
    """Train with and without depth, and say whether it helps. The same call resumes.

    Depth is the sensor's, and with `estimator=` an estimate too; without a sensor, an estimate.
    Gives what `--json` prints: `answer`, `model`, `report`, and `arms` with RGB first.
    """
    require_known(options, *TRAINING, StudyOptions, Cluster)
    require_free(out)
    if build(StudyOptions, options).results:
        return compare_results(data, out, options)

    # Index the files. Which arms there are depends on whether they hold sensor depth.
    dataset, grid = _index(data, options)
    estimator = _connect(grid, options)

    # Check every frame, and split.
    earlier = EarlierWork(out, "compare", lambda old: _job(grid, old.digest), estimator)
    prepared = prepared_for(dataset, options, earlier)
    # A study that began on a single split goes on with it.
    begun = _job(grid, prepared.digest) in owners(out, "compare").values()
    count = grid.options.folds or (1 if begun else _fold_count(dataset, grid, options))
    prepared, folds = choose_folds(prepared, count, required=bool(grid.options.folds))

    # Train, score, judge and report.
    with claim_on_main_process(out, "compare", _job(grid, prepared.digest, len(folds))) as folder:
        run_study(grid, prepared, folds, _setup(folder, estimator, options))
        return document_of(read_study(folder), folder)


def plan_study(data: PathArg, **options: Unpack[CompareKwargs]) -> StudyPlan:
    """The arms that `compare` would train, and their cost. It decodes and downloads nothing."""
    require_known(options, *TRAINING, StudyOptions, Cluster)
    if build(StudyOptions, options).results:
        raise RgbdetError("--dry-run", "with --results nothing is trained", "Leave it out.")
    dataset, grid = _index(data, options)
    arms: list[ArmPlan] = [
        {
            "name": arm.name,
            "slug": arm.slug,
            "depth": arm.depth,
            **cost_of(dataset, grid.recipe(arm), options),
        }
        for arm in grid.arms
    ]
    folds = _fold_count(dataset, grid, options)
    return {
        "title": grid.design.title,
        "seeds": grid.seeds(folds)[0],
        "most_seeds": grid.seeds(folds)[-1],
        "folds": folds,
        "control": "always" if grid.always_controls else "needed",
        "controls": len(set(map(grid.control_of, grid.arms)) - {None}),
        "arms": arms,
    }


def demo(out: PathArg | None = None, **options: Unpack[DemoKwargs]) -> CompareResult:
    """Render a small synthetic set in which depth matters, and `compare` on it."""
    require_known(options, Recipe, Runtime, StudyOptions, Cluster, Logging)
    given = {name: value for name, value in options.items() if value is not None}
    options = cast(DemoKwargs, DEMO_RECIPE | given)
    grid = _grid(options, ["sensor"])
    count = grid.options.folds or 1
    begun = fits_0_3_0(options) and holds_job(out, "demo", lambda: _job(grid, EARLIER + "demo"))
    with claim_on_main_process(out, "demo", _job(grid, EARLIER * begun + "demo", count)) as folder:
        note(findings.SYNTHETIC)
        dataset = open_dataset(
            distributed.on_main_process(lambda: str(write_synthetic(folder / "synthetic")))
        )
        estimator, prepared = _connect(grid, options), prepared_for(dataset, options)
        prepared = EarlierData.of(prepared) if begun else prepared
        prepared, folds = choose_folds(prepared, count, required=True)
        run_study(grid, prepared, folds, _setup(folder, estimator, options), synthetic=True)
        return document_of(read_study(folder), folder)


def _job(grid: Grid, digest: str, folds: int = 1) -> str:
    """The study's identity, which stays that of 0.3.0 if that release began it."""
    if digest.startswith(EARLIER) and folds == 1:
        return study_job(digest, grid.design.title, grid.given, grid.has_gpu)
    return grid.job(digest if folds == 1 else (digest, folds))


def _index(data: PathArg, options: Mapping[str, Any]) -> tuple[Dataset, Grid]:
    reading = build(DataOptions, options)
    dataset = open_dataset(data, reading)
    if any(frame.depth for frame in dataset.frames):
        estimates = asks_for_estimates(options) or "estimated" in str(options.get("arms"))
        grid = _grid(options, ["sensor", "estimated"] if estimates else ["sensor"])
    else:
        dataset.require_labels()
        note("there is no sensor depth, so depth is estimated from the images")
        grid = _grid(options, ["estimated"])
    estimated = any(arm.depth == "estimated" for arm in grid.arms)
    if estimated and not all(frame.depth or frame.camera for frame in dataset.frames):
        # Estimated depth is better with intrinsics, but does not need them.
        with_cameras = open_dataset(data, reading, all_cameras=True)
        if not with_cameras.problems.errors:
            return with_cameras, grid
        dataset.notes.append(
            "frames without depth get no intrinsics, since their camera files are ambiguous; "
            "--camera names the right one"
        )
    return dataset, grid


def _fold_count(dataset: Dataset, grid: Grid, options: Mapping[str, Any]) -> int:
    """By default, a small dataset without a split of its own is cross-validated."""
    reading = build(DataOptions, options)
    unsplit = scored_split(dataset, reading.split) is None
    subset = reading.score_subset or build(Selection, options).subset
    suited = unsplit and len(dataset.frames) < FEWEST_FOR_ONE_SPLIT and not subset
    return grid.options.folds or (DEFAULT_FOLDS if suited and not grid.options.study else 1)


def _setup(folder: Path, estimator: Estimator | None, options: Mapping[str, Any]) -> StudySetup:
    return StudySetup(folder, train_context(options), estimator, build(Cluster, options).ray)


def _grid(options: Mapping[str, Any], sources: list[Source]) -> Grid:
    has_gpu = train_context(options).device.type == "cuda"
    return Grid.of(build(StudyOptions, options), given_for(Recipe, options), has_gpu, sources)


def _connect(grid: Grid, options: Mapping[str, Any]) -> Estimator | None:
    """Reach the cluster, and open the estimator if an arm needs one, before any frame is read."""
    if cluster := build(Cluster, options).ray:
        connect(cluster)
    return estimator_for(options) if any(arm.depth == "estimated" for arm in grid.arms) else None
