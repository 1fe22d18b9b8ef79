"""What is wrong with a dataset, gathered so that one pass can report all of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from typing import Literal

from rgbdet.base.errors import RgbdetError
from rgbdet.progress import note

Severity = Literal["error", "warning"]
WARNINGS_SHOWN = 5


@dataclass(frozen=True)
class Problem:
    """An error stops training. A warning does not."""

    severity: Severity
    file: str
    cause: str
    cure: str

    def __str__(self) -> str:
        return f"{self.severity}: {self.file}: {self.cause}. {self.cure}"


@dataclass
class Problems:
    """Problems in the order found, each once."""

    found: dict[Problem, None] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Problem]:
        return iter(self.found)

    def error(self, file: str | PathLike[str], cause: str, cure: str) -> None:
        self.found[Problem("error", str(file), cause, cure)] = None

    def warn(self, file: str | PathLike[str], cause: str, cure: str) -> None:
        self.found[Problem("warning", str(file), cause, cure)] = None

    @contextmanager
    def catching(self, severity: Severity = "error") -> Iterator[None]:
        """Record the block's error, if any, and go on."""
        try:
            yield
        except RgbdetError as error:
            self.found[Problem(severity, error.where, error.cause, error.cure)] = None

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self if problem.severity == "error"]

    def raise_or_warn(self) -> None:
        """Raise the first error. If there is none, print the warnings and forget them."""
        if errors := self.errors:
            first, more = errors[0], len(errors) - 1
            rest = f" `rgbdet check` lists {more} more." if more else ""
            raise RgbdetError(first.file, first.cause, first.cure + rest)
        for problem in list(self)[:WARNINGS_SHOWN]:
            note(str(problem))
        if len(self.found) > WARNINGS_SHOWN:
            note(f"`rgbdet check` lists {len(self.found) - WARNINGS_SHOWN} more warnings.")
        self.found.clear()
