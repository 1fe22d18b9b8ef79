"""Isaac Replicator's BasicWriter: `rgb_N.png` with `bounding_box_2d_tight_N.npy` and its names."""

from __future__ import annotations

import re

import numpy as np

from rgbdet.data.readers.listing import Label, Listing, ReadContext
from rgbdet.storage.files import MAX_SMALL_BYTES, parsing, read_json, require_file

CURE = "Write it again with bounding_box_2d_tight switched on."
_BOXES = re.compile(r"(.*/|)bounding_box_2d_tight_(\d+)\.npy")


def read(context: ReadContext) -> Listing | None:
    tree = context.tree
    matches = [match for name in tree.files([".npy"]) if (match := _BOXES.fullmatch(name))]
    if not matches:
        return None
    images = {name.rpartition(".")[0]: name for name in tree.images()}
    records = []
    for match in matches:
        name, folder, number = match.group(0, 1, 2)
        # With several cameras, each kind of output has a folder of its own.
        stem = f"{re.sub('bounding_box_2d_tight/$', 'rgb/', folder)}rgb_{number}"
        if stem not in images:
            context.missing_image(name, stem)
            continue
        path, names = tree.path(name), f"{folder}bounding_box_2d_tight_labels_{number}.json"
        tree.claimed.update((name, names))
        with context.problems.catching(), parsing(path, "Replicator's boxes", CURE):
            record = context.record(images[stem], name)
            classes = read_json(tree.path(names), dict[int, dict[str, str]])
            require_file(path, MAX_SMALL_BYTES)
            # Mapped, so that a damaged header cannot ask for more memory than the file holds.
            for row in np.array(np.load(path, mmap_mode="r", allow_pickle=False)):
                x1, y1, x2, y2 = (float(row[key]) for key in ("x_min", "y_min", "x_max", "y_max"))
                category = classes[int(row["semanticId"])]["class"]
                record.objects.append(Label(category, (x1, y1, x2 + 1, y2 + 1)))
            records.append(record)
    return Listing(records)
