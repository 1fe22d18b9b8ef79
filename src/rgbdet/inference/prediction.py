"""The result of `predict` and `locate`."""

from __future__ import annotations

import io
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from rgbdet.draw.overlays import colour_depth, draw_detections
from rgbdet.inference.geometry.ply import write_ply
from rgbdet.inference.geometry.scene import Scene
from rgbdet.inference.positions import locate
from rgbdet.structures import Boxes3D, DepthMap, Detections, Pose, Sample, Size
from rgbdet.structures.detections import known_cell
from rgbdet.types.generated import PathArg

if TYPE_CHECKING:
    import supervision


@dataclass(frozen=True, slots=True, eq=False)
class Prediction(Detections):
    """Detections that know their frame. A notebook shows it, with them drawn.

    pose: the camera's, if it was given. scene: the frame's geometry, worked out on first use and
    shared by all selections of these objects. scene_rows: (N,) their rows in it.
    """

    source: Sample | None = None
    pose: Pose | None = None
    scene: Scene | None = None
    scene_rows: np.ndarray | None = None

    @classmethod
    def located(
        cls, found: Detections, depth: DepthMap | None, size: Size, source: Sample | None
    ) -> Prediction:
        """size: the image that the boxes are on."""
        found = locate(found, depth, size)
        columns = {field.name: getattr(found, field.name) for field in fields(Detections)}
        scene = Scene(found, depth, size)
        return cls(**columns, source=source, scene=scene, scene_rows=np.arange(len(found)))

    @property
    def depth(self) -> DepthMap | None:
        """The depth that the positions come from."""
        return self.scene.depth if self.scene else None

    @property
    def boxes3d(self) -> Boxes3D:
        """In the camera's frame."""
        if self.scene is None or self.scene_rows is None:
            return Boxes3D.unknown(len(self))
        return self.scene.boxes(self.scene_rows)

    @property
    def points(self) -> list[np.ndarray]:
        """Each object's visible surface, (M, 3) float32 metres in the camera's frame."""
        return [points for points, _ in self._clouds()]

    @property
    def robot_positions(self) -> np.ndarray | None:
        """`positions` in the robot's frame; None without a pose."""
        return self.pose.apply(self.positions) if self.pose and self.positions is not None else None

    @property
    def robot_boxes3d(self) -> Boxes3D | None:
        return self.boxes3d.moved(self.pose) if self.pose else None

    def _clouds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each object's points, and their (M, 2) rows and columns in the image."""
        assert self.scene is not None
        assert self.scene_rows is not None
        return [self.scene.cloud(row) for row in self.scene_rows]

    def save_ply(self, path: PathArg) -> None:
        """Write these objects' `points` as one file, with their colours if the image is known."""
        clouds = [(np.zeros((0, 3), np.float32), np.zeros((0, 2), int)), *self._clouds()]
        points, pixels = map(np.concatenate, zip(*clouds, strict=True))
        colours = self.source.image[pixels[:, 0], pixels[:, 1]] if self.source else None
        write_ply(Path(path), points, colours)

    def to_records(self) -> list[dict[str, Any]]:
        """One plain dict an object, fit for JSON. What is unknown is None."""
        records = Detections.to_records(self)
        for record, box in zip(records, self.boxes3d.to_records(), strict=True):
            record["box3d"] = box
        if (boxes := self.robot_boxes3d) is not None:
            positions = self.robot_positions
            for row, (record, box) in enumerate(zip(records, boxes.to_records(), strict=True)):
                record |= {"robot_position_m": known_cell(positions, row), "robot_box3d": box}
        return records

    def to_supervision(self) -> supervision.Detections:
        converted = Detections.to_supervision(self)
        if (positions := self.robot_positions) is not None:
            converted["robot_position_m"] = positions
        return converted

    def draw(self, boxes3d: bool = True) -> np.ndarray:
        """(H, W, 3) uint8 RGB. Where no image is known, the objects are drawn over depth."""
        assert self.scene is not None
        size, camera = self.scene.size, self.depth and self.depth.camera
        image = self.source.image if self.source else colour_depth(self.depth, size)
        boxes = (self.boxes3d, camera) if boxes3d and camera else None
        return draw_detections(image, self, boxes3d=boxes)

    def _repr_jpeg_(self) -> bytes:
        Image.fromarray(self.draw()).save(data := io.BytesIO(), "JPEG", quality=90)
        return data.getvalue()

    def __repr__(self) -> str:
        return f"<{len(self)} objects: {', '.join(self.names[:8])}{', ...' * (len(self) > 8)}>"
