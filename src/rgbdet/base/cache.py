"""Arrays on disk, keyed by the content that they were computed from."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs

from rgbdet.base.files import replacing


def fingerprint(*parts: object) -> str:
    """A hash of arrays (type, shape and every value) and of the `repr` of anything else."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class ArrayCache:
    """A folder of .npy files. Any of them may be deleted at any time."""

    folder: Path

    @classmethod
    def named(cls, name: str) -> ArrayCache:
        """A part of the user's cache: `RGBDET_CACHE`, or the platform's cache folder."""
        root = os.environ.get("RGBDET_CACHE") or platformdirs.user_cache_dir("rgbdet")
        return cls(Path(root) / name)

    def fetch(self, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """The stored array, or `compute()` where there is none or it is cut short."""
        path = self.folder / key[:2] / f"{key}.npy"
        try:
            return np.load(path, allow_pickle=False)
        except (FileNotFoundError, ValueError, EOFError):
            array = compute()
        with replacing(path) as scratch:
            np.save(scratch, array)
        return array
