"""COCO results files, under the user's own image and class ids."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.base.files import parsing, read_json, write_json
from rgbdet.data.frame import Frame
from rgbdet.structures import Category, Detections, Masks

RESULTS_FILE = "results.json"


class Result(msgspec.Struct, omit_defaults=True, gc=False):
    image_id: int | str
    category_id: int | str
    score: float
    bbox: tuple[float, float, float, float] | None = None
    segmentation: Any = None


def to_results(frames: Sequence[Frame], found: Sequence[Detections]) -> list[Result]:
    """Rounded as they will be stored, so that the file scores exactly as they do."""
    results = []
    for frame, objects in zip(frames, found, strict=True):
        boxes = objects.xywh
        scores = objects.scores.astype(float).round(6).tolist()
        for row, (box, label) in enumerate(
            zip(boxes.round(2).tolist(), objects.labels, strict=True)
        ):
            mask = objects.masks.rle(row) if objects.masks else None
            results.append(
                Result(frame.id, objects.classes[label].id, scores[row], tuple(box), mask)
            )
    return results


def write_results(path: Path, results: list[Result]) -> None:
    write_json(path, results, indent=-1)


def read_results(path: Path) -> list[Result]:
    return read_json(path, list[Result])


def from_results(
    results: list[Result], frames: Sequence[Frame], classes: tuple[Category, ...], where: str | Path
) -> list[Detections]:
    """One Detections for each frame. Results of other images or classes must be left out first."""
    positions = {str(category.id): n for n, category in enumerate(classes)}
    by_image = defaultdict(list)
    for result in results:
        by_image[str(result.image_id)].append(result)
    masked = any(result.segmentation for result in results)
    if any(result.bbox is None and not result.segmentation for result in results):
        raise RgbdetError(where, "a result has neither bbox nor segmentation", "Give it one.")
    found = []
    for frame in frames:
        own = by_image[str(frame.id)]
        assert frame.size is not None
        masks = Masks(tuple(r.segmentation or None for r in own), frame.size) if masked else None
        boxes = np.array([result.bbox or (0, 0, 0, 0) for result in own], float).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        if masks:
            with parsing(
                where, f"masks of image {frame.id}", "Write them at the image's own size."
            ):
                boxed = np.array([result.bbox is not None for result in own])
                boxes = np.where(boxed[:, None], boxes, masks.boxes())
        labels = np.array([positions[str(result.category_id)] for result in own], np.int64)
        found.append(
            Detections(boxes, labels, np.array([r.score for r in own], float), classes, masks)
        )
    return found
