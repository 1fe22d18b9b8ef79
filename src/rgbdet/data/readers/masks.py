"""Instance masks as PNG files, in a `masks` folder or named `x_mask.png`.

Either one file an image, in which each value or colour is an object and 0 is background; or a
folder an image, `masks/IMAGE/CLASS_1.png`, with one file an object.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.base.files import read_text
from rgbdet.base.progress import track
from rgbdet.data import naming
from rgbdet.data.images import open_picture
from rgbdet.data.readers.listing import Label, Listing, Search
from rgbdet.structures import Masks

IDS_PER_CLASS = 1000
MAX_OBJECTS = 2000
DEFAULT_CLASS = "object"


def read(search: Search) -> Listing | None:
    tree = search.tree
    files = [name for name in tree.pictures("mask") if name.lower().endswith(".png")]
    if not files:
        return None
    stems = {naming.parts(name)[1] for name in tree.pictures()}
    sources = defaultdict(list)
    for name in files:
        folder, stem, _ = naming.parts(name)
        per_object = folder.rpartition("/")[2] in stems and stem not in stems
        sources[f"{folder}.png" if per_object else name].append(name)
    pairs = search.pair_labels(sources, naming.MASK_WORDS | {"ped", "gt"})
    if not pairs:
        return None
    tree.claimed.update(files)
    listed = tree.called("classes.txt")
    names = read_text(tree.path(listed[0])).strip().splitlines() if listed else []

    entries = []
    for image, key in track(pairs.items(), "reading masks"):
        with search.problems.catching():
            entry = search.entry(image, sources[key][0])
            for name in sources[key]:
                ids = _read_ids(tree.path(name))
                if ids.shape != entry.size:
                    cause = f"its size is not that of its image, {image}"
                    raise RgbdetError(tree.path(name), cause, "Export the masks at full size.")
                if name != key:
                    category = re.sub(r"[\W_]*\d+$", "", naming.parts(name)[1]) or DEFAULT_CLASS
                    entry.objects += [label for _, label in labels_of(ids > 0, category)]
                else:
                    entry.objects += _classed(tree.path(name), ids, names)
            entries.append(entry)
    search.note_unlabelled(pairs)
    return Listing(entries)


def labels_of(ids: np.ndarray, category: str = "") -> Iterator[tuple[int, Label]]:
    """Each value of a map (H, W) but 0, with its object."""
    ids = np.asfortranarray(ids)
    for value in np.unique(ids).tolist():
        if value:
            mask = Masks.from_pixels([ids == value], ids.shape)
            yield value, Label(category, tuple(mask.boxes()[0]), mask.segments[0])


def _read_ids(path: Path) -> np.ndarray:
    with open_picture(path) as picture:
        ids = np.array(picture)
        if picture.mode == "P" and len(np.unique(ids)) > 2:
            ids[ids == 255] = 0  # VOC's outline between objects.
    if ids.ndim == 3 and (ids.shape[2] == 2 or not np.ptp(ids[..., :3], axis=2).any()):
        ids = ids[..., 0]
    elif ids.ndim == 3:
        ids = -(ids[..., :3] @ np.array([1 << 16, 1 << 8, 1]))  # Below 0, so that no class is read.
    if len(np.unique(ids)) > MAX_OBJECTS:
        raise RgbdetError(
            path, f"it has over {MAX_OBJECTS} values", "Save masks without smoothing, as PNG."
        )
    return ids


def _classed(path: Path, ids: np.ndarray, names: list[str]) -> Iterator[Label]:
    for value, label in labels_of(ids):
        number = value // IDS_PER_CLASS if 0 < value < 65535 else 0
        if names and (number > len(names) or (not number and len(names) > 1)):
            cause = f"the value {abs(value)} names none of the {len(names)} classes in classes.txt"
            raise RgbdetError(path, cause, "Write 1000 x class + instance, with classes from 1.")
        category = names[number - 1].strip() if names else str(number or DEFAULT_CLASS)
        yield label._replace(category=category)
