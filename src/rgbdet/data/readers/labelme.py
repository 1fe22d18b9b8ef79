"""LabelMe: a JSON file an image. Shapes that share a label and a group id are one object."""

from __future__ import annotations

import math
from collections import defaultdict

import msgspec

from rgbdet.base.files import read_json
from rgbdet.data.readers.listing import Label, Listing, Search, extent, packed

CIRCLE_CORNERS = 48


class _Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = "polygon"
    group_id: int | str | None = None


class _Document(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str = ""
    image_height: int | None = None
    image_width: int | None = None


def read(search: Search) -> Listing | None:
    tree = search.tree
    files = []
    for name in tree.files([".json"]):
        with tree.path(name).open("rb") as file:
            head = file.read(1 << 12).replace(b"\0", b"")
        if b'"shapes"' in head or b'"imageData"' in head:
            files.append(name)
    if not files:
        return None
    tree.claimed.update(files)
    images = {labels: image for image, labels in search.pair_labels(files, ["labelme"]).items()}
    entries = []
    for name in files:
        with search.problems.catching():
            document = read_json(tree.path(name), _Document)
            image = images.get(name) or tree.find_image(document.image_path, name, None)
            if image is None:
                search.missing_image(name, document.image_path)
                continue
            height, width = document.image_height, document.image_width
            entry = search.entry(image, name, (height, width) if height and width else None)
            entry.objects = _objects(search, name, document.shapes)
            entries.append(entry)
    search.note_unlabelled({entry.name for entry in entries})
    return Listing(entries)


def _objects(search: Search, name: str, shapes: list[_Shape]) -> list[Label]:
    groups = defaultdict(list)
    for number, shape in enumerate(shapes):
        if len(shape.points) < 2 or shape.shape_type in ("point", "points", "line", "linestrip"):
            cause = f"its {shape.shape_type} shape {shape.label!r} encloses nothing"
            search.problems.warn(search.tree.path(name), cause, "It is left out.")
        else:
            groups[shape.label, shape.group_id, number if shape.group_id is None else 0].append(
                shape
            )
    objects = []
    for (label, _, _), members in groups.items():
        outlines = [_outline(shape) for shape in members]
        boxed = any(shape.shape_type in ("rectangle", "mask") for shape in members)
        objects.append(Label(label, extent(outlines), None if boxed else packed(outlines)))
    return objects


def _outline(shape: _Shape) -> list[float]:
    points = shape.points
    if shape.shape_type == "circle":
        (x, y), radius = points[0], math.dist(points[0], points[1])
        angles = (math.tau * n / CIRCLE_CORNERS for n in range(CIRCLE_CORNERS))
        points = [(x + radius * math.cos(a), y + radius * math.sin(a)) for a in angles]
    return [value for point in points for value in point]
