"""A run folder's description. With the weights beside it, it is all that prediction needs."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rgbdet.base.errors import RgbdetError
from rgbdet.base.version import __version__
from rgbdet.config.options import EstimatorOptions, Recipe
from rgbdet.config.presets import OPTIONS_OF_0_3_0
from rgbdet.depth.encoder_spec import EncoderSpec
from rgbdet.depth.units import UnitHints
from rgbdet.models.backbone_specs import BackboneSpec
from rgbdet.models.detectors import HUB, find_detector
from rgbdet.models.fusions import FUSIONS
from rgbdet.storage.files import read_json
from rgbdet.storage.migration import RUN_FILE, parse_stored
from rgbdet.structures import Camera, Category

if TYPE_CHECKING:
    from torch import Tensor

RUN_FORMAT = 4
UNCALIBRATED_THRESHOLD = 0.5


@dataclass(frozen=True)
class Calibration:
    """A line through the scores' logits (Platt 1999). It keeps their order, and so the AP."""

    slope: float = 1.0
    shift: float = 0.0

    def apply(self, scores: Tensor) -> Tensor:
        if self == Calibration():
            return scores
        scores = scores.clamp(1e-7, 1 - 1e-7)
        return (self.slope * (scores / (1 - scores)).log() + self.shift).sigmoid()

    def least_raw_score(self, threshold: Tensor) -> Tensor:
        """A little under the score that `apply` takes to `threshold`."""
        if self.slope <= 0:
            return threshold * 0
        inverse = Calibration(1 / self.slope, -self.shift / self.slope)
        return 0.999 * inverse.apply(threshold) * (threshold > 0)


@dataclass(frozen=True)
class OwnEstimator:
    """What a run's depth came from. file: its copy inside the run; None for a Python function."""

    name: str
    options: EstimatorOptions
    file: str | None


@dataclass(frozen=True)
class Run:
    """What run.json holds.

    encoder: None for a model without depth.
    camera: that of its training frames, if they shared one.
    depth_optional: whether training showed it frames without depth.
    depth_unit: `--depth-unit` as it was given for training.
    dataset_unit: the unit that the training frames' format or camera file stated.
    calibration, threshold: fitted to training frames that were set aside.
    calibrated_on: `held-out` frames, or `trained` ones if none could be spared; None if unknown.
    metrics: of the final weights on the held-out split.
    """

    recipe: Recipe
    backbone: BackboneSpec
    classes: tuple[Category, ...]
    masks: bool
    encoder: EncoderSpec | None = None
    depth_optional: bool = True
    camera: Camera | None = None
    depth_unit: str | float | None = None
    dataset_unit: str | float | None = None
    estimator: OwnEstimator | None = None
    calibration: Calibration = field(default_factory=Calibration)
    threshold: float = UNCALIBRATED_THRESHOLD
    calibrated_on: Literal["held-out", "trained"] | None = None
    data: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    format: int = RUN_FORMAT
    version: str = __version__

    @property
    def unit_hints(self) -> UnitHints:
        return UnitHints(given_in_training=self.depth_unit, of_training_set=self.dataset_unit)

    def is_same(self, other: Run) -> bool:
        return (self.recipe, self.data, self.metrics) == (other.recipe, other.data, other.metrics)


def describe(recipe: Recipe) -> str:
    depth = f", encoding {recipe.encoding}" if FUSIONS[recipe.fusion].uses_depth else ""
    backbone = "" if find_detector(recipe.detector) is HUB else f" on {recipe.backbone}"
    backbone += " (fine-tuned)" * (recipe.detector == "closeup" and recipe.backbone_rate > 0)
    views = f", {recipe.views} augmented views" if recipe.views else ""
    return (
        f"preset {recipe.preset}: {recipe.detector}{backbone}, fusion {recipe.fusion}"
        f"{depth}, {recipe.epochs} epochs ({recipe.steps} steps) at {recipe.size} px{views}"
    )


def _from_format_1(document: Any) -> None:
    recipe = document["recipe"]
    rate = float(recipe["detector"] != "closeup")
    recipe |= {"candidates": 50, "calibration": 0.0, "depth_faults": 0.0, "backbone_rate": rate}


def _from_format_2(document: Any) -> None:
    """It lacks only `EncoderSpec.short_side`, whose default suits it."""


def _from_format_3(document: Any) -> None:
    document["recipe"] |= OPTIONS_OF_0_3_0


def parse_run(document: Any, where: Path) -> Run:
    migrations = _from_format_1, _from_format_2, _from_format_3
    return parse_stored(document, where, Run, RUN_FORMAT, *migrations)


def read_run(folder: Path) -> Run:
    if (folder / RUN_FILE).is_file():
        return parse_run(read_json(folder / RUN_FILE, dict), folder / RUN_FILE)
    if any(folder.glob(f"runs/*/{RUN_FILE}")):
        cure = "Repeat `rgbdet compare` to finish it, or give one of the folders in its runs."
        raise RgbdetError(folder, "it is an unfinished study", cure)
    cause = f"it has no {RUN_FILE}, so it is no finished run" if folder.exists() else "no such run"
    cure = "Give a folder that `rgbdet train` wrote; repeat it to resume."
    raise RgbdetError(folder, cause, cure)
