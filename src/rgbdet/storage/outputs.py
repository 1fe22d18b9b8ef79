"""Folders that rgbdet writes, which never take the place of other work."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from rgbdet.base.errors import RgbdetError
from rgbdet.storage.files import SCRATCH_FILES
from rgbdet.storage.manifest import MANIFEST_FILE, MARKER, Manifest, changed_error

LOCK_FILE = ".lock"
EARLIER = "0.3.0:"
"""Starts the identity of a job that 0.3.0 or an earlier release began."""


def _owner(folder: Path) -> str | None:
    """The job that owns `folder`: None if it is free, "" if it holds somebody's files."""
    if (folder / MARKER).is_file():
        contents = set(os.listdir(folder)) - {MARKER, MANIFEST_FILE, LOCK_FILE}
        text = (folder / MARKER).read_text()
        # Only the markers of 0.3.0 and earlier lack the newline.
        job = text.strip() if text.endswith("\n") or not text else EARLIER + text
        return job if contents else None
    taken = folder.is_file() or (folder.is_dir() and any(folder.iterdir()))
    return "" if taken else None


def owners(out: str | PathLike[str] | None, stem: str) -> dict[Path, str]:
    """The jobs that own `out`, or else the default folders of `stem`."""
    folders = [Path(out)] if out else sorted(Path("runs").glob(f"{stem}*"))
    return {folder: owner for folder in folders if (owner := _owner(folder))}


def is_free(folder: Path, job: str) -> bool:
    return _owner(folder) in (None, job)


def require_free(out: str | PathLike[str] | None, job: str | None = None) -> None:
    """Refuse a folder that holds any work but this job's. With no job: anyone else's files."""
    if out is None or (owner := _owner(Path(out))) is None:
        return
    if owner == "" or (job is not None and owner != job):
        cause = "it holds other work"
        if owner:
            also = "by an earlier release" if owner.startswith(EARLIER) else "from other weights"
            cause += f", made from other data or options, or {also}"
        raise RgbdetError(out, cause, "Choose another --out; nothing was changed.")


def _is_unchanged(folder: Path) -> bool:
    """Without a manifest, as 0.3.0 left its folders, that cannot be known."""
    manifest = Manifest(folder)
    return _owner(folder) is None or (manifest.path.is_file() and not manifest.first_changed())


def _first_free(stem: str, job: str, resumes: bool) -> Path:
    """`runs/STEM`, or `runs/STEM-2` and so on: the first that this job may write to."""
    begun = [folder for folder, owner in owners(None, stem).items() if resumes and owner == job]
    numbered = (Path("runs", f"{stem}-{n}" if n > 1 else stem) for n in itertools.count(1))
    folders = itertools.chain(begun, numbered)
    return next(f for f in folders if is_free(f, job) and (resumes or _is_unchanged(f)))


@contextmanager
def claim(
    out: str | PathLike[str] | None, job: str, stem: str = "", resumes: bool = False
) -> Iterator[Path]:
    """Hold `out`, or else a folder `runs/STEM`, for one job, which may return to it later.

    A job that `resumes` needs its folder whatever the user changed there. Any other would write
    all its files again, and is refused if one of them was changed.
    """
    import filelock

    folder = Path(out) if out else _first_free(stem, job, resumes)
    require_free(folder, job)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    lock = filelock.FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        cure = "Wait for it, or choose another --out."
        raise RgbdetError(folder, "another command is writing to it", cure) from None
    try:
        require_free(folder, job)
        if not resumes and (changed := Manifest(folder).first_changed()):
            raise changed_error(changed)
        if _owner(folder) != job:
            (folder / MARKER).write_text(f"{job}\n")
        for leftover in folder.glob(SCRATCH_FILES):  # Of a command that was killed as it wrote.
            leftover.unlink()
        yield folder
    finally:
        lock.release()
