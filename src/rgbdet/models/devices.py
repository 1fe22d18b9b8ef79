"""Choosing where to compute, and at which precision."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from rgbdet.base.errors import RgbdetError, choose, suggest
from rgbdet.parallel import distributed

# A CPU is fastest on what fits its caches, and a GPU on large batches.
FRAMES_AT_ONCE = {"cpu": 1, "mps": 4, "cuda": 16}
_float32_only = ContextVar("float32_only", default=False)


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        alone = distributed.world_size() == 1
        apple = alone and torch.backends.mps.is_available()
        name = "cuda" if torch.cuda.is_available() else "mps" if apple else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        known = "auto", "cpu", "mps", "cuda", "cuda:N"
        raise RgbdetError("--device", f"unknown value {name!r}", suggest(name, known))
    if name == "cuda" and distributed.world_size() > 1:
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    device = torch.device(name)
    present = {"cpu": 1, "mps": torch.mps.device_count(), "cuda": torch.cuda.device_count()}
    if (device.index or 0) >= present[device.type]:
        raise RgbdetError("--device", f"PyTorch sees no GPU {name}", "Use --device cpu.")
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    return device


@contextmanager
def float32_only() -> Iterator[None]:
    """Turn autocast off in this thread, whatever the device and RGBDET_PRECISION say."""
    token = _float32_only.set(True)
    try:
        yield
    finally:
        _float32_only.reset(token)


def has_bfloat16(device: torch.device) -> bool:
    """Whether to use it. Where a CPU only emulates it, it is many times slower."""
    if _float32_only.get():
        return False
    if forced := os.environ.get("RGBDET_PRECISION"):
        return choose({"float32": False, "bfloat16": True}, forced, "RGBDET_PRECISION")
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(layers: Callable[..., Any], like: torch.Tensor, *inputs: Any) -> Any:
    """`layers(*inputs)` in bfloat16 where `like`'s device has it. The result is float32.

    It is for backbones and wide layers. Coordinates and depth need more than its 8 bits.
    """
    if not has_bfloat16(like.device):
        return layers(*inputs)
    with torch.autocast(like.device.type, torch.bfloat16):
        return tree_map_only(torch.Tensor, torch.Tensor.float, layers(*inputs))
