"""A run folder's description. With the weights beside it, it is all that prediction needs."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from rgbdet.base.errors import RgbdetError
from rgbdet.base.files import parsing, read_json
from rgbdet.base.version import __version__
from rgbdet.config.options import Recipe
from rgbdet.depth.encoder import Encoder
from rgbdet.models.backbones import BackboneSpec
from rgbdet.structures import Camera, Category

T = TypeVar("T")

RUN_FORMAT = 1
RUN_FILE, WEIGHTS_FILE = "run.json", "model.safetensors"


@dataclass(frozen=True)
class Run:
    """What run.json holds.

    encoder: None for a model without depth.
    camera: that of its training frames, if they shared one.
    depth_optional: whether training showed it frames without depth.
    depth_unit: `--depth-unit` as it was given for training.
    metrics: of the final weights on the held-out split.
    """

    recipe: Recipe
    backbone: BackboneSpec
    classes: tuple[Category, ...]
    masks: bool
    encoder: Encoder | None = None
    depth_optional: bool = True
    camera: Camera | None = None
    depth_unit: str | float | None = None
    data: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    format: int = RUN_FORMAT
    version: str = __version__


def read_versioned(path: Path, kind: type[T], newest: int) -> T:
    """A stored run or study, unless a later release wrote it in a format that this one lacks."""
    document = read_json(path, dict)
    if isinstance(found := document.get("format"), int) and found > newest:
        cause = f"it has format {found}, and rgbdet {__version__} reads formats up to {newest}"
        raise RgbdetError(path, cause, "Upgrade rgbdet.")
    with parsing(path, f"a {kind.__name__.lower()} of rgbdet", "Copy it again."):
        return msgspec.convert(document, kind)


def read_run(folder: Path) -> Run:
    if (folder / RUN_FILE).is_file():
        return read_versioned(folder / RUN_FILE, Run, RUN_FORMAT)
    inside = sorted(folder.glob(f"runs/*/{RUN_FILE}"))
    if inside:
        raise RgbdetError(
            folder, "it is a study", f"Give one of its runs, such as {inside[0].parent}."
        )
    cause = f"it has no {RUN_FILE}, so it is no finished run" if folder.exists() else "no such run"
    raise RgbdetError(
        folder, cause, "Give a folder that `rgbdet train` wrote; repeat it to resume."
    )
