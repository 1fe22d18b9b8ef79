"""The entry point. A user's mistake gives one message and a non-zero exit, never a traceback."""

from __future__ import annotations

import contextlib
import gc
import io
import json
import os
import sys
from collections.abc import Iterator
from typing import Any

import msgspec

from rgbdet.base.errors import RgbdetError, needing
from rgbdet.cli import printing
from rgbdet.cli.parser import parse
from rgbdet.parallel import ranks

FAILED, INTERRUPTED = 1, 130


def program() -> int:
    """`main` as a process of its own, which spares it some of the garbage collector's work."""
    gc.set_threshold(50_000)  # Importing PyTorch makes a million objects, and no garbage.
    return main()


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may be in any script.
    try:
        arguments = sys.argv[1:] if arguments is None else arguments
        with needing(" ".join(["rgbdet", *arguments[:1]])):
            return _run(arguments)
    except RgbdetError as error:
        print(f"error: {error}", file=sys.stderr)
    except BrokenPipeError:  # The reader, such as head, left.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        cure = "Check the path, its permissions and the free space; the same command resumes."
        print(f"error: {where}{error.strerror or error}. {cure}", file=sys.stderr)
    except KeyboardInterrupt:
        print("\ninterrupted: the same command resumes", file=sys.stderr)
        return INTERRUPTED
    return FAILED


def _run(arguments: list[str]) -> int:
    command, given = parse(arguments)
    as_json, action = given.pop("json", False), command.action
    if given.pop("dry_run", False) and command.dry_run:
        action = command.dry_run
        given.pop("out", None)
    with contextlib.redirect_stdout(sys.stderr):  # What libraries print must not spoil the result.
        document = action.call(**given)
    if isinstance(document, Iterator):
        (printing.json_list if as_json else action.show)(_quietly(document))
        return 0
    if ranks.is_main_process() and as_json:
        print(json.dumps(msgspec.to_builtins(document), indent=2))
    elif ranks.is_main_process():
        action.show(msgspec.to_builtins(document))
    return FAILED if _has_errors(document) else 0


def _quietly(records: Iterator[Any]) -> Iterator[Any]:
    while True:
        with contextlib.redirect_stdout(sys.stderr):
            record = next(records, None)
        if record is None:
            return
        yield record


def _has_errors(document: Any) -> bool:
    problems = document.get("problems", ()) if isinstance(document, dict) else ()
    return any(problem["severity"] == "error" for problem in problems)
