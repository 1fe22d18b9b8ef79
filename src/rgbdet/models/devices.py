"""Choosing where to compute."""

from __future__ import annotations

import re

import torch

from rgbdet.base.errors import RgbdetError, suggest


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise RgbdetError(
            "--device", f"unknown value {name!r}", suggest(name, ("auto", "cpu", "cuda", "cuda:N"))
        )
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise RgbdetError("--device", f"PyTorch sees no GPU {name}", "Use --device cpu.")
    return device
