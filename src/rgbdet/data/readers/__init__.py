"""The label formats by name, in the order in which a folder is tried."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rgbdet.base.deferred import Deferred

READERS: dict[str, Callable[..., Any]] = {
    name: Deferred(f"rgbdet.data.readers.{name}:read")
    for name in (
        *("sunrgbd", "nyu", "coco", "kitti", "voc", "yolo", "labelme"),
        *("cvat", "labelstudio", "bop", "replicator", "masks", "make3d"),
    )
}
"""Each takes a `ReadContext` and gives a `Listing`, or None if the folder is not of its kind."""
