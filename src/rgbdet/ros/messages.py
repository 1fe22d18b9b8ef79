"""A prediction as the messages of vision_msgs 4, which Humble and later releases have."""

from __future__ import annotations

from typing import Any

from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    Detection3D,
    Detection3DArray,
    ObjectHypothesisWithPose,
)

from rgbdet.inference.prediction import Prediction


def _detections(kind: type, found: Prediction, header: Any) -> list[Any]:
    """One for each object, with its class, score and id."""
    detections = []
    for row, name in enumerate(found.names):
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id, result.hypothesis.score = name, float(found.scores[row])
        track = "" if found.track_ids is None else str(found.track_ids[row])
        detections.append(kind(header=header, results=[result], id=track))
    return detections


def _filled(kind: type, numbers: Any) -> Any:
    return kind(**dict(zip("xyzw", map(float, numbers), strict=False)))


def boxes_2d(found: Prediction, header: Any) -> Any:
    detections = _detections(Detection2D, found, header)
    for detection, (x, y, width, height) in zip(detections, found.xywh.tolist(), strict=True):
        box = detection.bbox
        box.center.position.x, box.center.position.y = x + width / 2, y + height / 2
        box.size_x, box.size_y = width, height
    return Detection2DArray(header=header, detections=detections)


def boxes_3d(found: Prediction, header: Any) -> Any:
    """In the robot's frame if it has a pose. An object without depth is left out."""
    found = found[found.boxes3d.known]
    boxes = found.boxes3d.moved(found.pose) if found.pose else found.boxes3d
    detections = _detections(Detection3D, found, header)
    rows = zip(detections, boxes.centres, boxes.quaternions, boxes.sizes, strict=True)
    for detection, centre, quaternion, size in rows:
        pose = Pose(position=_filled(Point, centre), orientation=_filled(Quaternion, quaternion))
        detection.bbox.center = detection.results[0].pose.pose = pose
        detection.bbox.size = _filled(Vector3, size)
    return Detection3DArray(header=header, detections=detections)
