"""YOLO: a text file an image, of boxes or polygons normalised to its size, and data.yaml."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache
from typing import Any

from rgbdet.data.discovery import naming
from rgbdet.data.discovery.camera_files import in_camera_folder
from rgbdet.data.readers import yolo_rows
from rgbdet.data.readers.listing import Listing, ReadContext, unnamed_classes
from rgbdet.data.readers.yolo_settings import find_settings, read_splits
from rgbdet.storage.files import parsing, read_text
from rgbdet.structures import Category

NAME_FILES = ("classes.txt", "obj.names", "classes.names", "labels.txt", "_darknet.labels")
_ROW = re.compile(r"\s*(\d+(\.0*)?([ \t]+\S+){4,}\s*(\n|$)|$)")


def read(context: ReadContext) -> Listing | None:
    tree = context.tree
    settings_file, settings = find_settings(context)
    lists = tree.called(*NAME_FILES)
    # ScanNet and others keep each frame's camera pose under the frame's name.
    poses = {naming.parts(name)[0] for name in tree.files([".txt"])}
    poses = {f for f in poses if f.rpartition("/")[2] in ("pose", "poses") and "label" not in f}
    poses -= {naming.parts(name)[0] for name in tree.images()} if poses else set()
    texts = [
        name
        for name in sorted(set(tree.files([".txt"])) - set(lists))
        if not in_camera_folder(folder := naming.parts(name)[0]) and folder not in poses
    ]
    pairs = context.pair_labels(texts, ("txt", "yolo"))
    first = next(iter(pairs.values()), None)
    if first is None or not (settings or _looks_like_labels(context, first)):
        return None
    tree.claimed.update(pairs.values())

    splits = read_splits(context, settings_file, settings)
    folders = {naming.parts(image)[0] for image in pairs}
    # As in every YOLO tool, an image without a label file shows no objects.
    images = [
        n for n in tree.images() if (n in splits if splits else naming.parts(n)[0] in folders)
    ]
    reason = "their folder has no label files; an empty one says that there are no objects"
    reason = f"in no split of {settings_file}" if splits else reason
    context.leave_out(set(tree.images()) - set(images), reason)
    keypoints = "kpt_shape" in settings
    if not keypoints and (files := [tree.path(pairs[n]) for n in images if n in pairs]):
        rows = yolo_rows.sample_rows(files)
        with context.problems.catching():
            yolo_rows.require_centres(rows, files[0].parent)
            keypoints = yolo_rows.have_keypoints(rows, files[0].parent)
        if keypoints:
            context.notes.append("the label lines hold keypoints, of which only the boxes are read")

    tables = _class_tables(context, lists, settings_file, settings)

    @cache
    def names_in(folder: str) -> dict[int, str] | None:
        """LabelImg writes a classes.txt into each folder, each in its own order."""
        if folder in tables or not folder:
            return tables.get(folder) or next(iter(tables.values()), None)
        return names_in(folder.rpartition("/")[0])

    records, class_lists = [], {}
    for image in images:
        with context.problems.catching():
            record = context.record(image, pairs.get(image))
            if (path := record.labels) and record.size:
                folder = naming.parts(pairs[image])[0]
                class_lists[folder] = names = names_in(folder)
                record.objects = yolo_rows.read_objects(path, record.size, names, keypoints)
            records += [replace(record, split=split) for split in splits.get(image, [record.split])]
    label_folders = {naming.parts(name)[0] for name in pairs.values()} - folders
    for name in texts:
        if name not in tree.claimed and naming.parts(name)[0] in label_folders:
            context.problems.warn(tree.path(name), "it has no image", "Add it, or remove the file.")

    if not tables:
        return Listing(records, unnamed_classes(records))
    used_tables = [table for table in class_lists.values() if table] or [*tables.values()]
    ids = {name: number for number, name in used_tables[0].items()}
    for name in (name for table in used_tables for name in table.values() if name not in ids):
        ids[name] = max(ids.values()) + 1
    classes = [Category(number, name) for name, number in ids.items()]
    return Listing(records, classes, class_lists=[[*table.values()] for table in used_tables])


def _looks_like_labels(context: ReadContext, name: str) -> bool:
    named = context.tree.called(*NAME_FILES) or "labels" in naming.words(naming.parts(name)[0])
    return bool(named or _ROW.match(read_text(context.tree.path(name))))


def _class_tables(
    context: ReadContext, lists: list[str], settings_file: str, settings: dict[str, Any]
) -> dict[str, dict[int, str]]:
    """Class number to name, for each folder that lists them. data.yaml serves every folder."""
    if listed := settings.get("names"):
        return {"": _class_table(context, settings_file, listed)}
    tables: dict[str, dict[int, str]] = {}
    for name in lists:
        if (folder := naming.parts(name)[0]) not in tables:
            lines = read_text(context.tree.path(name)).strip().splitlines()
            tables[folder] = _class_table(context, name, lines)
    return tables


def _class_table(context: ReadContext, file: str, listed: Any) -> dict[int, str]:
    with parsing(context.tree.path(file), "class names", "List one distinct name for each class."):
        rows = listed.items() if isinstance(listed, dict) else enumerate(listed)
        names = {int(number): name.strip() for number, name in rows}
        if isinstance(listed, str) or not names or len(set(names.values())) < len(names):
            raise ValueError("a name stands twice, or they are not a list")
    return names
