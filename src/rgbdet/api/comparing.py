"""The main job, `compare`: index, check, split, plan, train, score, judge, report."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, cast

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
    StudyOptions,
    build,
    require_known,
)
from rgbdet.config.presets import OPTIONS_OF_0_3_0
from rgbdet.data.dataset import Dataset, open_dataset
from rgbdet.data.synthetic import write_synthetic
from rgbdet.data.training_data import TrainingData
from rgbdet.estimation.estimator import Estimator
from rgbdet.parallel import distributed
from rgbdet.parallel.ray_cluster import connect
from rgbdet.progress import note
from rgbdet.storage.outputs import EARLIER, claim_on_main_process, require_free
from rgbdet.study.analysis.eval_set import EvalSet, class_groups
from rgbdet.study.analysis.runs import score_arms
from rgbdet.study.analysis.verdicts import featured_arms, judge_arms
from rgbdet.study.design.grid import Grid
from rgbdet.study.record import DataSummary, Source, Study, read_study
from rgbdet.study.report import findings
from rgbdet.study.report.saving import save_study
from rgbdet.study.running.plan import earlier_arms, finished_seeds, plan_jobs
from rgbdet.study.running.robustness import with_robustness
from rgbdet.study.running.train import StudySetup, train_arms
from rgbdet.training.depth_sources import with_estimates
from rgbdet.training.earlier import EarlierData, EarlierWork, fits_0_3_0, holds_job, study_job
from rgbdet.types.generated import CompareKwargs, DemoKwargs, PathArg
from rgbdet.types.results import ArmPlan, CompareResult, StudyPlan

DEMO_RECIPE = {"preset": "quick", "epochs": 12, "size": 192}


def compare(
    data: PathArg, out: PathArg | None = None, **options: Unpack[CompareKwargs]
) -> CompareResult:
    """Train with and without depth, and say whether it helps. The same call resumes.

    Depth is the sensor's, and with `estimator=` an estimate too; without a sensor, an estimate.
    Gives what `rgbdet compare --json` prints: `answer`, `report`, and `arms` with RGB first.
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
    with claim_on_main_process(out, "compare", _job(grid, prepared.digest)) as folder:
        return _run_study(grid, prepared, estimator, folder, options)


def _run_study(
    grid: Grid,
    data: TrainingData,
    estimator: Estimator | None,
    folder: Path,
    options: Mapping[str, Any],
    synthetic: bool = False,
) -> CompareResult:
    # Plan the first seed of each arm and control, on the data with that arm's depth.
    if isinstance(data, EarlierData):  # Every arm keeps the recipe that 0.3.0 began with.
        grid = replace(
            grid, arms=[replace(a, options=OPTIONS_OF_0_3_0 | a.options) for a in grid.arms]
        )
    setup = StudySetup(folder, train_context(options), estimator, build(Cluster, options).ray)
    groups = class_groups(data.classes, grid.design.groups, grid.options.groups)
    sources: dict[Source, TrainingData] = {}
    if any(arm.depth == "sensor" for arm in grid.arms):
        sources["sensor"] = data
    if estimator:
        sources["estimated"] = with_estimates(data, estimator, setup.context, setup.cluster)
    jobs, controls = plan_jobs(grid, data, sources, folder, estimator.name if estimator else "")
    eval_set = EvalSet(data.scored, data.stats, {k: v.scored for k, v in sources.items()}, groups)
    if not eval_set.bootstrap.enough:
        note(findings.TOO_FEW)
    # Finished seeds always count, so that nobody can choose a verdict by leaving some out.
    finished = [finished_seeds(folder, job.arm) for job in jobs]
    seeds = max(grid.seeds, min(filter(None, finished), default=0))

    # Train, score and judge.
    early = [job for job in controls if grid.always_controls or finished_seeds(folder, job.arm)]
    arms = train_arms(setup, jobs + early, seeds)
    arms += earlier_arms(folder, arms, grid.options.metric)
    runs = score_arms(eval_set, arms, folder)
    results = judge_arms(eval_set, arms, runs)

    # An arm that helps must also beat its control. If that is missing, train it and judge again.
    helping = {arm.name for arm in results if arm.verdict == "helps"}
    missing = {job.arm.control for job in jobs if job.arm.name in helping} - runs.keys()
    if late := train_arms(setup, [job for job in controls if job.arm.name in missing], seeds):
        runs |= score_arms(eval_set, late, folder)
        results = judge_arms(eval_set, arms + late, runs)
    results.sort(key=lambda arm: arm.is_control)

    # Report. In distributed training one process writes, and the others wait for it.
    if distributed.is_main_process():
        current = {job.arm.name for job in jobs}
        featured = featured_arms([arm for arm in results if arm.name in current])
        results = with_robustness(setup, jobs, results, featured)
        depths = [str(own.depth) for own in sources.values()]
        depths += [f"the estimator is {estimator.name}"] if estimator else []
        summary = DataSummary(
            data.root.resolve().name, data.format, len(data.train), data.scored_name,
            len(data.scored), eval_set.objects, "; ".join(depths), synthetic, data.notes,
            eval_set.bootstrap.recordings,
        )  # fmt: skip
        study = Study(grid.design.title, summary, results, [], grid.design.published, grid.changed)
        save_study(folder, study, eval_set, runs, featured[0])
    distributed.gather(None)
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
    return {
        "title": grid.design.title,
        "seeds": grid.seeds,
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
    begun = fits_0_3_0(options) and holds_job(out, "demo", lambda: _job(grid, EARLIER + "demo"))
    with claim_on_main_process(out, "demo", _job(grid, EARLIER * begun + "demo")) as folder:
        note(findings.SYNTHETIC)
        dataset = open_dataset(
            distributed.on_main_process(lambda: str(write_synthetic(folder / "synthetic")))
        )
        estimator, prepared = _connect(grid, options), prepared_for(dataset, options)
        prepared = EarlierData.of(prepared) if begun else prepared
        return _run_study(grid, prepared, estimator, folder, options, synthetic=True)


def _job(grid: Grid, digest: str) -> str:
    """The study's identity, which stays that of 0.3.0 if that release began it."""
    if digest.startswith(EARLIER):
        return study_job(digest, grid.design.title, grid.given, grid.has_gpu)
    return grid.job(digest)


def _index(data: PathArg, options: Mapping[str, Any]) -> tuple[Dataset, Grid]:
    # Frames without depth get their intrinsics too, since their depth may be estimated.
    dataset = open_dataset(data, build(DataOptions, options), all_cameras=True)
    if any(frame.depth for frame in dataset.frames):
        estimates = asks_for_estimates(options) or "estimated" in str(options.get("arms"))
        return dataset, _grid(options, ["sensor", "estimated"] if estimates else ["sensor"])
    dataset.require_labels()
    note("there is no sensor depth, so depth is estimated from the pictures")
    return dataset, _grid(options, ["estimated"])


def _grid(options: Mapping[str, Any], sources: list[Source]) -> Grid:
    has_gpu = train_context(options).device.type == "cuda"
    return Grid.of(build(StudyOptions, options), given_for(Recipe, options), has_gpu, sources)


def _connect(grid: Grid, options: Mapping[str, Any]) -> Estimator | None:
    """Reach the cluster, and open the estimator if an arm needs one, before any frame is read."""
    if cluster := build(Cluster, options).ray:
        connect(cluster)
    return estimator_for(options) if any(arm.depth == "estimated" for arm in grid.arms) else None
