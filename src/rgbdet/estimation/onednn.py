"""A transformer's matrix products through oneDNN, for CPUs on which PyTorch's own are slow.

PyTorch gives float32 products, and all of attention, to MKL, which leaves AMD's AVX-512 unused.
"""

from __future__ import annotations

import platform
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, without a gradient."""
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


def attention(query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
    """Of (B, heads, tokens, width). One head at a time, so that its scores stay in the cache."""
    query = query * (scale or query.shape[3] ** -0.5)
    heads = (part.flatten(0, 1).contiguous() for part in (query, key, value))
    mixed = [linear(linear(q, k).softmax(1), v.T) for q, k, v in zip(*heads, strict=True)]
    return torch.stack(mixed).unflatten(0, query.shape[:2])


class OneDnnProducts(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Under autocast, a linear layer is oneDNN's already.
        if func is F.linear and not (kwargs or torch.is_autocast_enabled("cpu")):
            return linear(*args)
        if func is F.scaled_dot_product_attention and len(args) == 3:
            options = (value for name, value in kwargs.items() if name != "scale")
            if not any(torch.is_tensor(value) or value for value in options):
                return attention(args[0], args[1], args[2], kwargs.get("scale"))
        return func(*args, **kwargs)


@cache
def _is_amd_with_avx512() -> bool:
    listing = Path("/proc/cpuinfo")
    name = listing.read_text() if listing.is_file() else platform.processor()
    return "AuthenticAMD" in name and torch.cpu._is_avx512_bf16_supported()


def fastest_products(device: torch.device) -> AbstractContextManager[Any]:
    """For inference. Results differ from PyTorch's own by rounding alone."""
    pays = device.type == "cpu" and torch.backends.mkldnn.is_available() and _is_amd_with_avx512()
    return OneDnnProducts() if pays else nullcontext()
