"""A study from checked data to its report: plan, train, score, judge, recommend, save."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace

from rgbdet.config.presets import OPTIONS_OF_0_3_0
from rgbdet.data.training_data import TrainingData
from rgbdet.parallel import distributed
from rgbdet.progress import note
from rgbdet.storage.migration import RUN_FILE
from rgbdet.study.analysis.eval_set import EvalSet, class_groups
from rgbdet.study.analysis.verdicts import featured_arms, judge_arms
from rgbdet.study.design.grid import Grid
from rgbdet.study.record import DataSummary, Source, Study
from rgbdet.study.report import findings
from rgbdet.study.report.saving import save_study
from rgbdet.study.running.folds import Folds
from rgbdet.study.running.plan import PlannedArm, plan_arms
from rgbdet.study.running.robustness import with_robustness
from rgbdet.study.running.schedule import train_until_settled
from rgbdet.study.running.train import StudySetup, Trainer
from rgbdet.training.depth_sources import with_estimates
from rgbdet.training.earlier import EarlierData


def run_study(
    grid: Grid, data: TrainingData, folds: Folds, setup: StudySetup, synthetic: bool = False
) -> None:
    # Plan each arm and control, on the data with that arm's depth.
    if isinstance(data, EarlierData):  # Every arm keeps the recipe that 0.3.0 began with.
        arms = [replace(arm, options=OPTIONS_OF_0_3_0 | arm.options) for arm in grid.arms]
        grid = replace(grid, arms=arms)
    groups = class_groups(data.classes, grid.design.groups, grid.options.groups)
    sources: dict[Source, TrainingData] = {}
    if any(arm.depth == "sensor" for arm in grid.arms):
        sources["sensor"] = data
    if estimator := setup.estimator:
        sources["estimated"] = with_estimates(data, estimator, setup.context, setup.cluster)
    name = estimator.name if estimator else ""
    planned, controls = plan_arms(grid, data, sources, folds, setup.folder, name)
    eval_set = EvalSet(
        folds.scored(data),
        data.stats,
        {source: folds.scored(own) for source, own in sources.items()},
        groups,
        [fold.scored for fold in folds.split(data)] if len(folds) > 1 else (),
    )
    if not eval_set.bootstrap.enough:
        note(findings.TOO_FEW)

    # Train, score and judge.
    with closing(Trainer(setup, [own.first.run for own in planned])) as trainer:
        arms, runs = train_until_settled(trainer, grid, eval_set, planned, controls)
    sequential = len(grid.seeds(len(folds))) > 1
    results = sorted(judge_arms(eval_set, arms, runs, sequential), key=lambda arm: arm.is_control)
    summary = _summary(data, sources, name, planned[0], eval_set, synthetic)
    study = Study(
        grid.design.title, summary, results,
        published=grid.design.published, changed=grid.changed, sequential=sequential,
    )  # fmt: skip
    study = replace(study, model=_model_to_deploy(study, planned, trainer))

    # Report. In distributed training one process writes, and the others wait for it.
    if distributed.is_main_process():
        current = {own.arm.name for own in planned}
        featured = featured_arms([arm for arm in results if arm.name in current])
        results = with_robustness(setup, [own.first for own in planned], results, featured)
        save_study(setup.folder, replace(study, arms=results), eval_set, runs, featured[0])
    distributed.gather(None)


def _model_to_deploy(study: Study, planned: list[PlannedArm], trainer: Trainer) -> str:
    """The best arm's first seed, as the best seed would be chosen by test noise.

    After cross-validation, that arm is trained once more, on all frames.
    """
    best, folder = study.best, trainer.setup.folder
    if study.data.folds == 1:
        return best.runs[0]
    if own := next((own for own in planned if own.arm.name == best.name), None):
        note(f"training the model to deploy, {best.name}, on all frames")
        ((job, _),) = trainer.train([own.final()])
        return job.folder
    # It is an arm of an earlier command, whose recipe is not at hand.
    final = f"{best.runs[0].rpartition('-seed')[0]}-final"
    return final if (folder / final / RUN_FILE).is_file() else best.runs[0]


def _summary(
    data: TrainingData,
    sources: Mapping[Source, TrainingData],
    estimator: str,
    arm: PlannedArm,
    eval_set: EvalSet,
    synthetic: bool,
) -> DataSummary:
    depths = [str(own.depth) for own in sources.values()]
    depths += [f"the estimator is {estimator}"] if estimator else []
    bootstrap, folds = eval_set.bootstrap, len(arm.splits)
    return DataSummary(
        data.root.resolve().name, data.format, len(arm.first.data.train),
        data.scored_name if folds == 1 else "all", len(eval_set.frames), eval_set.objects,
        "; ".join(depths), synthetic, data.notes, bootstrap.recordings, not bootstrap.enough, folds,
    )  # fmt: skip
