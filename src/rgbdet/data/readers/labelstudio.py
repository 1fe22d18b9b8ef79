"""Label Studio's JSON export: a list of tasks, with coordinates in percent of the image."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import msgspec
import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery import naming
from rgbdet.data.frames.images import IMAGE_SUFFIXES
from rgbdet.data.readers import shapes
from rgbdet.data.readers.listing import FrameRecord, Label, Listing, ReadContext
from rgbdet.storage.files import parsing, read_json
from rgbdet.structures import Size

CURE = "Export it again from Label Studio as JSON, not JSON-MIN."
AREAS = ("rectangle", "polygon", "ellipse", "brush")
TASK_BYTES = 1 << 16
_TASKS = re.compile(rb'\s*\W*\[\s*\{.*?"(annotations"\s*:\s*\[|annotation_id")', re.DOTALL)


class _Result(msgspec.Struct):
    type: str
    id: str | int | None = None
    value: dict[str, Any] = {}
    original_width: float | None = None
    original_height: float | None = None


class _Annotation(msgspec.Struct):
    result: list[_Result]
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


def holds_tasks(head: bytes) -> bool:
    return bool(_TASKS.match(head) and re.search(rb'"(result|lead_time)"', head))


def read(context: ReadContext) -> Listing | None:
    if not (files := context.claim(".json", holds_tasks, TASK_BYTES)):
        return None
    records: list[FrameRecord] = []
    for name in files:
        path = context.tree.path(name)
        with context.problems.catching(), parsing(path, "Label Studio tasks", CURE):
            for task in msgspec.convert(read_json(path), list[_Task], strict=False):
                with context.problems.catching():
                    records += _records(context, name, task)
    return Listing(records)


def _records(context: ReadContext, name: str, task: _Task) -> Iterator[FrameRecord]:
    done = [annotation for annotation in task.annotations if not annotation.was_cancelled]
    if not done:
        return
    # Where several people labelled a task: the one marked as ground truth, else the latest.
    results = max(reversed(done), key=lambda a: (a.ground_truth, a.updated_at or "")).result
    path, split = context.tree.path(name), naming.split_of_labels(name)
    written = _image_of(task)
    if (image := context.tree.find_image(written, name, split)) is None:
        context.missing_image(name, written)
        return
    sides = ((result.original_height, result.original_width) for result in results)
    record = context.record(image, name, next(filter(all, sides), ()), split)
    assert record.size

    # A shape and its class are one result, or two with the same id.
    regions = defaultdict(list)
    for number, result in enumerate(results):
        regions[result.id or (number,)].append(result)
    for own in regions.values():
        names = [n for r in own for key, v in r.value.items() if key.endswith("labels") for n in v]
        drawn = [r for r in own if r.type.removesuffix("labels") in AREAS]
        if len(set(names)) > 1 and drawn:
            cause = f"a region of {image} has the classes {', '.join(names)}"
            raise RgbdetError(path, cause, "Give each region one class.")
        if drawn:
            category = str(names[0]) if names else "object"
            record.objects.append(_label(category, drawn[0], record.size))
        elif names:
            cause = f"a region of {image} is of the type {own[0].type}, which is not read"
            context.problems.warn(path, cause, "It is left out.")
    yield record


def _image_of(task: _Task) -> str:
    """The path in a task's address, such as `/data/local-files/?d=set/1.jpg` or `s3://b/1.jpg`."""
    for value in [task.data.get("image"), *task.data.values()]:
        if isinstance(value, str):
            written = unquote(value.rpartition("?d=")[2].partition("?")[0])
            if naming.parts(written)[2] in IMAGE_SUFFIXES:
                return written
    raise ValueError("a task names no image")


def _label(name: str, result: _Result, size: Size) -> Label:
    value, kind = result.value, result.type.removesuffix("labels")
    if kind == "brush":
        return shapes.mask_label(name, _brush(bytes(iter(value["rle"])), size))

    def pixels(percent: Any) -> list[float]:
        return (np.array(percent, float).reshape(-1, 2) * size[::-1] / 100).ravel().tolist()

    if kind == "polygon":
        return shapes.polygon_label(name, pixels(value["points"]))
    degrees = float(value.get("rotation") or 0)
    sides = ("radiusX", "radiusY") if kind == "ellipse" else ("width", "height")
    # x, y is an ellipse's centre, and the top left corner that a rectangle turns about.
    x, y, w, h = pixels([value[key] for key in ("x", "y", *sides)])
    if kind == "ellipse":
        return shapes.polygon_label(name, shapes.ellipse(x, y, w, h, degrees))
    return Label(name, shapes.rotated_box((x, y, x + w, y + h), degrees, (x, y)))


def _brush(packed: bytes, size: Size) -> np.ndarray:
    """(H, W) bool from the alpha of run-length coded RGBA.

    The bits hold the count of values, their width, and four widths for run lengths. Each run then
    says whether it repeats one value, which of those widths its length has, and that length.
    """
    bits, position = f"{int.from_bytes(packed, 'big'):0{8 * len(packed)}b}", 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        if position > len(bits):
            raise ValueError("a brush mask is cut short")
        return int(bits[position - count : position], 2)

    total, width = take(32), take(5) + 1
    widths = [take(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1]:
        raise ValueError("a brush mask has another size than its image")
    opaque, start = np.zeros(total, bool), 0
    while start < total:
        repeats, length = take(1), take(widths[take(2)]) + 1
        values = [take(width) > 127 for _ in range(1 if repeats else length)]
        opaque[start : start + length] = values
        start += length
    return np.ascontiguousarray(opaque.reshape(*size, 4)[..., 3])
