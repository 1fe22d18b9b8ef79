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
    """Each image's splits, as data.yaml gives them."""
    splits: dict[str, list[str | None]] = {}
    for key in sorted(settings.keys() & naming.SPLITS.keys()):
        split, value = naming.SPLITS[key], settings[key]
        for written in value if isinstance(value, list) else [value]:
            if not isinstance(written, str) or written in ("", "null", "~"):
                continue
            images = _images_at(search, naming.steps(written), split)
            if not images and split != "test":
                cause = f"{key}: {written} holds no images"
                search.problems.error(search.tree.path(file), cause, "Correct the path.")
            for image in images:
                splits.setdefault(image, []).append(split)
    if splits and all({"train", "val"} <= set(own) for own in splits.values()):
        return {image: [None] for image in splits}  # One folder named for both is no split at all.
    return splits


def _images_at(search: Search, steps: list[str], split: str) -> list[str]:
    """The images of a folder or of a list. The path may be another machine's: its end counts."""
    tree = search.tree
    if steps and steps[-1].endswith(".txt") and (lists := tree.called(steps[-1])):
        lines = [line.strip() for line in read_text(tree.path(lists[0])).splitlines()]
        found = {line: tree.find_image(line, lists[0], split) for line in lines if line}
        for line in (line for line, image in found.items() if image is None):
            search.missing_image(lists[0], line)
        return [image for image in found.values() if image]
    named = naming.split_in("/".join(steps))
    for start in range(max(len(steps), 1)):
        ending = "".join(f"/{step}" for step in steps[start:]) + "/"
        images = [name for name in tree.pictures() if ending in naming.fold(f"/{name}")]
        if images and naming.split_in(ending) == named:  # `images` alone would fit every split.
            return images
    return []


def _objects(entry: Entry, names: dict[int, str] | None, keypoints: bool) -> list[Label]:
    assert entry.labels
    assert entry.size
    height, width = entry.size
    objects = []
    for number, line in enumerate(read_text(entry.labels).splitlines(), 1):
        if not line.strip():
            continue
        try:
            name, values = _parse(line, names, keypoints)
        except ValueError as error:
            raise RgbdetError(
                entry.labels, f"line {number} is no YOLO label ({error})", CURE
            ) from None
        values[::2] = [x * width for x in values[::2]]
        values[1::2] = [y * height for y in values[1::2]]
        if len(values) == 4:
            x, y, w, h = values
            objects.append(Label(name, (x - w / 2, y - h / 2, x + w / 2, y + h / 2)))
        else:
            objects.append(Label(name, extent([values]), packed([values])))
    return objects


def _parse(line: str, names: dict[int, str] | None, keypoints: bool) -> tuple[str, list[float]]:
    """A line's class, and its box or polygon. Keypoints or a score after a box are dropped."""
    index, *shares = map(float, line.split())
    shares = shares[:4] if keypoints or len(shares) == 5 else shares
    if len(shares) < 4 or len(shares) % 2 or not all(-1 <= share <= 2 for share in shares):
        raise ValueError(repr(line[:80]))
    if not index.is_integer() or index < 0 or (names is not None and index not in names):
        raise ValueError(f"class {index:g} is not among the names")
    return str(int(index)) if names is None else names[int(index)], shares
