"""A design under the user's options: which arms there are, and the run that each makes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rgbdet.base.cache import fingerprint
from rgbdet.base.errors import RgbdetError
from rgbdet.base.outputs import is_free, require_free
from rgbdet.config.options import Recipe, StudyOptions, flag
from rgbdet.config.presets import choose_recipe
from rgbdet.data.training_data import TrainingData
from rgbdet.inference.run import Run
from rgbdet.models.build import validate
from rgbdet.study.design import (
    COLUMN_WAYS,
    Arm,
    Design,
    Source,
    arms_of,
    default_design,
    read_design,
)
from rgbdet.training.plan import job_of, plan
from rgbdet.training.sources import with_borrowed_depth


@dataclass(frozen=True)
class Grid:
    """given: the recipe's options that the user set."""

    design: Design
    arms: list[Arm]
    options: StudyOptions
    given: Mapping[str, Any]
    has_gpu: bool

    @classmethod
    def of(
        cls, options: StudyOptions, given: Mapping[str, Any], has_gpu: bool, sources: list[Source]
    ) -> Grid:
        design = read_design(options.study) if options.study else default_design(given)
        grid = cls(design, arms_of(design, given, options, sources), options, given, has_gpu)
        for arm in grid.arms:
            validate(grid.recipe(arm))
        if not any(arm.baseline for arm in grid.arms):
            cure = "Pick an arm that uses depth."
            raise RgbdetError("--arms", "it leaves nothing to compare", cure)
        return grid

    def recipe(self, arm: Arm) -> Recipe:
        return choose_recipe(arm.options, self.has_gpu)

    def control_of(self, arm: Arm) -> tuple[str, Recipe] | None:
        """Equal for arms that share a control.

        Depth alone has none: with no colour twin inside it, other frames' depth would test nothing.
        """
        recipe = self.recipe(arm)
        controlled = arm.depth and arm.baseline and recipe.fusion != "depth-only"
        return (arm.row, recipe) if controlled else None

    @property
    def seeds(self) -> int:
        return self.options.seeds or self.design.seeds

    @property
    def always_controls(self) -> bool:
        return self.options.control == "always" or not (self.options.control or self.options.study)

    @property
    def changed(self) -> dict[str, str]:
        """The options that depart from a study file."""
        return {flag(name): str(value) for name, value in self.given.items() if self.options.study}

    def job(self, data: object) -> str:
        """Arms and seeds are no part of it, so that more can be added to a finished study."""
        common = {name: value for name, value in self.given.items() if name not in COLUMN_WAYS}
        return fingerprint("compare", data, self.design.title, choose_recipe(common, self.has_gpu))


@dataclass(frozen=True)
class Planned:
    """An arm, its data, and the run of its first seed."""

    arm: Arm
    data: TrainingData
    run: Run

    def seeded(self, offset: int) -> tuple[str, Run]:
        """The run's folder inside the study, and the run."""
        recipe = replace(self.run.recipe, seed=self.run.recipe.seed + offset)
        return f"runs/{self.arm.slug}-seed{recipe.seed}", replace(self.run, recipe=recipe)


def plan_arms(
    grid: Grid, sources: Mapping[Source | None, TrainingData], folder: Path, estimator: str
) -> tuple[list[Planned], list[Planned]]:
    """The arms and their controls. Whatever would stop a later arm stops the study here."""
    arms, controls = [], dict[tuple[str, Recipe], Planned]()
    borrowed: dict[Source, TrainingData] = {}
    for arm in grid.arms:
        data = sources[arm.depth]
        if arm.depth and not data.with_depth(data.scored):
            cause = f"there is no depth to compare with in {data.scored_name}"
            raise RgbdetError(
                data.root, cause, "Name its folder with --depth, or pass --depth none."
            )
        own = Planned(arm, data, plan(data, grid.recipe(arm)))
        if arm.metric == "mask" and not own.run.masks:
            raise RgbdetError(
                "--metric", f"{arm.name} gives no masks on this data", "Use --metric coco."
            )
        if arm.depth and not grid.options.study:
            own = _under_a_free_name(own, folder, Path(estimator).name * (arm.depth == "estimated"))
        name, run = own.seeded(0)
        require_free(folder / name, job_of(run))
        if arm.depth and (key := grid.control_of(arm)):
            if key not in controls:
                lent = borrowed[arm.depth] = borrowed.get(arm.depth) or with_borrowed_depth(data)
                control = replace(own.arm.renamed("control"), depth="borrowed")
                controls[key] = Planned(
                    control, lent, replace(run, data=run.data | {"digest": lent.digest})
                )
            own = replace(own, arm=replace(own.arm, control=controls[key].arm.name))
        arms.append(own)
    return arms, list(controls.values())


def _under_a_free_name(planned: Planned, folder: Path, estimator: str) -> Planned:
    """Another fusion, encoding or estimator joins a finished study as an arm of its own."""
    name, run = planned.seeded(0)
    if is_free(folder / name, job_of(run)):
        return planned
    words = f"{run.recipe.fusion} {run.recipe.encoding} {estimator}".strip()
    return replace(planned, arm=planned.arm.renamed(words))
