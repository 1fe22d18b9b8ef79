"""COCO results files, under the user's own image and class ids."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.splits import SPLIT_FILE
from rgbdet.evaluation.plausibility import require_coco_boxes, require_coverage
from rgbdet.storage.files import parsing, read_json, write_json
from rgbdet.structures import Category, Detections, Masks

RESULTS_FILE, METRICS_FILE = "results.json", "metrics.json"
LARGEST_VALUE = 1e6


class Result(msgspec.Struct, omit_defaults=True, gc=False):
    image_id: int | str
    category_id: int | str
    score: float
    bbox: tuple[float, float, float, float] | None = None
    segmentation: Any = None


def to_results(frame: Frame, found: Detections) -> Iterator[Result]:
    """Rounded as they will be stored, so that the file scores exactly as they do."""
    scores = found.scores.astype(float).round(6).tolist()
    for row, box in enumerate(found.xywh.round(2).tolist()):
        mask = found.masks.rle(row) if found.masks else None
        yield Result(frame.id, found.classes[found.labels[row]].id, scores[row], tuple(box), mask)


def write_results(path: Path, results: list[Result]) -> None:
    write_json(path, results, indent=-1)


def read_results(path: Path) -> list[Result]:
    results = read_json(path, list[Result])
    with parsing(path, "COCO results", "Repair the file or export it again."):
        for number, result in enumerate(results, 1):
            if fault := _fault(result):
                raise ValueError(f"result {number}, on image {result.image_id}, has {fault}")
    return results


def _fault(result: Result) -> str | None:
    if result.bbox is None and not result.segmentation:
        return "neither bbox nor segmentation"
    x, y, width, height = result.bbox or (0, 0, 0, 0)
    if width < 0 or height < 0:
        return f"a negative width or height in its bbox {[x, y, width, height]}"
    values: Iterable[float] = result.score, x, y, width, height
    if isinstance(result.segmentation, list):
        values = itertools.chain(values, *result.segmentation)
    for value in values:
        if not abs(value) <= LARGEST_VALUE:
            return f"a score or coordinate that is not a number within {LARGEST_VALUE:,.0f} of zero"
    return None


def from_results(
    results: list[Result], frames: Sequence[Frame], classes: tuple[Category, ...], where: str | Path
) -> list[Detections]:
    """One Detections for each frame. Results of other classes must be left out first.

    where: the model's folder, or the file that they were read from. Another tool's is checked.
    """
    positions = {str(category.id): n for n, category in enumerate(classes)}
    by_image = defaultdict(list)
    for result in results:
        by_image[str(result.image_id)].append(result)
    masked = any(result.segmentation for result in results)
    found = []
    for frame in frames:
        own = by_image[str(frame.id)]
        assert frame.size is not None
        masks = Masks(tuple(r.segmentation or None for r in own), frame.size) if masked else None
        boxes = np.array([result.bbox or (0, 0, 0, 0) for result in own], float).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        if masks:
            cure = "Write them at the image's own size."
            with parsing(where, f"masks of image {frame.id}", cure):
                boxed = np.array([result.bbox is not None for result in own])
                boxes = np.where(boxed[:, None], boxes, masks.boxes())
        labels = np.array([positions[str(result.category_id)] for result in own], np.int64)
        scores = np.array([result.score for result in own], float)
        found.append(Detections(boxes, labels, scores, classes, masks))
    path = Path(where)
    # Beside its own results, rgbdet records which frames it scored.
    if path.is_file() and not (path.name == RESULTS_FILE and path.with_name(SPLIT_FILE).is_file()):
        require_coco_boxes(path, frames, found)
        require_coverage(path, frames, found)
    return found
