"""COCO files whose boxes are corners, centres or normalised, as scripts often write them.

The reader takes every box for x, y, width, height in pixels. This module converts them afterwards.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.readers import box_formats as formats
from rgbdet.data.readers.listing import FrameRecord, Label, ReadContext
from rgbdet.data.readers.shapes import polygon_segment
from rgbdet.structures import Masks, Size

BOXES_TESTED, MASKS_TESTED = 2000, 25
CURE = "Write each bbox as x, y, width, height in pixels, from the box's top left corner."
Sized = tuple[Label, Size]


def correct_boxes(context: ReadContext, files: dict[Path, list[FrameRecord]]) -> None:
    samples = {path: sample for path, own in files.items() if (sample := _sample(own))}
    with np.errstate(all="ignore"):
        shown = {path: _evident_format(sample) for path, sample in samples.items()}
        for path, sample in samples.items():
            boxes, normalised = _relative_boxes(sample)
            with context.problems.catching():
                # A small file may show nothing, and was written by the same script as the others.
                name = shown[path] or _likely_format(path, boxes, normalised, set(shown.values()))
                if normalised or name != formats.XYWH:
                    _convert(files[path], name, normalised)
                    unit = "normalised" if normalised else "in pixels"
                    context.notes.append(f"the boxes of {path.name} are read as {name}, {unit}")


def _sample(records: list[FrameRecord]) -> list[Sized]:
    step = sum(len(record.objects) for record in records) // BOXES_TESTED + 1
    spread = [record for record in records if record.objects][::step]
    return [(label, e.size) for e in spread for label in e.objects if label.box and e.size]


def _written(labels: list[Label]) -> np.ndarray:
    boxes = np.array([label.box for label in labels], float).reshape(-1, 4)
    boxes[:, 2:] -= boxes[:, :2]
    return boxes


def _sides(sample: list[Sized]) -> np.ndarray:
    return np.array([size[::-1] * 2 for _, size in sample], float)


def _relative_boxes(sample: list[Sized]) -> tuple[np.ndarray, bool]:
    """The boxes' own numbers normalised, and whether they were written so."""
    boxes = _written([label for label, _ in sample])
    normalised = formats.are_normalised(boxes)
    return (boxes if normalised else boxes / _sides(sample)), normalised


def _evident_format(sample: list[Sized]) -> str | None:
    """The format that the file's masks, areas or image borders prove, if they prove one."""
    boxes, normalised = _relative_boxes(sample)
    sides = _sides(sample)
    masked = [row for row, (label, _) in enumerate(sample) if label.segment]
    extents = {}
    for row in masked[:: len(masked) // MASKS_TESTED + 1]:
        label, size = sample[row]
        with suppress(ValueError, msgspec.DecodeError):  # Checking the frame reports the damage.
            segment = _in_pixels(label.segment, size) if normalised else label.segment
            extents[row] = Masks((segment,), size).boxes()[0] / sides[row]
    if extents and (name := formats.best_match(boxes[[*extents]], np.array([*extents.values()]))):
        return name

    fits = formats.fitting(boxes)
    areas = np.array([label.area for label, _ in sample], float) / sides[:, :2].prod(1)
    as_corners = np.isclose(areas, (boxes[:, 2:] - boxes[:, :2]).prod(1), rtol=0.01, atol=0)
    as_sides = np.isclose(areas, boxes[:, 2:].prod(1), rtol=0.01, atol=0)
    if formats.XYXY in fits and as_corners.mean() > 0.9 and as_sides.mean() < 0.5:
        return formats.XYXY
    if formats.are_corners(boxes, formats.XYWH):
        return formats.XYXY
    return fits[0] if normalised and len(fits) == 1 else None


def _likely_format(path: Path, boxes: np.ndarray, normalised: bool, others: set[str | None]) -> str:
    fits = formats.fitting(boxes)
    if len(shown := others - {None}) == 1 and (name := shown.pop()) in fits:
        return name
    if normalised:
        cause = "its boxes are normalised, from a corner or a centre that cannot be told"
        raise RgbdetError(path, cause, CURE)
    wrong = formats.misfits(boxes, formats.XYWH)
    if fits and wrong.sum() >= max(3, 0.25 * len(wrong)):
        cause = f"{wrong.mean():.0%} of its boxes leave the image, but would fit as {fits[0]}"
        raise RgbdetError(path, cause, CURE)
    return formats.XYWH


def _in_pixels(segment: bytes | None, size: Size) -> bytes | None:
    """Normalised polygons are scaled. Any other segment stays as it is."""
    with suppress(ValueError, msgspec.DecodeError):
        polygons = msgspec.json.decode(segment or b"", type=list[list[float]])
        if formats.are_normalised(np.concatenate(polygons)):
            scaled = (np.reshape(polygon, (-1, 2)) * size[::-1] for polygon in polygons)
            return polygon_segment([polygon.ravel().tolist() for polygon in scaled])
    return segment


def _convert(records: list[FrameRecord], name: str, normalised: bool) -> None:
    for record in records:
        assert record.size
        scale = record.size[::-1] * 2 if normalised else 1
        for row, label in enumerate(record.objects):
            if label.box:
                box = formats.TO_CORNERS[name](_written([label]))[0] * scale
                segment = _in_pixels(label.segment, record.size) if normalised else label.segment
                # The stated area may have been worked out from the misread box.
                record.objects[row] = label._replace(box=tuple(box), segment=segment, area=None)
