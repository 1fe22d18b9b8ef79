"""An exported file ends in its own checksum, which shows whether it was changed since."""

from __future__ import annotations

import hashlib
import itertools
from pathlib import Path

import onnx

from rgbdet.progress import note
from rgbdet.storage.manifest import changed_error

KEY = "rgbdet_sha256"


def _trailer(body: bytes) -> bytes:
    """Protocol buffers merge when concatenated, so this adds one entry to the metadata."""
    entry = onnx.StringStringEntryProto(key=KEY, value=hashlib.sha256(body).hexdigest())
    return bytes(onnx.ModelProto(metadata_props=[entry]).SerializeToString())


def append_checksum(path: Path) -> None:
    trailer = _trailer(path.read_bytes())
    with path.open("ab") as file:
        file.write(trailer)


def require_unchanged(path: Path) -> bool:
    """Refuse a file that fails its checksum. False if it has none, like those of 0.3.0."""
    data, length = path.read_bytes(), len(_trailer(b""))
    if KEY.encode() not in data:
        return False
    if data[-length:] != _trailer(data[:-length]):
        raise changed_error(path)
    return True


def keep_if_unverified(path: Path) -> None:
    """Before `path` is replaced: a file with no checksum may hold the user's changes."""
    if path.is_file() and not require_unchanged(path):
        names = (path.with_stem(f"{path.stem}-old-{n}") for n in itertools.count(1))
        kept = path.rename(next(name for name in names if not name.exists()))
        note(f"warning: {path} may hold your changes, so it is kept as {kept}")
