"""Spreading work over a Ray cluster. Its machines must see the same files under the same paths."""

from __future__ import annotations

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

from rgbdet.base import team
from rgbdet.base.errors import RgbdetError, explaining
from rgbdet.base.extras import optional
from rgbdet.base.threads import WORKERS

C = TypeVar("C")
T = TypeVar("T")
R = TypeVar("R")

RETRIES = 5


@cache
def connect(address: str) -> Any:
    """The `ray` module, connected. `local` starts a cluster that only this machine can reach."""
    if team.size() > 1:
        raise RgbdetError("--ray", "this is already a team of processes", "Leave out torchrun.")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Binds to loopback.
    ray = optional("ray", "ray", "--ray")
    own = {"include_dashboard": False, "num_cpus": WORKERS} if address == "local" else {}
    if not ray.is_initialized():
        with explaining("--ray", "no cluster answers", "Check the address, or use --ray local."):
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)
    return ray


def spread(
    work: Callable[[C, T], R], common: C, items: Iterable[T], address: str | None
) -> Iterator[R]:
    """`work(common, item)` for each item, in order; here if there is no `address`.

    Each call takes one GPU where the cluster has some, and else one core. A call whose worker
    dies is repeated, so it must be able to resume.
    """
    if address is None:
        yield from (work(common, item) for item in items)
        return
    ray = connect(address)
    resources = ray.cluster_resources()
    gpus = int(resources.get("GPU", 0))
    task = ray.remote(num_cpus=1, num_gpus=min(gpus, 1), max_retries=RETRIES)(_on_worker)
    settings = {name: value for name, value in os.environ.items() if name.startswith("RGBDET_")}
    shared, pending = ray.put(common), deque[Any]()

    def finish() -> R:
        try:
            result = ray.get(pending.popleft())
        except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError) as error:
            cause = f"workers died {RETRIES + 1} times on one piece of work"
            raise RgbdetError(
                "--ray", cause, "Check their memory; the same command resumes."
            ) from error
        if isinstance(result, Exception):
            raise result
        return result

    try:
        for item in items:
            pending.append(task.remote(work, [shared], item, os.getcwd(), settings))
            if len(pending) > 4 * (gpus or resources.get("CPU", 1)):
                yield finish()
        while pending:
            yield finish()
    finally:
        for left in pending:
            ray.cancel(left, force=True)


def _on_worker(work: Any, common: list[Any], item: Any, folder: str, settings: Any) -> Any:
    try:
        os.environ.update(settings)
        os.chdir(folder)
        return work(optional("ray", "ray", "--ray").get(common[0]), item)
    except (RgbdetError, OSError) as error:
        return error  # Raised here, Ray would wrap it in a traceback.
