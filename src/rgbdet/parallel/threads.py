"""Decoding on all cores. The libraries that do it release the GIL."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

WORKERS = min(
    16, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
)


def prefetch_map(
    work: Callable[[T], R], items: Iterable[T], ahead: int = 2 * WORKERS
) -> Iterator[R]:
    """`map` on threads, in order, holding at most `ahead` results that were not yet asked for."""
    with ThreadPoolExecutor(WORKERS) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` consecutive items, the last perhaps shorter."""
    pending = iter(items)
    while chunk := list(islice(pending, size)):
        yield chunk
