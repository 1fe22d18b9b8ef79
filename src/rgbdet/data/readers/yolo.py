"""YOLO: a text file an image, of boxes or polygons as shares of its size, and data.yaml."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from rgbdet.base.errors import RgbdetError
from rgbdet.base.files import parsing, read_text, read_yaml
from rgbdet.data import naming
from rgbdet.data.readers.listing import Entry, Label, Listing, Search, extent, packed
from rgbdet.data.sidecars import CAMERA_WORDS, in_camera_folder
from rgbdet.structures import Category

NAME_FILES = ("classes.txt", "obj.names", "classes.names", "labels.txt", "_darknet.labels")
CURE = "Write each line as: class x_centre y_centre width height, as shares from 0 to 1."
_ROW = re.compile(r"\s*(\d+(\.0*)?(\s+\S+){4,}\s*(\n|$)|$)")


def read(search: Search) -> Listing | None:
    tree = search.tree
    settings_file, settings = _settings(search)
    lists = set(tree.called(*NAME_FILES))
    texts = [
        name
        for name in tree.files([".txt"])
        if name not in lists and not in_camera_folder(naming.parts(name)[0])
    ]
    pairs = search.pair_labels(texts, ("txt", "yolo"))
    first = next(iter(pairs.values()), None)
    if first is None or not (settings or _looks_like_labels(search, first)):
        return None
    tree.claimed.update(pairs.values())

    names = _names(search, settings_file, settings)
    splits = _splits(search, settings_file, settings)
    homes = {naming.parts(image)[0] for image in pairs}
    entries = []
    # As in every YOLO tool, an image without a label file shows no objects.
    for image in tree.pictures():
        if image in splits or (not splits and naming.parts(image)[0] in homes):
            with search.problems.catching():
                entry = search.entry(image, pairs.get(image))
                if entry.labels:
                    entry.objects = _objects(entry, names, "kpt_shape" in settings)
                for split in splits.get(image, [entry.split]):
                    entries.append(replace(entry, split=split))
    label_homes = {naming.parts(name)[0] for name in pairs.values()} - homes
    for name in texts:
        if name not in tree.claimed and naming.parts(name)[0] in label_homes:
            search.problems.warn(tree.path(name), "it has no image", "Add it, or remove the file.")

    if names is None:
        used = {int(label.category) for entry in entries for label in entry.objects}
        names = {number: str(number) for number in sorted(used)}
    return Listing(entries, [Category(number, name) for number, name in names.items()])


def _looks_like_labels(search: Search, name: str) -> bool:
    named = search.tree.called(*NAME_FILES) or "labels" in naming.words(naming.parts(name)[0])
    return bool(named or _ROW.match(read_text(search.tree.path(name))))


def _settings(search: Search) -> tuple[str, dict[str, Any]]:
    found = {}
    for name in search.tree.files([".yaml", ".yml"]):
        if search.only in (None, name) and CAMERA_WORDS.isdisjoint(naming.words(name)):
            document = read_yaml(search.tree.path(name))
            if isinstance(document, dict) and "names" in document:
                found[name] = document
    if len(found) > 1:
        cause = f"it holds several YOLO settings files ({', '.join(found)})"
        raise RgbdetError(search.tree.root, cause, "Give the one that you mean as DATA.")
    return next(iter(found.items()), ("", {}))


def _names(search: Search, file: str, settings: dict[str, Any]) -> dict[int, str] | None:
    listed = settings.get("names")
    if not listed:
        file = next(iter(search.tree.called(*NAME_FILES)), "")
        if not file:
            return None
        listed = [line.strip() for line in read_text(search.tree.path(file)).strip().splitlines()]
    with parsing(search.tree.path(file), "class names", "List one distinct name for each class."):
        rows = listed.items() if isinstance(listed, dict) else enumerate(listed)
        names = {int(number): name.strip() for number, name in rows}
        if isinstance(listed, str) or len(set(names.values())) < len(names):
            raise ValueError("a name stands twice, or they are not a list")
    return names


def _splits(search: Search, file: str, settings: dict[str, Any]) -> dict[str, list[str | None]]:
    """Each image's splits. The paths in data.yaml are often another machine's: their ends count."""
    tree = search.tree
    folders = {name: f"/{naming.fold(naming.parts(name)[0])}/" for name in tree.pictures()}
    lists = {naming.fold(name).rpartition("/")[2]: name for name in tree.files([".txt"])}
    splits: dict[str, list[str | None]] = {}
    for key in settings.keys() & naming.SPLITS.keys():
        split, value = naming.SPLITS[key], settings[key]
        for written in value if isinstance(value, list) else [value]:
            if not isinstance(written, str) or written in ("", "null", "~"):
                continue
            steps = [
                step for step in naming.fold(written).split("/") if step not in ("", ".", "..")
            ]
            images: list[str] = []
            if steps and (listing := lists.get(steps[-1])):
                for line in filter(
                    None, map(str.strip, read_text(tree.path(listing)).splitlines())
                ):
                    if image := tree.find_image(line, listing, split):
                        images.append(image)
                    else:
                        search.missing_image(listing, line)
            else:
                for start in range(max(len(steps), 1)):
                    ending = "".join(f"/{step}" for step in steps[start:]) + "/"
                    images = images or [n for n, folder in folders.items() if ending in folder]
                    if (
                        len(steps) - start <= 2
                        and naming.split_in("/".join(steps[start + 1 :])) is None
                    ):
                        break  # A shorter ending, such as `images`, would fit every split.
            if not images and split != "test":
                search.problems.error(
                    tree.path(file), f"{key}: {written} holds no images", "Correct the path."
                )
            for image in images:
                splits.setdefault(image, []).append(split)
    if splits and all({"train", "val"} <= set(own) for own in splits.values()):
        return {image: [None] for image in splits}  # One folder named for both is no split at all.
    return splits


def _objects(entry: Entry, names: dict[int, str] | None, keypoints: bool) -> list[Label]:
    assert entry.labels
    assert entry.size
    objects = []
    for number, line in enumerate(read_text(entry.labels).splitlines(), 1):
        if not (cells := line.split()):
            continue
        with parsing(entry.labels, f"YOLO labels at line {number}", CURE):
            index, *shares = map(float, cells)
            shares = shares[:4] if keypoints or len(shares) == 5 else shares
            if len(shares) < 4 or len(shares) % 2 or not all(-1 <= share <= 2 for share in shares):
                raise ValueError(repr(line[:80]))
            if not index.is_integer() or index < 0 or (names is not None and index not in names):
                raise ValueError(f"class {cells[0]} is not among the names")
        values = [share * entry.size[1 - n % 2] for n, share in enumerate(shares)]
        name = str(int(index)) if names is None else names[int(index)]
        if len(values) == 4:
            x, y, width, height = values
            objects.append(
                Label(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
            )
        else:
            objects.append(Label(name, extent([values]), packed([values])))
    return objects
