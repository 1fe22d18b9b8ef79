"""A design under the user's options: its arms, their recipes and the number of seeds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import Recipe, StudyOptions, flag
from rgbdet.config.presets import choose_recipe
from rgbdet.models.build import validate
from rgbdet.storage.cache import fingerprint
from rgbdet.study.analysis.statistics import FEWEST_SEEDS, MOST_SEEDS
from rgbdet.study.design.arms import Arm, arms_of
from rgbdet.study.design.study_file import COLUMN_OPTIONS, Design, default_design, read_design
from rgbdet.study.record import Source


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

        Depth alone has none: without RGB, other frames' depth would test nothing.
        """
        recipe = self.recipe(arm)
        controlled = arm.depth and arm.baseline and recipe.fusion != "depth-only"
        return (arm.row, recipe) if controlled else None

    def seeds(self, folds: int) -> range:
        """The numbers of seeds that the study may end with. Folds are separate runs already."""
        if fixed := self.options.seeds or (1 if folds > 1 else self.design.seeds):
            return range(fixed, fixed + 1)
        return range(FEWEST_SEEDS, MOST_SEEDS + 1)

    @property
    def always_controls(self) -> bool:
        return self.options.control == "always"

    @property
    def changed(self) -> dict[str, str]:
        """The options that depart from a study file."""
        return {flag(name): str(value) for name, value in self.given.items() if self.options.study}

    def job(self, data: object) -> str:
        """The study's identity. Arms and seeds are left out, so that more can be added later."""
        common = {name: value for name, value in self.given.items() if name not in COLUMN_OPTIONS}
        return fingerprint("compare", data, self.design.title, choose_recipe(common, self.has_gpu))
