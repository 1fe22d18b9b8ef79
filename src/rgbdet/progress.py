"""Progress and notes, always on standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sized
from typing import TypeVar

from tqdm import tqdm

from rgbdet.parallel import ranks

T = TypeVar("T")
BAR = "{desc}: {percentage:3.0f}% |{bar:20}| {n}/{total}, {remaining} left"
COUNT = "{desc}: {n}, {rate_fmt}"


def note(message: str) -> None:
    if ranks.is_main_process():
        tqdm.write(message, file=sys.stderr)


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Iterate with a bar that shows the time left. Quick loops stay silent, and logs stay short."""
    live = sys.stderr.isatty()
    return tqdm(
        items,
        desc=label,
        total=total,
        file=sys.stderr,
        disable=not ranks.is_main_process(),
        delay=1 if live else 5,
        mininterval=0.2 if live else 15,
        maxinterval=60,
        smoothing=0.05,
        bar_format=(BAR if total or isinstance(items, Sized) else COUNT) + ("" if live else "\n"),
    )
