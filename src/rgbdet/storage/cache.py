"""Arrays on disk, keyed by the content that they were computed from."""

from __future__ import annotations

import contextlib
import io
import math
import os
import re
import stat
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import platformdirs

from rgbdet.base.errors import RgbdetError
from rgbdet.progress import note
from rgbdet.storage.files import atomic_write
from rgbdet.storage.hashing import fingerprint

PARTS = ("features", "depth", "estimates", "frames")
DEFAULT_GIGABYTES = 30
# An entry used this recently belongs to a running job. Dropping it for that job's next one would
# make a job larger than the cache miss every time.
IN_USE_SECONDS = 1800
CHECKSUM_BYTES = 4


def stamp(paths: Iterable[Path]) -> str:
    """Changes when one of these files is moved, written or removed."""
    return fingerprint(*((os.path.abspath(p), p.exists() and p.stat().st_mtime_ns) for p in paths))


def cache_root() -> Path:
    return Path(os.environ.get("RGBDET_CACHE") or platformdirs.user_cache_dir("rgbdet"))


def cache_limit() -> int:
    """In bytes."""
    text = os.environ.get("RGBDET_CACHE_GB") or DEFAULT_GIGABYTES
    try:
        return int(float(text) * 1e9)
    except (ValueError, OverflowError):
        raise RgbdetError("RGBDET_CACHE_GB", f"{text!r} is no number", "Give gigabytes.") from None


def entries(root: Path, part: str) -> Iterator[tuple[Path, os.stat_result]]:
    """Our own files alone, since RGBDET_CACHE may name a folder that holds others.

    An entry is named by a SHA-256, and is longer than a plain .npy file by exactly its checksum.
    """
    for path in root.glob(f"{part}/??/*.npy"):
        if not re.fullmatch("[0-9a-f]{64}", path.stem) or path.parent.name != path.stem[:2]:
            continue
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := path.lstat()).st_mode):
                with path.open("rb") as file:
                    header = file.readline(1024)
                if _entry_size(header) == status.st_size:
                    yield path, status


@lru_cache(maxsize=1024)
def _entry_size(header: bytes) -> int | None:
    """The bytes of an entry that starts with this .npy header; None if it is no such header."""
    with contextlib.suppress(Exception):  # NumPy's parser raises several kinds.
        np.lib.format.read_magic(file := io.BytesIO(header))
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        return file.tell() + math.prod(shape) * dtype.itemsize + CHECKSUM_BYTES
    return None


class _Quota:
    """Keeps a cache within its limit. It recounts at times, since other processes write too."""

    def __init__(self, root: Path, limit: int) -> None:
        self.root, self.limit, self.lock = root, limit, threading.Lock()
        self.granted, self.next_count = 0, 0.0

    def take(self, size: int) -> bool:
        with self.lock:
            if size > self.granted and time.monotonic() >= self.next_count:
                self.granted = self._free(max(size, self.limit // 20))
                if size > self.granted:
                    self.give_up("is full; RGBDET_CACHE_GB raises its limit")
            if fits := size <= self.granted:
                self.granted -= size
            return fits

    def give_up(self, reason: str) -> None:
        if not self.next_count:
            note(f"warning: the cache {self.root} {reason}. Work goes on, more slowly.")
        self.granted, self.next_count = 0, time.monotonic() + IN_USE_SECONDS / 10

    def _free(self, wanted: int) -> int:
        found = [entry for part in PARTS for entry in entries(self.root, part)]
        free = self.limit - sum(status.st_size for _, status in found)
        for path, status in sorted(found, key=lambda entry: entry[1].st_mtime):
            if free >= wanted or (free >= 0 and time.time() - status.st_mtime < IN_USE_SECONDS):
                break
            path.unlink(missing_ok=True)
            free += status.st_size
        return min(free, wanted)


_quota = cache(_Quota)


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(CHECKSUM_BYTES, "little")


@dataclass(frozen=True)
class ArrayCache:
    """A folder of .npy files, each with a checksum at its end. Any may be deleted at any time."""

    folder: Path

    @classmethod
    def named(cls, part: str) -> ArrayCache:
        assert part in PARTS
        return cls(cache_root() / part)

    def fetch(self, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if (array := self.get(key)) is None:
            self.put(key, array := compute())
        return array

    def get(self, key: str) -> np.ndarray | None:
        """None where there is no entry, or a damaged one."""
        try:
            data = (path := self._path(key)).read_bytes()
        except OSError:
            return None
        body = memoryview(data)[:-CHECKSUM_BYTES]
        if not body or _checksum(body) != data[-CHECKSUM_BYTES:]:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return np.load(io.BytesIO(data), allow_pickle=False)

    def put(self, key: str, array: np.ndarray) -> None:
        """Store it if there is room. A cache that cannot be written only costs time."""
        quota, data = _quota(self.folder.parent, cache_limit()), io.BytesIO()
        np.save(data, array)
        data.write(_checksum(data.getvalue()))
        try:
            if quota.take(data.tell()):
                with atomic_write(self._path(key)) as scratch:
                    scratch.write_bytes(data.getbuffer())
        except OSError as error:
            quota.give_up(f"cannot be written ({error.strerror})")

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.npy"
