"""The detectors by name, and the fusions and backbones that each can take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from rgbdet.base.deferred import Deferred
from rgbdet.models.fusions import Fusion

PYRAMID = (4, 8, 16, 32)


@dataclass(frozen=True)
class DetectorKind:
    """build: makes a `Detector` from a `Blueprint`. strides: the backbone maps that it needs.

    backbones: the starts of the backbone names that it is limited to, if it is.
    """

    build: Callable[..., Any]
    takes: Callable[[Fusion], bool]
    strides: tuple[int, ...]
    masks: Literal["never", "if labelled", "needed"]
    summary: str = ""
    backbones: tuple[str, ...] = ("",)


def _light_stem(fusion: Fusion) -> bool:
    return not fusion.uses_depth or (fusion.site, fusion.stream) == ("backbone", "light")


DETECTORS: dict[str, DetectorKind] = {
    "closeup": DetectorKind(
        Deferred("rgbdet.models.closeup.detector:CloseUpDetector"),
        _light_stem,
        (16,),
        "if labelled",
        "a dense head on frozen features, then a close-up of each candidate",
    ),
}
