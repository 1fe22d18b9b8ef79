"""The options for predicting."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from rgbdet.config.options import Count, Share, option

Output = Literal["pictures", "json", "csv", "coco", "yolo", "cvat", "labelstudio"]


@dataclass(frozen=True)
class PredictOptions:
    """What to keep and to write."""

    threshold: Share | None = option(None, "least score (default: the model's own)", "SCORE")
    save: tuple[Output, ...] = option(
        ("pictures", "json"),
        "any of pictures (or video), json, csv, coco, yolo, cvat, labelstudio "
        "(default: pictures json)",
        "FORMAT",
    )
    frames: Count | None = option(None, "stop after this many frames", "N")
