"""The record of what rgbdet wrote into an output folder, which tells it from the user's work."""

from __future__ import annotations

import hashlib
import itertools
import os
import threading
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from rgbdet.base.errors import RgbdetError
from rgbdet.progress import note

MARKER = ".rgbdet"
"""Holds the fingerprint of the job that owns a folder, and keeps the folder out of datasets."""
MANIFEST_FILE = ".rgbdet-files"
SET_ASIDE_FOLDER = "set-aside"


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 18):
            digest.update(block)
    return digest.hexdigest()


def changed_error(path: Path) -> RgbdetError:
    return RgbdetError(
        path,
        "it was changed or added since rgbdet wrote here, and would be overwritten",
        "Choose another --out, or move the file away.",
    )


class Manifest:
    """One line for each version of each file: its quoted path in the folder, and its SHA-256.

    A line is appended before its file takes its place, so that a kill leaves no file unlisted.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / MANIFEST_FILE
        self._lines: set[str] = set()
        self._version: tuple[int, int] | None = None
        self._lock = threading.Lock()

    @staticmethod
    def above(path: Path) -> Manifest | None:
        """That of the nearest output folder that holds `path`."""
        folders = (f for f in Path(os.path.abspath(path)).parents if (f / MARKER).is_file())
        return next(map(_shared, folders), None)

    def first_changed(self) -> Path | None:
        """A file that rgbdet wrote, and that now holds something else."""
        self._refresh()
        for name in sorted({line.split(" ")[0] for line in self._lines if " " in line}):
            path = self.folder / os.fsdecode(unquote_to_bytes(name))
            if path.is_file() and f"{name} {file_digest(path)}" not in self._lines:
                return path
        return None

    def admit(self, new: Path, path: Path, refuse: bool) -> None:
        """List the file `new` as `path`. The user's work at `path` is set aside, or raises."""
        name = Path(os.path.abspath(path)).relative_to(self.folder)
        quoted = quote(os.fsencode(name.as_posix()))
        line = f"{quoted} {file_digest(new)}"
        present = f"{quoted} {file_digest(path)}" if path.is_file() else line
        with self._lock:
            self._refresh()
            if present != line and present not in self._lines:
                if refuse:
                    raise changed_error(path)
                self._set_aside(name)
            if line not in self._lines:
                with self.path.open("a", encoding="ascii") as file:
                    file.write(f"\n{line}")  # A full disk may have cut the last line short.
                self._lines.add(line)
                self._version = self._stored_version()

    def _set_aside(self, name: Path) -> None:
        names = (f"{SET_ASIDE_FOLDER}-{n}" for n in itertools.count(1))
        home = next(self.folder / n for n in names if not os.path.lexists(self.folder / n / name))
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / MARKER).touch()
        os.rename(self.folder / name, home / name)
        note(f"warning: {name} may hold your changes, so it is kept as {home / name}")

    def _stored_version(self) -> tuple[int, int] | None:
        status = self.path.stat() if self.path.is_file() else None
        return status and (status.st_size, status.st_mtime_ns)

    def _refresh(self) -> None:
        if (version := self._stored_version()) != self._version:
            text = self.path.read_text("ascii", "replace") if version else ""
            self._lines, self._version = set(text.splitlines()), version


_shared = lru_cache(maxsize=8)(Manifest)
