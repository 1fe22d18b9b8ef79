"""The one exception that stands for a user's mistake."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from typing import TypeVar

from rgbdet.base.installs import CURES

T = TypeVar("T")


class RgbdetError(Exception):
    """Something the user can put right: the file or option at fault, the cause and the cure."""

    def __init__(self, where: str | PathLike[str], cause: str, cure: str) -> None:
        super().__init__(str(where), cause, cure)
        self.where, self.cause, self.cure = str(where), cause, cure

    def __str__(self) -> str:
        return f"{self.where}: {self.cause}. {self.cure}"


class PartlyDone(RgbdetError):
    """Some frames failed. The results of the others stand."""


@contextmanager
def needing(purpose: str | PathLike[str]) -> Iterator[None]:
    """Turn the import of a library that this install lacks into the install that has it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (library := (error.name or "").partition(".")[0]) not in CURES:
            raise
        cause = f"it needs {library}, which is not installed"
        raise RgbdetError(purpose, cause, CURES[library]) from None


@contextmanager
def explaining(where: str | PathLike[str], cause: str, cure: str) -> Iterator[None]:
    """Turn whatever a library raises into one message, with the start of its own in brackets."""
    try:
        with needing(where):
            yield
    except (RgbdetError, MemoryError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:300] or type(error).__name__
        raise RgbdetError(where, f"{cause} ({detail})", cure) from error


def nearest(name: str, known: Iterable[str]) -> str:
    """A question about the name that was probably meant, if any, to start a cure with."""
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f"Did you mean {close[0]}? " if close else ""


def suggest(name: str, known: Iterable[str]) -> str:
    """The cure for a misspelt name: its nearest neighbour, then all the names."""
    names = list(known)
    return f"{nearest(name, names)}Choose from: {', '.join(names)}."


def choose(table: Mapping[str, T], name: str, option: str) -> T:
    """Look `name` up in `table`, or explain what `option` accepts."""
    if name not in table:
        raise RgbdetError(option, f"unknown value {name!r}", suggest(name, table))
    return table[name]
