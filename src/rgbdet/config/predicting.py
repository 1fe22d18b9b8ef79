"""The options for predicting."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from rgbdet.config.options import SWITCH, Amount, Count, Share, option

Output = Literal["pictures", "json", "csv", "ply", "coco", "yolo", "cvat", "labelstudio"]


@dataclass(frozen=True)
class PredictOptions:
    """What to keep and to write."""

    threshold: Share | None = option(None, "least score (default: the model's own)", "SCORE")
    classes: str | None = option(None, "keep these classes alone: names with commas", "NAMES")
    min_distance: Annotated[float, Meta(ge=0, le=1e9)] | None = option(
        None, "keep objects at least this many metres away", "M"
    )
    max_distance: Amount | None = option(None, "keep objects at most this many metres away", "M")
    track: bool | None = option(None, "give each object a track_id that stays with it", SWITCH)
    pose: str | None = option(
        None,
        "the camera's pose in the robot's frame, or one for each frame: a 4x4 matrix, a ROS "
        "transform or a TUM trajectory",
        "FILE",
    )
    save: tuple[Output, ...] = option(
        ("pictures", "json"),
        "any of pictures (or video), json, csv, ply, coco, yolo, cvat, labelstudio "
        "(default: pictures json)",
        "FORMAT",
    )
    frames: Count | None = option(None, "stop after this many frames", "N")
