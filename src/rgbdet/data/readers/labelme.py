"""LabelMe: a JSON file an image. Shapes that share a label and a group id are one object."""

from __future__ import annotations

import base64
import io
import math
import re
from collections import defaultdict

import msgspec
import numpy as np
from PIL import Image

from rgbdet.data.readers.listing import FrameRecord, Label, Listing, ReadContext
from rgbdet.data.readers.shapes import (
    ellipse,
    enclosing_box,
    merge_labels,
    patch_label,
    polygon_label,
)
from rgbdet.storage.files import parsing, read_json, require_pixels
from rgbdet.structures import Size

CURE = "Repair the file, or save it again from the labelling tool."
_KEYS = re.compile(rb'"(shapes|imageData)"')


class _Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = "polygon"
    group_id: int | str | None = None
    mask: str | None = None


class _Document(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str = ""
    image_height: int | None = None
    image_width: int | None = None


def read(context: ReadContext) -> Listing | None:
    tree = context.tree
    files = [name for name in tree.files([".json"]) if _KEYS.search(context.head(name))]
    if not files:
        return None
    tree.claimed.update(files)
    images = {labels: image for image, labels in context.pair_labels(files, ["labelme"]).items()}
    records = []
    for name in files:
        with context.problems.catching():
            document = read_json(tree.path(name), _Document)
            image = images.get(name) or tree.find_image(document.image_path, name, None)
            if image is None:
                context.missing_image(name, document.image_path)
                continue
            record = context.record(image, name, (document.image_height, document.image_width))
            with parsing(tree.path(name), "LabelMe shapes", CURE):
                record.objects = _objects(context, record, document.shapes)
            records.append(record)
    return Listing(records)


def _objects(context: ReadContext, record: FrameRecord, shapes: list[_Shape]) -> list[Label]:
    assert record.labels
    assert record.size
    groups = defaultdict(list)
    for number, shape in enumerate(shapes):
        if len(shape.points) < 2 or shape.shape_type in ("point", "points", "line", "linestrip"):
            cause = f"its {shape.shape_type} shape {shape.label!r} encloses nothing"
            context.problems.warn(record.labels, cause, "It is left out.")
        else:
            key = shape.label, shape.group_id, number if shape.group_id is None else 0
            groups[key].append(_label(shape, record.size))
    return [merge_labels(parts, record.size) for parts in groups.values()]


def _label(shape: _Shape, size: Size) -> Label:
    outline = [value for point in shape.points for value in point]
    if shape.shape_type == "circle":
        radius = math.dist(*shape.points[:2])
        outline = ellipse(*shape.points[0], radius, radius)
    if shape.shape_type == "mask" and shape.mask:
        # A PNG of what lies in the box, whose top left corner is the first point.
        with Image.open(io.BytesIO(base64.b64decode(shape.mask)), formats=["PNG"]) as patch:
            require_pixels(f"a mask of {shape.label}", patch.height, patch.width)
            pixels = np.asarray(patch.convert("L")) > 0
        return patch_label(shape.label, pixels, int(outline[0]), int(outline[1]), size)
    if shape.shape_type in ("rectangle", "mask"):
        return Label(shape.label, enclosing_box([outline]))
    return polygon_label(shape.label, outline)
