"""From a reader's labels to Detections, the same way for every format."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from rgbdet.base.errors import RgbdetError, suggest
from rgbdet.data.checks.problems import Problems
from rgbdet.data.labels.class_names import RESERVED, class_key
from rgbdet.data.labels.named_classes import CLASS_SETS, spellings
from rgbdet.data.readers.box_formats import are_normalised
from rgbdet.data.readers.listing import FrameRecord, Listing, class_names, numbered_classes
from rgbdet.storage.files import parsing
from rgbdet.structures import Category, Detections, Masks

MASK_CURE = "Export the labels again, at the images' own size."


def select_classes(
    listing: Listing, wanted: str | None
) -> tuple[tuple[Category, ...], dict[str, int]]:
    """The classes, and the position among them of each name that the labels use."""
    found = class_names(listing.records)
    wanted = wanted or listing.keep
    if wanted in CLASS_SETS:
        names = CLASS_SETS[wanted]
        positions = {own: names.index(name) for own, name in spellings(found, names).items()}
        return tuple(numbered_classes(names)), positions

    found = [name for name in found if class_key(name) not in RESERVED]
    classes = listing.classes or numbered_classes(found)
    classes = [category for category in classes if class_key(category.name) not in RESERVED]
    if wanted:
        known = [category.name for category in classes]
        by_key = {class_key(name): name for name in known}
        names = [name.strip() for name in wanted.split(",")]
        names = [name if name in known else by_key.get(class_key(name), name) for name in names]
        if unknown := [name for name in names if name not in known]:
            cure = suggest(unknown[0], [*known, *CLASS_SETS])
            raise RgbdetError("--classes", f"the data has no class {unknown[0]!r}", cure)
        classes = [category for category in classes if category.name in names]
    classes = sorted(classes, key=lambda category: (isinstance(category.id, str), category.id))
    return tuple(classes), {category.name: n for n, category in enumerate(classes)}


def require_pixel_boxes(records: list[FrameRecord], problems: Problems) -> None:
    """Report label files whose boxes all lie in the image's first pixel: they are normalised."""
    suspects: dict[Path, bool] = {}
    for record in records:
        if record.labels and record.objects and suspects.get(record.labels, True):
            far_corners = np.array([label.box[2:] for label in record.objects if label.box])
            suspects[record.labels] = are_normalised(far_corners) and bool((far_corners > 0).all())
    reported = {problem.file for problem in problems.errors}
    for path in (p for p, suspect in suspects.items() if suspect and str(p) not in reported):
        cause = "its coordinates run from 0 to 1, where this format has pixels"
        problems.error(path, cause, "Multiply them by the image's width and height.")


def to_truth(
    record: FrameRecord,
    classes: tuple[Category, ...],
    positions: dict[str, int],
    problems: Problems,
) -> Detections | None:
    """Boxes are clipped to the frame. One that has no area left is dropped, with a warning."""
    if record.size is None:
        return None
    height, width = record.size
    where = record.labels or record.image.path
    kept, rows = [], []
    for label in record.objects:
        if label.category not in positions:
            continue
        box = label.box
        if box is None:
            with problems.catching(), parsing(where, f"a mask of {record.name}", MASK_CURE):
                box = tuple(Masks((label.segment,), record.size).boxes()[0])
            if box is None:
                continue
        x1, y1, x2, y2 = max(box[0], 0), max(box[1], 0), min(box[2], width), min(box[3], height)
        if x2 > x1 and y2 > y1:
            kept.append(label)
            rows.append((x1, y1, x2, y2, math.nan if label.area is None else label.area, 1))
        else:
            cause = f"a {label.category!r} box of {record.name} has no area inside the image"
            problems.warn(where, cause, "It is left out; draw it again if it is an object.")

    table = np.array(rows, float).reshape(-1, 6)
    segments = tuple(label.segment for label in kept)
    crowd, difficult = [label.crowd for label in kept], [label.difficult for label in kept]
    return Detections(
        table[:, :4],
        np.array([positions[label.category] for label in kept], np.int64),
        table[:, 5],
        classes,
        Masks(segments, record.size) if any(segments) else None,
        np.array(crowd) if any(crowd) else None,
        np.array(difficult) if any(difficult) else None,
        table[:, 4],
    )
