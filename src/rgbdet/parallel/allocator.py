"""Reusing freed memory. Without it, a fifth of a training step on a CPU is page faults."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The numbers of mallopt(3)'s parameters.
TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4
KEEPING = {MMAP_MAX: 0, TRIM_THRESHOLD: 2**31 - 1}
# Where glibc's own adjustment ends up once a process has freed large blocks.
USUAL = {MMAP_MAX: 65536, TRIM_THRESHOLD: 64 << 20, MMAP_THRESHOLD: 32 << 20}


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Stop glibc from handing each large block back to the system, and asking for it again."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    library = ctypes.CDLL(None)
    for setting in KEEPING.items():
        library.mallopt(*setting)
    try:
        yield
    finally:
        for setting in USUAL.items():
            library.mallopt(*setting)
        library.malloc_trim(0)
