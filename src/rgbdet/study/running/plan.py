"""The training jobs of a study, and what its folder already holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import Metric, Recipe
from rgbdet.data.training_data import TrainingData
from rgbdet.inference.run import RUN_FILE, Run
from rgbdet.storage.outputs import is_free, require_free
from rgbdet.study.design.arms import Arm
from rgbdet.study.design.grid import Grid
from rgbdet.study.record import STUDY_FILE, Source, read_study
from rgbdet.training.depth_sources import with_borrowed_depth
from rgbdet.training.identity import run_identity
from rgbdet.training.plan import plan


@dataclass(frozen=True)
class TrainingJob:
    """One run to train: one seed of an arm, on its data."""

    arm: Arm
    data: TrainingData
    run: Run

    @property
    def folder(self) -> str:
        """Inside the study's folder."""
        return f"runs/{self.arm.slug}-seed{self.run.recipe.seed}"

    def later_seed(self, offset: int) -> TrainingJob:
        recipe = replace(self.run.recipe, seed=self.run.recipe.seed + offset)
        return replace(self, run=replace(self.run, recipe=recipe))


def plan_jobs(
    grid: Grid,
    rgb: TrainingData,
    sources: Mapping[Source, TrainingData],
    folder: Path,
    estimator: str,
) -> tuple[list[TrainingJob], list[TrainingJob]]:
    """The first seed of each arm, and of each control. What would stop one stops the study here."""
    jobs, controls = [], dict[tuple[str, Recipe], TrainingJob]()
    borrowed: dict[Source, TrainingData] = {}
    for arm in grid.arms:
        data = sources[arm.depth] if arm.depth else rgb
        if arm.depth and not data.with_depth(data.scored):
            cause = f"there is no depth to compare with in {data.scored_name}"
            cure = "Name its folder with --depth, or pass --depth none."
            raise RgbdetError(data.root, cause, cure)
        run = plan(data, grid.recipe(arm))
        job = TrainingJob(arm, data, run)
        if arm.metric == "mask" and not run.masks:
            cause = f"{arm.name} gives no masks on this data"
            raise RgbdetError("--metric", cause, "Use --metric coco.")
        if (
            arm.depth
            and not grid.options.study
            and not is_free(folder / job.folder, run_identity(run))
        ):
            # Another fusion, encoding or estimator joins a finished study as an arm of its own.
            source = Path(estimator).name if arm.depth == "estimated" else ""
            words = f"{run.recipe.fusion} {run.recipe.encoding} {source}".strip()
            job = replace(job, arm=arm.renamed(words))
        require_free(folder / job.folder, run_identity(run))
        if arm.depth and (key := grid.control_of(arm)):
            if key not in controls:
                other = borrowed[arm.depth] = borrowed.get(arm.depth) or with_borrowed_depth(data)
                control = replace(job.arm.renamed("control"), depth="borrowed")
                run = replace(run, data=run.data | {"digest": other.digest})
                controls[key] = TrainingJob(control, other, run)
            job = replace(job, arm=replace(job.arm, control=controls[key].arm.name))
        jobs.append(job)
    return jobs, list(controls.values())


def finished_seeds(folder: Path, arm: Arm) -> int:
    return len(list(folder.glob(f"runs/{arm.slug}-seed[0-9]*/{RUN_FILE}")))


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
