"""A study file: a grid whose rows and columns each set some options."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from rgbdet.base.errors import RgbdetError, suggest
from rgbdet.config.options import Count, Metric, Recipe, StudyOptions, build, require_known
from rgbdet.storage.files import parsing, read_text
from rgbdet.study.record import Published

NAMED = Path(__file__).parents[1] / "named"
NOT_OPTIONS = ("name", "metric", "depth")
COLUMN_OPTIONS = ("fusion", "encoding")
LENGTHS = ("epochs", "steps")


class Design(msgspec.Struct, forbid_unknown_fields=True):
    """A study file. Rows and columns hold a `name` and options; a row may set its own `metric`.

    A column with depth gives an arm for each source of it, or for the one that its `depth` names.
    seeds: None adds seeds while the answer is open.
    """

    title: str
    columns: list[dict[str, Any]]
    rows: list[dict[str, Any]] = msgspec.field(default_factory=lambda: [{"name": ""}])
    recipe: dict[str, Any] = {}
    metric: Metric = "coco"
    seeds: Count | None = 3
    groups: dict[str, list[str]] = {}
    published: list[Published] = []


def named_studies() -> list[str]:
    return sorted(path.stem for path in NAMED.glob("*.toml"))


def default_design(given: Mapping[str, Any]) -> Design:
    """RGB against RGB-D. The two differ in the fusion and in nothing else."""
    if given.get("fusion") == "none":
        raise RgbdetError(
            "--fusion", "none is the arm that depth is compared with", "Name another."
        )
    columns = [{"name": "RGB", "fusion": "none"}, {"name": "RGB-D"}]
    return Design("Does depth help?", columns, seeds=None)


def _document(path: Path) -> dict[str, Any]:
    """With `extends`, laid over that named study. Its recipe then acts as a command's options."""
    own = msgspec.toml.decode(read_text(path))
    if (name := own.pop("extends", None)) is None:
        return own
    if name not in named_studies():
        cure = suggest(str(name), named_studies())
        raise RgbdetError(path, f"it extends {name!r}, which is no named study", cure)
    base, recipe = _document(NAMED / f"{name}.toml"), dict(own.get("recipe", {}))
    replaced = {*recipe, *(LENGTHS if recipe.keys() & LENGTHS else ())} - {*COLUMN_OPTIONS}
    for part in (base["recipe"], *base["rows"], *base["columns"]):
        for key in replaced:
            part.pop(key, None)
    recipe = {key: value for key, value in recipe.items() if value != "default"}
    return base | own | {"recipe": base["recipe"] | recipe}


def read_design(study: str) -> Design:
    path = NAMED / f"{study}.toml" if study in named_studies() else Path(study)
    if not path.is_file():
        cure = f"{suggest(study, named_studies())} Or give a TOML file."
        raise RgbdetError("--study", f"{study!r} is no study and no file", cure)
    with parsing(path, "a study", "See the named studies for its form."):
        design = msgspec.convert(_document(path), Design)
        if not design.columns or not all(
            isinstance(p.get("name"), str) for p in design.rows + design.columns
        ):
            raise ValueError("it needs columns, and each row and column a name")
        if any(
            column.get("depth") not in (None, "sensor", "estimated") for column in design.columns
        ):
            raise ValueError("a column's depth is sensor or estimated")
    for part in (design.recipe, *design.rows, *design.columns):
        options = {key: value for key, value in part.items() if key not in NOT_OPTIONS}
        require_known(options, Recipe, where=str(path))
        build(Recipe, options, str(path))
        build(StudyOptions, {"metric": part.get("metric")}, str(path))
    return design
