"""The files that `predict` writes. Each takes one frame at a time, so memory stays flat."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

from rgbdet.inference.writers import cvat, drafts, labelstudio, results
from rgbdet.inference.writers.common import FrameResult, OutputSpec, Write

__all__ = ["WRITERS", "FrameResult", "OutputSpec"]

WRITERS: dict[str, Callable[[OutputSpec], AbstractContextManager[Write]]] = {
    "pictures": results.overlays,
    "json": results.records_json,
    "csv": results.records_csv,
    "ply": results.point_clouds,
    "coco": drafts.coco,
    "yolo": drafts.yolo,
    "cvat": cvat.draft,
    "labelstudio": labelstudio.draft,
}
