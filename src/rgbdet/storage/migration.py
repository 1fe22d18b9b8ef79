"""Runs and studies as earlier and later releases stored them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from rgbdet.base.errors import RgbdetError
from rgbdet.base.version import __version__
from rgbdet.storage.files import parsing, read_json

T = TypeVar("T")
RUN_FILE = "run.json"
WEIGHTS_FILE = "model.safetensors"


def read_stored(path: Path, kind: type[T], newest: int, *migrations: Callable[[Any], None]) -> T:
    return parse_stored(read_json(path, dict), path, kind, newest, *migrations)


def parse_stored(
    document: Any, where: Path, kind: type[T], newest: int, *migrations: Callable[[Any], None]
) -> T:
    """The first migration brings format 1 to 2, and so on. `format` stays as it was stored."""
    if isinstance(found := document.get("format"), int) and found > newest:
        cause = f"it has format {found}, and rgbdet {__version__} reads formats up to {newest}"
        raise RgbdetError(where, cause, "Upgrade rgbdet.")
    with parsing(where, f"a {kind.__name__.lower()} of rgbdet", "Copy it again."):
        for migrate in migrations[document["format"] - 1 :]:
            migrate(document)
        return msgspec.convert(document, kind)
