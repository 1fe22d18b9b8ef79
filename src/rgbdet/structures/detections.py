"""Objects in one image, labelled or predicted."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from typing_extensions import Self

from rgbdet.base.extras import optional
from rgbdet.structures.masks import Masks

if TYPE_CHECKING:
    import supervision


def known_cell(column: np.ndarray | None, row: int) -> Any:
    """A row of numbers for JSON, or None if it is unknown."""
    if column is None or np.isnan(column[row]).any():
        return None
    return column[row].astype(float).round(4).tolist()


@dataclass(frozen=True, slots=True)
class Category:
    """A class under the id and name that the user's data gives it."""

    id: int | str
    name: str


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    """One object a row. Index it as an array: `found[found.scores > 0.5]`, `found[:3]`.

    boxes: (N, 4) x1, y1, x2, y2 in pixels, from the image's top left corner.
    labels: (N,) positions in `classes`.
    scores: (N,) from 0 to 1; 1 for labelled objects.
    crowd, difficult: (N,) bool, labelled objects that neither count as missed nor as found.
    areas: (N,) pixels as the labels state them, NaN where they do not.
    distances: (N,) metres along the optical axis, NaN where unknown.
    positions: (N, 3) metres in the camera's frame (x right, y down, z forward), NaN likewise.
    sizes: (N, 3) metres along those axes, of the part that the camera sees; NaN likewise.
    track_ids: (N,) from 1, the same for one object in all frames of a sequence.
    """

    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    classes: tuple[Category, ...] = ()
    masks: Masks | None = None
    crowd: np.ndarray | None = None
    difficult: np.ndarray | None = None
    areas: np.ndarray | None = None
    distances: np.ndarray | None = None
    positions: np.ndarray | None = None
    sizes: np.ndarray | None = None
    track_ids: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: Any) -> Self:
        rows = np.atleast_1d(np.arange(len(self))[index])
        columns: dict[str, Any] = {
            field.name: value[rows]
            for field in fields(self)
            if isinstance(value := getattr(self, field.name), np.ndarray)
        }
        return replace(self, masks=None if self.masks is None else self.masks.take(rows), **columns)

    @property
    def names(self) -> list[str]:
        return [self.classes[label].name for label in self.labels]

    @property
    def xywh(self) -> np.ndarray:
        """(N, 4) boxes as COCO has them: x, y, width, height."""
        return np.hstack([self.boxes[:, :2], self.boxes[:, 2:] - self.boxes[:, :2]])

    @property
    def ignored(self) -> np.ndarray:
        """(N,) bool: crowds and difficult objects."""
        ignored = np.zeros(len(self), bool)
        for flags in (self.crowd, self.difficult):
            if flags is not None:
                ignored |= flags
        return ignored

    def to_records(self) -> list[dict[str, Any]]:
        """One plain dict an object, fit for JSON. What is unknown is None."""
        return [
            {
                "label": name,
                "score": known_cell(self.scores, row),
                "box": known_cell(self.boxes, row),
                "distance_m": known_cell(self.distances, row),
                "position_m": known_cell(self.positions, row),
                "size_m": known_cell(self.sizes, row),
            }
            | ({} if self.track_ids is None else {"track_id": int(self.track_ids[row])})
            for row, name in enumerate(self.names)
        ]

    def to_supervision(self) -> supervision.Detections:
        metric = {"distance_m": self.distances, "position_m": self.positions, "size_m": self.sizes}
        return optional("supervision", "supervision", "to_supervision").Detections(
            xyxy=self.boxes.astype(np.float32),
            mask=None if self.masks is None else np.asarray(self.masks),
            confidence=self.scores,
            class_id=self.labels,
            tracker_id=self.track_ids,
            data={"class_name": np.array(self.names, str)}
            | {name: column for name, column in metric.items() if column is not None},
        )
