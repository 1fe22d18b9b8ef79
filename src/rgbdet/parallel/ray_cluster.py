"""Running tasks on a Ray cluster. Its machines must see the same files under the same paths."""

from __future__ import annotations

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

from rgbdet.base.errors import RgbdetError, explaining
from rgbdet.base.extras import optional
from rgbdet.parallel import distributed
from rgbdet.parallel.threads import WORKERS

C = TypeVar("C")
T = TypeVar("T")
R = TypeVar("R")

RETRIES = 5


@cache
def connect(address: str) -> Any:
    """The `ray` module, connected. `local` starts a cluster that only this machine can reach."""
    if distributed.world_size() > 1:
        raise RgbdetError("--ray", "this is already a distributed job", "Leave out torchrun.")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Binds to loopback.
    ray = optional("ray", "ray", "--ray")
    own = {"include_dashboard": False, "num_cpus": WORKERS} if address == "local" else {}
    if not ray.is_initialized():
        with explaining("--ray", "no cluster answers", "Check the address, or use --ray local."):
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)
    return ray


def map_on_cluster(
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
    with _explaining_failures(ray.exceptions):
        yield from _on_cluster(ray, work, common, items)


@contextmanager
def _explaining_failures(exceptions: Any) -> Iterator[None]:
    """One message for whatever Ray reports of the cluster. All of that derives from RayError."""
    try:
        yield
    except exceptions.RayError as error:
        # What a task raised comes wrapped: a lost object that it asked for, or a bug of ours.
        fault = error.cause if isinstance(error, exceptions.RayTaskError) else error
        if not isinstance(fault, exceptions.RayError):
            raise
        if isinstance(fault, exceptions.WorkerCrashedError | exceptions.OutOfMemoryError):
            cause, check = f"workers died {RETRIES + 1} times on one task", "their memory"
        else:
            detail = " ".join(str(fault).split())[:200]
            cause = f"the cluster failed ({type(fault).__name__}: {detail})"
            check = "its machines with `ray status`"
        raise RgbdetError("--ray", cause, f"Check {check}; the same command resumes.") from error


def _on_cluster(ray: Any, work: Callable[[C, T], R], common: C, items: Iterable[T]) -> Iterator[R]:
    resources = ray.cluster_resources()
    gpus = int(resources.get("GPU", 0))
    task = ray.remote(num_cpus=1, num_gpus=min(gpus, 1), max_retries=RETRIES)(_on_worker)
    settings = {name: value for name, value in os.environ.items() if name.startswith("RGBDET_")}
    shared, pending = ray.put(common), deque[Any]()

    def finish() -> R:
        result = ray.get(pending.popleft())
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
            with suppress(ray.exceptions.RayError):  # It would hide the first failure.
                ray.cancel(left, force=True)


def _on_worker(work: Any, common: list[Any], item: Any, folder: str, settings: Any) -> Any:
    shared = optional("ray", "ray", "--ray").get(common[0])
    try:
        os.environ.update(settings)
        os.chdir(folder)
        return work(shared, item)
    except (RgbdetError, OSError) as error:
        return error  # Raised here, Ray would wrap it in a traceback.
