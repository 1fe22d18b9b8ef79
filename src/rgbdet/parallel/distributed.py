"""The processes that `torchrun` or `accelerate launch` started together."""

from __future__ import annotations

import atexit
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import msgspec

from rgbdet.parallel.ranks import is_main_process, rank, world_size

T = TypeVar("T")


def shard(items: Sequence[T]) -> Sequence[T]:
    """This process's share: a run of neighbours, so that the shares join up in order."""
    return items[len(items) * rank() // world_size() : len(items) * (rank() + 1) // world_size()]


@cache
def process_group() -> Any:
    """`torch.distributed`, joined to the others."""
    import torch
    import torch.distributed as dist

    if not dist.is_initialized():
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        dist.init_process_group(backend, timeout=timedelta(hours=12))
        atexit.register(dist.destroy_process_group)
    return dist


def gather(value: T, kind: Any = Any) -> list[T]:
    """Every process's `value`, in their order. It travels as JSON, and is read as `kind`."""
    if world_size() == 1:
        return [value]
    import torch

    data = torch.frombuffer(bytearray(msgspec.json.encode(value)), dtype=torch.uint8)
    longest = torch.tensor(len(data))
    process_group().all_reduce(longest, process_group().ReduceOp.MAX)
    padded = torch.nn.functional.pad(data, (0, int(longest) - len(data)), value=ord(" "))
    parts = [torch.empty_like(padded) for _ in range(world_size())]
    process_group().all_gather(parts, padded)
    return [msgspec.json.decode(part.numpy().tobytes(), type=kind) for part in parts]


def on_main_process(work: Callable[[], T], kind: Any = Any) -> T:
    """Rank 0 does it, and the others wait for its result."""
    return gather(work() if is_main_process() else None, kind if kind is Any else kind | None)[0]  # type: ignore[return-value]
