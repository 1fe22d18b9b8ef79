"""The lines of YOLO label files: a class, then a box, a polygon, or a box with keypoints."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.readers import box_formats
from rgbdet.data.readers.listing import Label
from rgbdet.data.readers.shapes import polygon_label
from rgbdet.storage.files import read_text
from rgbdet.structures import Size

CURE = "Write each line as: class x_centre y_centre width height, normalised from 0 to 1."
FILES_TESTED, ROWS_TESTED = 200, 400


def read_objects(
    path: Path, size: Size, names: Mapping[int, str] | None, keypoints: bool
) -> list[Label]:
    height, width = size
    objects = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            name, values = _parse(line, names, keypoints)
        except ValueError as error:
            raise RgbdetError(path, f"line {number} is no YOLO label ({error})", CURE) from None
        values[::2] = [x * width for x in values[::2]]
        values[1::2] = [y * height for y in values[1::2]]
        if len(values) == 4:
            x, y, w, h = values
            objects.append(Label(name, (x - w / 2, y - h / 2, x + w / 2, y + h / 2)))
        else:
            objects.append(polygon_label(name, values))
    return objects


def _parse(line: str, names: Mapping[int, str] | None, keypoints: bool) -> tuple[str, list[float]]:
    """A line's class, and its box or polygon. Keypoints or a score after a box are dropped."""
    index, *values = map(float, line.split())
    values = values[:4] if keypoints or len(values) == 5 else values
    if len(values) < 4 or len(values) % 2 or not all(-1 <= value <= 2 for value in values):
        raise ValueError(repr(line[:80]))
    if not index.is_integer() or not 0 <= index < 2**31:
        raise ValueError(f"{index:g} is no class number")
    if names is not None and index not in names:
        raise ValueError(f"class {index:g} is not among the names")
    return str(int(index)) if names is None else names[int(index)], values


def sample_rows(paths: list[Path]) -> list[list[float]]:
    """The numbers after the class, from files spread over the dataset."""
    rows = []
    for path in paths[:: len(paths) // FILES_TESTED + 1]:
        with suppress(RgbdetError, ValueError):  # Reading its objects reports a damaged file.
            rows += [[*map(float, line.split()[1:])] for line in read_text(path).splitlines()]
    return [row for row in rows if row and np.abs(row).max() <= 2]


def require_centres(rows: list[list[float]], where: Path) -> None:
    boxes = np.array([row[:4] for row in rows if len(row) in (4, 5)])
    if len(boxes) and box_formats.are_corners(boxes, box_formats.CXCYWH):
        raise RgbdetError(where, "the boxes here fit their images only as x1 y1 x2 y2", CURE)


def have_keypoints(rows: list[list[float]], where: Path) -> bool:
    """Whether long lines are a box and keypoints (x, y or x, y, visibility), and not polygons.

    Every object has the same number of keypoints, and they lie in its box.
    """
    rows = [row for row in rows if len(row) > 5]
    if len({len(row) for row in rows}) != 1:
        return False
    table = np.array(rows[:: len(rows) // ROWS_TESTED + 1])
    centres, sides, rest = table[:, None, :2], table[:, None, 2:4], table[:, 4:]
    if rest.shape[1] % 3 == 0 and np.isin(rest[:, 2::3], (0, 1, 2)).all() and sides.any(0).all():
        return True
    for step in (n for n in (3, 2) if rest.shape[1] % n == 0):
        points = rest.reshape(len(table), -1, step)[..., :2]
        inside = (np.abs(points - centres) <= 0.65 * sides).all(2) | (points <= 0).all(2)
        fits = (inside.mean(1) >= 0.75) & ~box_formats.misfits(table[:, :4], box_formats.CXCYWH)
        if fits.mean() < 0.8:
            continue
        # A small polygon fits too. But its second point lies in that box, and its outline is plain.
        apart = (np.abs(sides - centres) > 0.65 * sides).any((1, 2))
        if rest.shape[1] % 2 or (odd := np.mean(apart | [*map(_self_intersects, table)])) >= 0.5:
            return True
        if odd > 0.2:
            cure = "For keypoints, add a data.yaml with names and kpt_shape. Else repair the lines."
            raise RgbdetError(
                where, "the lines here could be keypoints or self-intersecting polygons", cure
            )
    return False


def _self_intersects(outline: np.ndarray) -> bool:
    """Whether it crosses itself. One of four points must be convex, as a rotated box is."""
    if len(outline) == 8:
        return not cv2.isContourConvex(outline.reshape(-1, 2).astype(np.float32))
    starts = outline.reshape(-1, 2)[:: len(outline) // 200 + 1]
    edges = np.roll(starts, -1, 0) - starts
    offsets = starts[None] - starts[:, None]
    # side[i, j]: on which side of edge i the point j lies.
    side = edges[:, None, 0] * offsets[..., 1] - edges[:, None, 1] * offsets[..., 0]
    straddles = side * np.roll(side, -1, 1) < -1e-12
    return bool((straddles & straddles.T).any())
