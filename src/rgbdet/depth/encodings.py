"""The encodings by name. An encoding turns depth into image channels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rgbdet.base.deferred import Deferred


@dataclass(frozen=True)
class Encoding:
    """`apply` has the signature that `rgbdet.depth.channels` describes."""

    apply: Callable[..., Any]
    channels: int
    summary: str = ""
    needs_metres_and_camera: bool = False


def _encoder(name: str) -> Deferred:
    return Deferred(f"rgbdet.depth.channels:{name}")


ENCODINGS: dict[str, Encoding] = {
    "surface": Encoding(_encoder("surface"), 3, "log depth, height and slant, at any scale"),
    "surface-fast": Encoding(
        _encoder("surface_fast"), 3, "the same, with gravity from fewer pixels"
    ),
    "gray": Encoding(_encoder("gray"), 1, "linear over the training split's range"),
    "jet": Encoding(_encoder("jet"), 3, "gray through the jet colour map"),
    "hha": Encoding(_encoder("hha"), 3, "disparity, height and angle, for rooms", True),
}
