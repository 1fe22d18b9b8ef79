"""Folders that rgbdet writes, which never take the place of other work."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path

from rgbdet.base import team
from rgbdet.base.errors import RgbdetError
from rgbdet.base.files import SCRATCH_FILES

MARKER = ".rgbdet"
"""Holds the fingerprint of the job that owns a folder, and keeps the folder out of data sets."""


def _owner(folder: Path) -> str | None:
    """The job that owns `folder`: None if it is free, "" if it holds somebody's files."""
    if (folder / MARKER).is_file():
        contents = [path for path in folder.iterdir() if path.name not in (MARKER, ".lock")]
        return (folder / MARKER).read_text() if contents else None
    taken = folder.is_file() or (folder.is_dir() and any(folder.iterdir()))
    return "" if taken else None


def is_free(folder: Path, job: str) -> bool:
    return _owner(folder) in (None, job)


def require_free(out: str | PathLike[str] | None, job: str | None = None) -> None:
    """Refuse a folder that holds anything but this job's own work. With no job: foreign files."""
    if out is None or (owner := _owner(Path(out))) is None:
        return
    if owner == "" or job not in (None, owner):
        cause = "it holds other work" + (", made from other data or options" if owner else "")
        raise RgbdetError(out, cause, "Choose another --out; nothing was changed.")


def first_free(stem: str, job: str) -> Path:
    """`runs/STEM`, or `runs/STEM-2` and so on: the first that is free or this job's own."""
    names = (Path("runs", f"{stem}-{n}" if n > 1 else stem) for n in itertools.count(1))
    return next(folder for folder in names if is_free(folder, job))


@contextmanager
def claim(out: str | PathLike[str], job: str) -> Iterator[Path]:
    """Hold `out` for one job. The same job may come back to it, though never twice at once."""
    import filelock

    folder = Path(out)
    require_free(folder, job)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise RgbdetError(
            out, "another command is writing to it", "Wait for it, or choose another --out."
        ) from None
    try:
        require_free(folder, job)
        if (folder / MARKER).read_text() != job:
            (folder / MARKER).write_text(job)
        for leftover in folder.glob(SCRATCH_FILES):  # Of a command that was killed as it wrote.
            leftover.unlink()
        yield folder
    finally:
        lock.release()


@contextmanager
def claim_together(out: str | PathLike[str] | None, stem: str, job: str) -> Iterator[Path]:
    """`claim` for a team of processes: its leader holds `out`, or else a folder under `runs`."""
    with ExitStack() as held:
        yield Path(
            team.by_leader(
                lambda: str(held.enter_context(claim(out or first_free(stem, job), job)))
            )
        )
