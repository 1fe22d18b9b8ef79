"""The training jobs of a study, and what its folder already holds."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import Metric, Recipe
from rgbdet.data.training_data import TrainingData
from rgbdet.inference.run import Run
from rgbdet.storage.migration import RUN_FILE
from rgbdet.storage.outputs import is_free, require_free
from rgbdet.study.design.arms import Arm
from rgbdet.study.design.grid import Grid
from rgbdet.study.record import STUDY_FILE, Source, read_study
from rgbdet.study.running.folds import Folds
from rgbdet.training.depth_sources import with_borrowed_depth
from rgbdet.training.identity import run_identity
from rgbdet.training.plan import plan


@dataclass(frozen=True)
class TrainingJob:
    """One run to train. part: what tells it from its arm's other runs, such as `seed 0`."""

    arm: Arm
    data: TrainingData
    run: Run
    part: str

    @property
    def folder(self) -> str:
        """Inside the study's folder."""
        return f"runs/{self.arm.slug}-{self.part.replace(', ', '-').replace(' ', '')}"

    @property
    def label(self) -> str:
        return f"{self.arm.name}, {self.part}"

    def is_finished(self, study: Path) -> bool:
        return (study / self.folder / RUN_FILE).is_file()


@dataclass(frozen=True)
class PlannedArm:
    """data: with this arm's depth. splits: the data and the run of each fold's first seed."""

    arm: Arm
    recipe: Recipe
    data: TrainingData
    folds: Folds
    splits: list[tuple[TrainingData, Run]]

    def jobs(self, repeat: int) -> list[TrainingJob]:
        """Of its seed with this index. Folds get seeds of their own, to be independent runs."""
        jobs, count = [], len(self.splits)
        for fold, (data, run) in enumerate(self.splits):
            seed = run.recipe.seed + repeat * count + fold
            part = f"seed {seed}" + (f", fold {fold}" if count > 1 else "")
            seeded = replace(run, recipe=replace(run.recipe, seed=seed))
            jobs.append(TrainingJob(self.arm, data, seeded, part))
        return jobs

    @cached_property
    def first(self) -> TrainingJob:
        return self.jobs(0)[0]

    def final(self) -> TrainingJob:
        """After cross-validation, the run on all frames."""
        data = self.folds.whole(self.data)
        return TrainingJob(self.arm, data, plan(data, self.recipe), "final")

    def with_runs(self, seeds: int) -> Arm:
        return replace(self.arm, runs=[job.folder for n in range(seeds) for job in self.jobs(n)])

    def finished_seeds(self, study: Path) -> int:
        """Up to the last seed that has a finished run."""
        pattern = re.compile(rf"{re.escape(self.arm.slug)}-seed(\d+)(-fold\d+)?")
        names = (pattern.fullmatch(path.parent.name) for path in study.glob(f"runs/*/{RUN_FILE}"))
        offsets = (int(name[1]) - self.recipe.seed for name in names if name)
        return max(offsets, default=-1) // len(self.splits) + 1


def plan_arms(
    grid: Grid,
    rgb: TrainingData,
    sources: Mapping[Source, TrainingData],
    folds: Folds,
    folder: Path,
    estimator: str,
) -> tuple[list[PlannedArm], list[PlannedArm]]:
    """The arms, and their controls. What would stop one run stops the study here."""
    planned, controls = [], dict[tuple[str, Recipe], PlannedArm]()
    # Arms on the same data share these objects, and so what is cached on them.
    split = {data: folds.split(data) for data in {rgb, *sources.values()}}
    borrowed: dict[TrainingData, TrainingData] = {}
    for arm in grid.arms:
        data, recipe = sources[arm.depth] if arm.depth else rgb, grid.recipe(arm)
        if arm.depth and not data.with_depth(folds.scored(data)):
            cause = f"there is no depth to compare with in {data.scored_name}"
            cure = "Name its folder with --depth, or pass --depth none."
            raise RgbdetError(data.root, cause, cure)
        own = PlannedArm(arm, recipe, data, folds, [(d, plan(d, recipe)) for d in split[data]])
        run = own.first.run
        if arm.metric == "mask" and not run.masks:
            cause = f"{arm.name} gives no masks on this data"
            raise RgbdetError("--metric", cause, "Use --metric coco.")
        taken = not is_free(folder / own.first.folder, run_identity(run))
        if arm.depth and taken and not grid.options.study:
            # Another fusion, encoding or estimator joins a finished study as an arm of its own.
            source = Path(estimator).name if arm.depth == "estimated" else ""
            words = f"{run.recipe.fusion} {run.recipe.encoding} {source}".strip()
            own = replace(own, arm=arm.renamed(words))
        require_free(folder / own.first.folder, run_identity(run))
        if key := grid.control_of(arm):
            controls[key] = controls.get(key) or _control(own, borrowed)
            own = replace(own, arm=replace(own.arm, control=controls[key].arm.name))
        planned.append(own)
    return planned, list(controls.values())


def _control(of: PlannedArm, borrowed: dict[TrainingData, TrainingData]) -> PlannedArm:
    splits = []
    for data, run in of.splits:
        other = borrowed[data] = borrowed.get(data) or with_borrowed_depth(data)
        splits.append((other, replace(run, data=run.data | {"digest": other.digest})))
    return replace(of, arm=replace(of.arm.renamed("control"), depth="borrowed"), splits=splits)


def earlier_arms(folder: Path, current: list[Arm], metric: Metric | None) -> list[Arm]:
    """The other arms that the folder holds. They stay, and count in the Bonferroni correction."""
    if not (folder / STUDY_FILE).is_file():
        return []
    names = {arm.name for arm in current}
    # A row is judged by one metric, which this command may have changed.
    metrics = {arm.row: arm.metric for arm in current}
    return [
        Arm(
            a.name, a.row, a.column, a.baseline, {}, metrics.get(a.row, metric or a.metric),
            a.depth, a.control, a.runs,
        )
        for a in read_study(folder).arms
        if a.name not in names
    ]  # fmt: skip
