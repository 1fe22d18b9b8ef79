"""Writes `rgbdet.types.generated`, since type checkers cannot derive a TypedDict from a dataclass.

Run: `make reference`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import Field, fields
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from rgbdet.cli.commands import COMMANDS, OPTION_GROUPS
from rgbdet.config.options import DepthRecipe, Recipe
from rgbdet.config.predicting import PredictOptions
from rgbdet.data.checks.inspection import DepthSummary
from rgbdet.data.checks.problems import Problem
from rgbdet.data.discovery.inventory import Inventory
from rgbdet.study.record import ArmResult, DataSummary, NearDuplicates

TARGET = Path(__file__).parents[1] / "types" / "generated.py"
HEADER = '''"""Keywords and records as TypedDicts. `make reference` writes this file."""

# ruff: noqa: E501
from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

PathArg = str | PathLike[str]
# fmt: off'''

RECORDS = (
    Recipe, DepthRecipe, Problem, Inventory, DepthSummary, ArmResult, DataSummary, NearDuplicates
)  # fmt: skip
"""The dataclasses that results hold as dicts."""
NOT_RETURNED = {"details"}
PATH_METAVARS = {"PATH", "FILE", "DATA", "NAME|FILE"}
NAMES_OR_PATHS = {"backbone", "detector", "estimator", "results"}
IN_PYTHON = {"estimator": " | Callable[..., Any]", "pose": " | Any"}
"""What a keyword takes besides its flag's values."""


def _spell(hint: Any, text: str = "str") -> str:
    """A type as source code, with `text` in place of `str`."""
    origin, args = get_origin(hint), get_args(hint)
    if origin is None:
        return {NoneType: "None", str: text}.get(hint) or hint.__name__
    if origin is Literal:
        return "Literal[" + ", ".join(f'"{value}"' for value in args) + "]"
    if origin in (Union, UnionType):
        return " | ".join(_spell(arg, text) for arg in args)
    if origin is tuple:  # A list serves too, and is what JSON gives.
        return f"Sequence[{_spell(args[0], text)}]"
    return f"{origin.__name__}[{', '.join(map(_spell, args))}]"


def _keyword_type(spec: Field[Any], hint: Any) -> str:
    is_path = spec.metadata["metavar"] in PATH_METAVARS or spec.name in NAMES_OR_PATHS
    spelt = _spell(hint, "PathArg" if is_path else "str").removesuffix(" | None")
    if spec in fields(PredictOptions) and spec.name == "classes":
        spelt += " | Sequence[str]"
    return spelt + IN_PYTHON.get(spec.name, "") + " | None"


def _classes() -> Iterator[str]:
    for kind in OPTION_GROUPS:
        hints = get_type_hints(kind)
        lines = (f"\n    {s.name}: {_keyword_type(s, hints[s.name])}" for s in fields(kind))
        yield f"class {kind.__name__}Kwargs(TypedDict, total=False):{''.join(lines)}"
    for name, command in COMMANDS.items():
        if bases := ", ".join(f"{kind.__name__}Kwargs" for kind in command.options):
            yield f"class {name.title().replace(' ', '')}Kwargs({bases}): ..."
    for kind in RECORDS:
        hints = get_type_hints(kind)
        names = (spec.name for spec in fields(kind) if spec.name not in NOT_RETURNED)
        lines = (f"\n    {name}: {_spell(hints[name])}" for name in names)
        yield f"class {kind.__name__}Dict(TypedDict):{''.join(lines)}"


def source() -> str:
    return "\n\n".join([HEADER, *_classes()]) + "\n"


if __name__ == "__main__":
    TARGET.write_text(source(), "utf-8")
