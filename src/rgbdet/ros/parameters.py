"""The node's parameters: its own, and those that it shares with `rgbdet predict`."""

from __future__ import annotations

import re
from dataclasses import dataclass, fields
from typing import Literal

from rgbdet.config.options import DepthOptions, Runtime, option
from rgbdet.config.predicting import PredictOptions
from rgbdet.config.recordings import RecordingOptions


@dataclass(frozen=True)
class NodeOptions:
    model: str | None = option(None, "an exported file; with the complete install, also a run")
    depth: Literal["none"] | None = option(None, "`none` runs without the depth topic")
    camera: str | None = option(None, "a calibration file, used in place of the CameraInfo")
    rectified: bool | None = option(
        None, "whether images are rectified (default: if their topic's name has `rect`)"
    )
    optical_frame: str | None = option(
        None, "the colour camera's optical frame, where the images name another"
    )
    target_frame: str | None = option(
        None, "the tf frame to publish boxes in (default: the optical frame)"
    )
    track: bool = option(True, "give each object an id that stays with it (default: true)")


SHARED = {
    PredictOptions: ("threshold", "classes", "min_distance", "max_distance"),
    DepthOptions: ("depth_unit",),
    RecordingOptions: ("max_gap",),
    Runtime: ("device",),
}
PARAMETERS: dict[str, str] = {
    spec.name: spec.metadata["help"]
    for kind in (NodeOptions, *SHARED)
    for spec in fields(kind)
    if kind is NodeOptions or spec.name in SHARED[kind]
}
"""Each one's description, by its name."""


def ros_message(error: Exception) -> str:
    """Its message, with parameters in place of the command's flags."""

    def named(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        return f"the parameter {name}" if name in PARAMETERS else flag[0]

    return re.sub(r"--([a-z][a-z-]*)", named, str(error))
