"""Instance masks as PNG files, in a `masks` folder or named `x_mask.png`.

Either one file an image, in which each value or colour is an object and 0 is background; or a
folder an image, `masks/IMAGE/CLASS_1.png`, with one file an object. Beside VOC's
`SegmentationObject`, `SegmentationClass` and `class_names.txt` give the classes.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery import naming
from rgbdet.data.frames.images import open_image
from rgbdet.data.readers.listing import FrameRecord, Label, Listing, ReadContext
from rgbdet.data.readers.shapes import mask_label
from rgbdet.data.readers.soft_edges import as_ids, with_hard_edges
from rgbdet.progress import track
from rgbdet.storage.files import read_text

IDS_PER_CLASS = 1000
MAX_OBJECTS = 2000
DEFAULT_CLASS = "object"


def read(context: ReadContext) -> Listing | None:
    tree = context.tree
    files = [name for name in tree.images("mask") if name.lower().endswith(".png")]
    if not files:
        return None
    classes = {_class_map(name) for name in files if _class_map(name) != name}.intersection(files)
    files = [name for name in files if name not in classes]
    stems = {naming.parts(name)[1] for name in tree.images()}
    sources = defaultdict(list)
    for name in files:
        folder, stem, _ = naming.parts(name)
        per_object = folder.rpartition("/")[2] in stems and stem not in stems
        sources[f"{folder}.png" if per_object else name].append(name)
    pairs = context.pair_labels(sources, naming.MASK_WORDS | {"ped", "gt"})
    if not pairs:
        return None
    tree.claimed.update(name for key in pairs.values() for name in sources[key])
    tree.claimed.update(classes)
    listed = tree.called("classes.txt") or tree.called("class_names.txt") * bool(classes)
    names = read_text(tree.path(listed[0])).strip().splitlines() if listed else []

    records = []
    for image, key in track(pairs.items(), "reading masks"):
        with context.problems.catching():
            record = context.record(image, sources[key][0])
            for name in sources[key]:
                ids = read_ids(tree.path(name), record)
                if name != key:
                    ids, class_of = ids > 0, partial(_class_in_name, name)
                elif (class_map := _class_map(name)) in classes:
                    numbers = read_ids(path := tree.path(class_map), record)
                    class_of = partial(_class_under, path, ids, numbers, names)
                else:
                    class_of = partial(_class_in_id, tree.path(name), names)
                record.objects += labels_of(ids, class_of)
            records.append(record)
    return Listing(records)


def labels_of(ids: np.ndarray, class_of: Callable[[int], str]) -> list[Label]:
    """An object for each value of a map (H, W) but 0."""
    ids = np.asfortranarray(ids)
    return [mask_label(class_of(value), ids == value) for value in np.unique(ids).tolist() if value]


def read_ids(path: Path, record: FrameRecord) -> np.ndarray:
    """(H, W) with one value for each object of `record`, and 0 for the background."""
    with open_image(path) as image:
        if (image.height, image.width) != record.size:
            cause = f"its size is not that of its image, {record.name}"
            raise RgbdetError(path, cause, "Export the masks at full size.")
        pixels = colours = _channels(np.array(image))
        if image.mode == "P":
            colours = _channels(np.array(image.convert("RGBA")))
            if len(np.unique(pixels)) > 2:
                pixels[pixels == 255] = 0  # VOC's outline between objects.
    hard = with_hard_edges(colours)
    ids = as_ids(pixels if hard is None else hard)
    if len(np.unique(ids)) > MAX_OBJECTS:
        raise RgbdetError(
            path, f"it has over {MAX_OBJECTS} values", "Save masks without smoothing, as PNG."
        )
    return ids


def _channels(pixels: np.ndarray) -> np.ndarray:
    """(H, W, 1) if grey, else (H, W, 3). What is transparent is background."""
    pixels = np.atleast_3d(pixels.astype(np.uint8) if pixels.dtype == bool else pixels)
    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        if alpha.min() < alpha.max() / 2:
            opaque = alpha > alpha.max() / 2
            pixels = pixels * opaque if (pixels * opaque).any() else opaque.astype(np.uint8)
    grey = (pixels == pixels[..., :1]).all()
    return np.ascontiguousarray(pixels[..., :1] if grey else pixels)


def _class_map(name: str) -> str:
    return f"/{name}".replace("/SegmentationObject/", "/SegmentationClass/")[1:]


def _class_under(
    path: Path, ids: np.ndarray, numbers: np.ndarray, names: list[str], id: int
) -> str:
    """The commonest class under an object. `names` may start with the background's."""
    found, counts = np.unique(numbers[ids == id], return_counts=True)
    number = int(found[counts.argmax()])
    if not names:
        return str(abs(number))
    if not 0 <= (row := number - ("background" not in names[0].lower())) < len(names):
        cause = f"the value {abs(number)} names none of the listed classes"
        raise RgbdetError(path, cause, "Save class numbers, and list a name for each.")
    return names[row].strip()


def _class_in_name(name: str, id: int) -> str:
    return re.sub(r"[\W_]*\d+$", "", naming.parts(name)[1]) or DEFAULT_CLASS


def _class_in_id(path: Path, names: list[str], id: int) -> str:
    number = id // IDS_PER_CLASS if 0 < id < 65535 else 0
    if names and (number > len(names) or (not number and len(names) > 1)):
        cause = f"the value {abs(id)} names none of the {len(names)} classes in classes.txt"
        raise RgbdetError(path, cause, "Write 1000 x class + instance, with classes from 1.")
    return names[number - 1].strip() if names else str(number or DEFAULT_CLASS)
