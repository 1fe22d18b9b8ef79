"""`locate`: any tool's masks or boxes, placed in 3D."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np

from rgbdet.base.errors import RgbdetError, explaining
from rgbdet.data.inputs.stills import gather
from rgbdet.depth.calibration.cameras import CameraLike
from rgbdet.depth.files import DepthLike, read_depth
from rgbdet.depth.units import Unit
from rgbdet.inference.poses import PoseLike, read_pose
from rgbdet.inference.prediction import Prediction
from rgbdet.inference.predictor import Array, ImageLike
from rgbdet.storage.arrays import as_array
from rgbdet.structures import Category, Detections, Masks, Size, same_shape

CURE = "Give N x H x W masks, one for each object."


def locate(
    masks: Array | Iterable[Any] | None,
    depth: DepthLike,
    *,
    camera: CameraLike | None = None,
    depth_unit: Unit = None,
    boxes: Array | Sequence[Sequence[float]] | None = None,
    labels: Array | Sequence[str | int] | None = None,
    scores: Array | Sequence[float] | None = None,
    image: ImageLike | None = None,
    pose: PoseLike | None = None,
) -> Prediction:
    """Distances, positions, 3D boxes and points for objects that anything has found, in order.

    masks: (N, H, W) as an array, a tensor or a list, of bools, 0 and 255, probabilities or logits;
        or COCO run-length dicts. They show the depth's view, at any size. None for boxes alone.
    depth, camera, depth_unit: as for `read_depth`. Without a camera, only distances are known.
    boxes: (N, 4) x1, y1, x2, y2 in the pixels of the masks, else of the image, else of the depth.
    labels: each object's name or number. image: for `draw`, a `Tracker` and the points' colours.
    """
    sample = None if image is None else gather(image, depth, camera, depth_unit, False)
    own = sample.depth if sample and sample.depth else read_depth(depth, depth_unit, camera)
    size = sample.size if sample else own.size
    if masks is None and boxes is None:
        raise RgbdetError("masks", "there are neither masks nor boxes", "Give one of them.")
    with explaining("masks", "these are no masks", CURE):
        packed = None if masks is None else _as_masks(masks, size)
        xyxy = packed.boxes() if packed is not None else None
    if packed is not None:
        if not (packed.size == size if sample else same_shape(packed.size, size)):
            sides = "{1}x{0}".format
            cause = f"they have {sides(*packed.size)} pixels, and the frame {sides(*size)}"
            raise RgbdetError("masks", cause, "Give masks of the whole frame, with no padding.")
        size = packed.size
    if boxes is not None:
        with explaining("boxes", "these are no boxes", "Give N x 4 numbers: x1, y1, x2, y2."):
            xyxy = _as_boxes(boxes)
    assert xyxy is not None
    count = len(xyxy)
    names = ["object"] * count if labels is None else list(map(str, as_array(labels).ravel()))
    confidences = np.ones(count) if scores is None else as_array(scores).astype(float).ravel()
    for name, column in (("masks", packed), ("labels", names), ("scores", confidences)):
        if column is not None and len(column) != count:
            cause = f"there are {len(column)} for {count} objects"
            raise RgbdetError(name, cause, "Give one for each object.")
    kinds, numbers = np.unique(np.array(names, str), return_inverse=True)
    classes = tuple(Category(number, name) for number, name in enumerate(kinds.tolist(), 1))
    objects = Detections(xyxy, numbers, confidences, classes, packed)
    found = Prediction.located(objects, own, size, sample)
    return found if pose is None else replace(found, pose=read_pose(pose))


def _as_boxes(given: Any) -> np.ndarray:
    boxes = as_array(given).astype(float)
    if boxes.size and (boxes.ndim > 2 or boxes.shape[-1] != 4):
        raise ValueError(f"their shape is {boxes.shape}")
    boxes = boxes.reshape(-1, 4)
    if not np.isfinite(boxes).all() or (boxes[:, 2:] < boxes[:, :2]).any():
        raise ValueError("one is not finite, or ends before it starts")
    return boxes


def _as_masks(given: Any, size: Size) -> Masks:
    """size: that of the result, if there are no masks to tell it."""
    if isinstance(given, Masks):
        return given
    if isinstance(given, str | PathLike):
        raise ValueError(f"{Path(given).name} is a file name")
    rows = [given] if getattr(given, "ndim", 3) == 2 else list(given)
    if rows and isinstance(rows[0], Mapping):
        texts = (
            {"size": list(map(int, row["size"])), "counts": _counts(row["counts"])} for row in rows
        )
        height, width = rows[0]["size"]
        return Masks(tuple(map(msgspec.json.encode, texts)), (int(height), int(width)))
    patches, sizes = [], set()
    for row in rows:
        mask = _as_bools(as_array(row))
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
        patches.append(((y, x), mask[y : y + height, x : x + width].copy()))
        sizes.add(mask.shape)
    if len(sizes) > 1:
        raise ValueError("they differ in size")
    return Masks.from_patches(patches, sizes.pop() if sizes else size)


def _counts(counts: Any) -> Any:
    return counts.decode() if isinstance(counts, bytes) else counts


def _as_bools(mask: np.ndarray) -> np.ndarray:
    mask = mask[0] if mask.ndim == 3 and len(mask) == 1 else mask
    if mask.ndim != 2 or mask.dtype.kind not in "buif":
        raise ValueError(f"one is {mask.dtype} of shape {mask.shape}")
    if mask.dtype.kind == "b":
        return mask
    if mask.dtype.kind == "f":
        return mask > (0 if mask.min() < 0 else 0.5)
    if (top := mask.max()) == 255:  # Its edges may be soft.
        return mask > 127
    if ((mask > 0) & (mask < top)).any():
        raise ValueError("one holds several ids: split it, as ids == numbers[:, None, None]")
    return mask > 0
