"""COCO JSON: the official layout, one file for a whole folder, or a file in each split's folder."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery import naming
from rgbdet.data.frames.images import ImageFile
from rgbdet.data.readers.coco_boxes import correct_boxes
from rgbdet.data.readers.labelstudio import TASK_BYTES, holds_tasks
from rgbdet.data.readers.listing import FrameRecord, Label, Listing, ReadContext, declared_size
from rgbdet.data.readers.shapes import rotated_box
from rgbdet.storage.files import read_json
from rgbdet.structures import Category

Id = int | str
_LABEL_NAME = re.compile(r"annot|instances|coco|label|train|val|test")
_OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff", "image_info")
_HOLDS_A_MASK = re.compile(rb'counts"\s*:\s*("[^"]|\[\s*"?\d)|^\[[^0-9]*([0-9][^,]*,[^0-9]*){5}')


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: list[float] | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")
    iscrowd: bool | int | None = 0
    area: float | None = None
    attributes: Any = None


class _Category(msgspec.Struct):
    id: Id
    name: str | int
    supercategory: str | None = None


class _Document(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read(context: ReadContext) -> Listing | None:
    files = _label_files(context)
    if not files:
        return None
    classes: dict[str, Category] = {}
    by_file: dict[Path, list[FrameRecord]] = {}
    class_lists = []
    # Results are written for the scored split, so its ids win where files disagree.
    order = {"val": 0, "test": 1}
    for name in sorted(files, key=lambda name: order.get(naming.split_of_labels(name) or "", 2)):
        context.tree.claimed.add(name)
        with context.problems.catching():
            document = read_json(context.tree.path(name), _Document)
            names = _merge_classes(document, classes)
            class_lists.append(list(names.values()))
            by_file[context.tree.path(name)] = _records(context, name, document, names)
    correct_boxes(context, by_file)
    records = [record for own in by_file.values() for record in own]
    _correct_crowds(context, records)
    return Listing(records, list(classes.values()), class_lists=class_lists)


def _correct_crowds(context: ReadContext, records: list[FrameRecord]) -> None:
    """Some tools set iscrowd on every run-length mask. That shows when all are crowds."""
    if all(label.crowd and label.segment for record in records for label in record.objects):
        for record in records:
            record.objects = [label._replace(crowd=False) for label in record.objects]
        if any(record.objects for record in records):
            context.notes.append("every mask has iscrowd set, so all are read as single objects")


def _label_files(context: ReadContext) -> list[str]:
    if context.only:
        is_json = (name := context.only).lower().endswith(".json")
        return [name] if is_json and not holds_tasks(context.head(name, TASK_BYTES)) else []
    stems = {naming.parts(name)[1] for name in context.tree.roles}
    found = []
    for name in context.tree.files([".json"]):
        stem = naming.parts(name)[1]
        if stem in stems or stem.lower().startswith(_OTHER_TASKS):
            continue
        head = context.head(name, 1 << 16)
        has_keys = re.search(rb'"(images|annotations|categories)"\s*:', head)
        if not has_keys and not (_LABEL_NAME.search(stem.lower()) and b'"shapes"' not in head):
            continue
        try:
            keys = read_json(context.tree.path(name), dict[str, msgspec.Raw] | list[msgspec.Raw])
        except RgbdetError:
            found.append(name)  # Reading it again reports why.
            continue
        if isinstance(keys, dict) and len(keys.keys() & set(_Document.__struct_fields__)) >= 2:
            found.append(name)
    return found


def _merge_classes(document: _Document, classes: dict[str, Category]) -> dict[str, str]:
    """Add this file's classes, matched by name, and give its own id to name table."""
    used = {str(annotation.category_id) for annotation in document.annotations}
    parents = {category.supercategory for category in document.categories}
    # Roboflow lists the project itself as a first class, which no object has.
    own = [
        c
        for c in document.categories
        if str(c.id) in used or not (c.supercategory == "none" and c.name in parents)
    ]
    repeats = Counter(category.name for category in own)
    table = {}
    for category in own:
        name = f"{category.name} ({category.id})" if repeats[category.name] > 1 else category.name
        table[str(category.id)] = name = str(name)
        if name not in classes:
            taken = {known.id for known in classes.values()}
            spare = 1 + max((n for n in taken if isinstance(n, int)), default=0)
            classes[name] = Category(spare if category.id in taken else category.id, name)
    return table


def _records(
    context: ReadContext, name: str, document: _Document, names: dict[str, str]
) -> list[FrameRecord]:
    path, split, problems = context.tree.path(name), naming.split_of_labels(name), context.problems
    records: dict[str, FrameRecord] = {}
    places = {}
    for image in document.images:
        with problems.catching():
            places[image.file_name] = context.tree.find_image(image.file_name, name, split)
    # Images may be absent, as when only a results file is scored. Loading one then says so, and
    # names the folder that the others are in.
    usual = next((naming.parts(place)[0] for place in places.values() if place), "")
    for image in document.images:
        if str(image.id) in records:
            problems.error(path, f"two images have the id {image.id!r}", "Make the ids distinct.")
        written = image.file_name.replace("\\", "/")
        expected = written if "/" in written else f"{usual}/{written}"
        found = places.get(image.file_name) or expected.lstrip("/")
        source = ImageFile(context.tree.path(found))
        size = None
        with problems.catching():
            size = declared_size(path, found, image.height, image.width) or source.size()
        own_split = split or naming.split_of(found)
        records[str(image.id)] = FrameRecord(found, source, size, [], path, own_split, image.id)

    brushed = 0
    while document.annotations:  # Popped, so that a large file is not held twice.
        annotation = document.annotations.pop()
        where = f"annotation {len(document.annotations) + 1}"
        record = records.get(str(annotation.image_id))
        category = names.get(str(annotation.category_id))
        if record is None or category is None:
            key = "image_id" if record is None else "category_id"
            cause = f"{where} has the {key} {getattr(annotation, key)!r}, which is not listed"
            problems.error(path, cause, "List it, or remove the annotation.")
            continue
        raw = bytes(annotation.segmentation)
        segment = raw if _HOLDS_A_MASK.search(raw) else None
        box: tuple[float, ...] | None = None
        if annotation.bbox and len(annotation.bbox) == 4:
            x, y, width, height = annotation.bbox
            box = x, y, x + width, y + height
        elif annotation.bbox or segment is None:
            problems.error(path, f"{where} has no bbox of four numbers", "Give it x, y, w, h.")
            continue
        crowd = bool(annotation.iscrowd)
        if isinstance(attributes := annotation.attributes, dict):
            # CVAT, known by `occluded`, sets iscrowd on every mask that was drawn with a brush.
            if crowd and segment and "occluded" in attributes and not attributes.get("is_crowd"):
                crowd, brushed = False, brushed + 1
            # It stores a rotated rectangle upright, with the angle about its centre.
            if box and not segment:
                with suppress(TypeError, ValueError):  # A user's own attribute may be any text.
                    box = rotated_box(box, float(attributes.get("rotation", 0)))
        record.objects.append(Label(category, box, segment, crowd, area=annotation.area))
    if brushed:
        context.notes.append(f"{brushed} CVAT masks with iscrowd in {name} are read as objects")
    for record in records.values():
        record.objects.reverse()
    return [record for record in records.values() if record.size]
