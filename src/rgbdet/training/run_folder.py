"""The output folder of a training job, which all its processes share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path

from rgbdet.parallel import distributed
from rgbdet.storage.outputs import claim


@contextmanager
def claim_on_main_process(out: str | PathLike[str] | None, stem: str, job: str) -> Iterator[Path]:
    """`claim` for training, which resumes. Rank 0 holds `out`, or else a folder under `runs`."""
    with ExitStack() as held:

        def hold() -> str:
            return str(held.enter_context(claim(out, job, stem, resumes=True)))

        yield Path(distributed.on_main_process(hold))
