"""COCO's metrics, computed by hotcoco."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import hotcoco
import numpy as np

from rgbdet.evaluation.matches import COCO_RECALLS, ClassMatches, Matches
from rgbdet.structures import Detections

Shape = Literal["box", "mask"]
NAMES = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")
THRESHOLDS = 10
COCO_LIMIT = 100
ERRORS = {
    "Cls": "classification",
    "Loc": "localisation",
    "Both": "classification and localisation",
    "Dupe": "duplicate",
    "Bkg": "background",
    "Miss": "missed",
}


def detection_limit(truth: Sequence[Detections]) -> int:
    """How many detections count in one image and class: COCO's 100, unless objects outnumber it."""
    most = max(np.bincount(own.labels[~own.ignored]).max(initial=0) for own in truth)
    return COCO_LIMIT if most <= COCO_LIMIT else 2 * int(most)


def _rows(images: Sequence[Detections], shape: Shape, truth: bool) -> list[dict[str, Any]]:
    """COCO annotations, with images and classes numbered from 1."""
    rows: list[dict[str, Any]] = []
    for image, objects in enumerate(images, 1):
        own = _box_rows(objects, image, len(rows) + 1)
        for n, row in enumerate(own if truth or shape == "mask" else ()):
            masks = objects.masks if objects.masks and objects.masks.segments[n] else None
            if objects.areas is not None and not np.isnan(objects.areas[n]):
                row["area"] = float(objects.areas[n])
            elif masks:
                row["area"] = float(hotcoco.mask.area(masks.rle(n)))
            if shape == "mask":
                row["segmentation"] = masks.rle(n) if masks else [_outline(*objects.boxes[n])]
                row["iscrowd"] |= truth and not masks  # A box alone cannot judge a mask.
        rows += own
    return rows


def _box_rows(objects: Detections, image: int, first_id: int) -> list[dict[str, Any]]:
    columns = objects.xywh, objects.labels + 1, objects.scores, objects.ignored.astype(int)
    return [
        {
            "id": id,
            "image_id": image,
            "category_id": label,
            "score": score,
            "bbox": box,
            "area": box[2] * box[3],
            "iscrowd": ignored,
        }
        for id, (box, label, score, ignored) in enumerate(
            zip(*(column.tolist() for column in columns), strict=True), first_id
        )
    ]


def _outline(x1: float, y1: float, x2: float, y2: float) -> list[float]:
    return [x1, y1, x2, y1, x2, y2, x1, y2]


class CocoScores:
    """Predictions against truth, image by image. Equal scores rank in the images' order."""

    def __init__(
        self,
        truth: Sequence[Detections],
        found: Sequence[Detections],
        sizes: Sequence[tuple[int, int]],
        shape: Shape,
        limit: int | None = None,
    ) -> None:
        self.classes = len(truth[0].classes)
        around = {
            "images": [{"id": n, "height": h, "width": w} for n, (h, w) in enumerate(sizes, 1)],
            "categories": [{"id": n + 1, "name": str(n)} for n in range(self.classes)],
        }
        self.evaluation = hotcoco.COCOeval(
            hotcoco.COCO(around | {"annotations": _rows(truth, shape, truth=True)}),
            hotcoco.COCO(around | {"annotations": _rows(found, shape, truth=False)}),
            "bbox" if shape == "box" else "segm",
        )
        params = self.evaluation.params
        params.maxDets = [1, 10, limit or detection_limit(truth)]
        self.evaluation.params = params
        self.most_found = max(map(len, found))

    def summary(self) -> tuple[dict[str, float | None], list[float | None]]:
        """COCO's twelve figures and each class's AP, in percent; None where no object counts."""
        self.evaluation.evaluate()
        self.evaluation.accumulate()
        self.evaluation.summary_lines()
        precision = np.asarray(self.evaluation.eval["precision"])[:, :, :, 0, -1]  # type: ignore[index]

        def percent(values: Any) -> list[float | None]:
            return [100 * float(value) if value >= 0 else None for value in values]

        figures = dict(zip(NAMES, percent(self.evaluation.stats), strict=True))
        return figures, percent(precision.mean((0, 1)))

    def matches(self) -> Matches:
        params = self.evaluation.params
        params.areaRng, params.areaRngLbl = params.areaRng[:1], params.areaRngLbl[:1]
        self.evaluation.params = params
        self.evaluation.evaluate()
        cells: list[list[dict[str, Any]]] = [[] for _ in range(self.classes)]
        for cell in filter(None, self.evaluation.eval_imgs):
            cells[cell["category_id"] - 1].append(cell)
        return Matches([_class_matches(own) for own in cells], COCO_RECALLS)

    def errors(self) -> dict[str, float]:
        """TIDE (Bolya et al. 2020): the AP50 that fixing each kind of error would add.

        Call it after `summary` or `matches`.
        """
        gains: Any = self.evaluation.tide_errors()["delta_ap"]
        return {name: 100 * gains[key] for key, name in ERRORS.items()}

    def confusion(self, threshold: float) -> np.ndarray:
        """Counts by true class and found class. The last row and column are the background."""
        # Its own limit is for all classes of an image together.
        counts = self.evaluation.confusion_matrix(max_det=self.most_found, min_score=threshold)
        return np.asarray(counts["matrix"], float)


def _class_matches(cells: list[dict[str, Any]]) -> ClassMatches:
    cells.sort(key=lambda cell: cell["image_id"])
    found = [cell for cell in cells if cell["dtScores"]]

    def joined(lists: Iterable[list[Any]], kind: type) -> np.ndarray:
        return np.fromiter(itertools.chain.from_iterable(lists), kind)

    def images(own: list[dict[str, Any]], key: str) -> np.ndarray:
        numbers = np.array([cell["image_id"] - 1 for cell in own], int)
        return numbers.repeat([len(cell[key]) for cell in own])

    order = np.argsort(-joined((cell["dtScores"] for cell in found), float), kind="stable")
    matched, ignored = (
        np.stack([joined((cell[key][t] for cell in found), kind)[order] for t in range(THRESHOLDS)])
        for key, kind in (("dtMatches", np.int32), ("dtIgnore", bool))
    )
    counted = ~joined((cell["gtIgnore"] for cell in cells), bool)
    return ClassMatches(
        images(found, "dtIds")[order],
        (matched > 0) & ~ignored,
        ignored,
        images(cells, "gtIds")[counted],
        joined((cell["dtIds"] for cell in found), int)[order] - 1,
        matched - 1,
        joined((cell["gtIds"] for cell in cells), int)[counted] - 1,
    )
