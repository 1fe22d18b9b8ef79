"""Reading files within stated limits, and writing them whole or not at all."""

from __future__ import annotations

import json
import os
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import msgspec

from rgbdet.base.errors import RgbdetError, explaining
from rgbdet.storage.manifest import Manifest

MAX_PIXELS = 80_000_000
MAX_FRAME_BYTES = 1 << 30
MAX_LABEL_BYTES = 4 << 30
MAX_SMALL_BYTES = 16 << 20
SCRATCH_FILES = f".{'[0-9a-f]' * 32}.part*"


def require_file(path: Path, limit: int) -> None:
    """Refuse a file that is missing or larger than `limit` bytes, without opening it."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        status = None
    if status is None or not stat.S_ISREG(status.st_mode):
        raise RgbdetError(path, "no such file", "Check the path.")
    if (size := status.st_size) > limit:
        raise RgbdetError(
            path,
            f"{size >> 20:,} MB is over the limit of {limit >> 20:,} MB for this kind of file",
            "Check that it is the right file, or split it.",
        )


def require_pixels(path: str | Path, height: int, width: int) -> None:
    """Refuse an image by its declared size, before memory is allocated for it."""
    if not 0 < height * width <= MAX_PIXELS or height < 0:
        raise RgbdetError(
            path,
            f"{width}x{height} pixels is outside the limit of 1 to {MAX_PIXELS:,} pixels",
            "Scale the image down or cut it into tiles.",
        )


def parsing(
    path: str | Path, what: str, cure: str = "Save or copy it again."
) -> AbstractContextManager[None]:
    """Turn whatever a parser raises on a damaged file into one message that names the file."""
    return explaining(path, f"not readable as {what}", cure)


def read_text(path: Path, limit: int = MAX_SMALL_BYTES) -> str:
    """The file's text, from UTF-8, -16 or -32, with or without a byte order mark."""
    require_file(path, limit)
    with parsing(path, "text", "Save it as UTF-8."):
        raw = path.read_bytes()
        return raw.decode(json.detect_encoding(raw))


def read_json(path: Path, schema: Any = Any, limit: int = MAX_LABEL_BYTES) -> Any:
    """Parse a JSON file and check it against `schema`, a type that msgspec understands."""
    with parsing(path, "the expected JSON", "Repair the file or export it again."):
        return msgspec.json.decode(read_text(path, limit), type=schema, strict=False)


def read_yaml(path: Path) -> Any:
    """The first document, as lists, dicts and strings: no tag builds an object, `no` stays text."""
    import yaml

    # OpenCV's first line, `%YAML:1.0`, is not valid YAML.
    text = read_text(path).removeprefix("%YAML:1.0")
    with parsing(path, "YAML", "Repair the file."):
        return next(yaml.load_all(text, Loader=yaml.BaseLoader), None)


def read_xml(path: Path) -> ElementTree.Element:
    """The root element. A file that declares entities is refused, so none is ever expanded."""
    require_file(path, MAX_SMALL_BYTES)
    with parsing(path, "XML", "Repair the file, or save it again from the labelling tool."):
        raw = path.read_bytes()
        if b"<!ENTITY" in raw.replace(b"\0", b""):
            raise ValueError("it declares entities")
        return ElementTree.fromstring(raw)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has written it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part{path.suffix}")
    try:
        yield scratch
        os.replace(scratch, path)
    except OSError as error:
        if error.filename in (None, str(scratch)):
            error.strerror = error.strerror or f"it could not be written ({error})"
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, draft: bool = False) -> Iterator[Path]:
    """`atomic_write` for an output file. In an output folder, the user's work is never lost.

    A file there that rgbdet did not write as it stands is moved aside. A `draft` is a file that
    users are meant to correct: it stays where it is, and the write is refused.
    """
    with atomic_write(path) as scratch:
        yield scratch
        if not path.match(SCRATCH_FILES) and (manifest := Manifest.above(path)):
            manifest.admit(scratch, path, refuse=draft)


@contextmanager
def replacing_files(folder: Path) -> Iterator[Path]:
    """`replacing` for a library that writes several files: yield a scratch folder for them."""
    folder.mkdir(parents=True, exist_ok=True)
    with (
        explaining(folder, "it could not be written", "Check the free disk space."),
        tempfile.TemporaryDirectory(prefix=".", dir=folder) as name,
    ):
        yield Path(name)
        for file in [path for path in Path(name).rglob("*") if path.is_file()]:
            with replacing(folder / file.relative_to(name)) as scratch:
                file.rename(scratch)


def write_text(path: Path, text: str, draft: bool = False) -> None:
    with replacing(path, draft) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, document: Any, indent: int = 2) -> None:
    """Write dicts, lists and dataclasses. A negative `indent` packs them tightly."""
    write_text(path, msgspec.json.format(msgspec.json.encode(document), indent=indent).decode())
