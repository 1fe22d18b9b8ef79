"""Instance masks, kept compressed until someone needs their pixels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import msgspec
import numpy as np
from hotcoco import mask as coco_mask

from rgbdet.structures.camera import Size, box_scale
from rgbdet.structures.resampling import resize_nearest

FARTHEST_POINT = 100


class _RunLengths(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


@dataclass(frozen=True, slots=True, eq=False)
class Masks:
    """One mask a row, on an image of `size`. `np.asarray(masks)` is (N, H, W) bool.

    A segment is COCO polygons, a COCO run-length dict, the JSON of either (far smaller in memory
    than parsed polygons), or None for an object that has a box alone.
    """

    segments: tuple[Any, ...]
    size: Size

    @classmethod
    def from_pixels(cls, masks: Iterable[np.ndarray], size: Size) -> Masks:
        """Compress (H, W) bool arrays, holding one at a time."""
        return cls(tuple(coco_mask.encode(mask) for mask in masks), size)

    def __len__(self) -> int:
        return len(self.segments)

    def take(self, rows: Iterable[int]) -> Masks:
        return Masks(tuple(self.segments[row] for row in rows), self.size)

    @property
    def present(self) -> np.ndarray:
        """(N,) bool, false for objects that have no mask."""
        return np.array([segment is not None for segment in self.segments], bool)

    def rle(self, row: int) -> dict[str, Any]:
        """One mask as COCO's compressed run-length dict, fit for JSON. An absent one is empty."""
        segment = self.segments[row]
        if isinstance(segment, bytes):
            segment = self._parsed(segment)
        if isinstance(segment, list):
            polygons = [polygon for polygon in segment if len(polygon) >= 6]
            segment = (
                coco_mask.merge(coco_mask.frPyObjects(polygons, *self.size)) if polygons else None
            )
        if segment is None:
            segment = {"size": list(self.size), "counts": [self.size[0] * self.size[1]]}
        if tuple(segment["size"]) != self.size:
            raise ValueError(f"a mask of size {segment['size']} on an image of {list(self.size)}")
        if isinstance(segment["counts"], list):
            segment = coco_mask.frPyObjects(segment, *self.size)
        counts = segment["counts"]
        return {
            "size": list(self.size),
            "counts": counts if isinstance(counts, str) else counts.decode(),
        }

    def _parsed(self, text: bytes) -> Any:
        """A segment from a label file. Raises ValueError on what the mask library must not get."""
        segment = msgspec.json.decode(text, type=list[list[float]] | _RunLengths, strict=False)
        if isinstance(segment, _RunLengths):
            if isinstance(segment.counts, list) and (
                min(segment.counts, default=0) < 0 or sum(segment.counts) > math.prod(segment.size)
            ):
                raise ValueError("its run lengths do not fit its size")
            return {"size": list(segment.size), "counts": segment.counts}
        # Drawing an outline takes memory proportional to its length.
        reach = FARTHEST_POINT * max(self.size)
        if any(polygon and max(max(polygon), -min(polygon)) > reach for polygon in segment):
            raise ValueError("a point of its polygon lies far outside the image")
        return segment

    def boxes(self) -> np.ndarray:
        """(N, 4) tight x1, y1, x2, y2."""
        boxes = np.array([coco_mask.toBbox(self.rle(row)) for row in range(len(self))], float)
        boxes = boxes.reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        return boxes

    def __iter__(self) -> Iterator[np.ndarray]:
        for row in range(len(self)):
            yield coco_mask.decode(self.rle(row)).view(bool)

    def resized(self, size: Size) -> Iterator[np.ndarray]:
        """Each mask as bool pixels at `size`, by nearest neighbour."""
        for mask in self:  # RLE decodes in column-major order, so the transpose is contiguous.
            yield cv2.transpose(resize_nearest(mask.view(np.uint8).T, size[::-1])).view(bool)

    def cropped(self, size: Size) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
        """For each mask at `size`: rows and columns that hold all of it, and its pixels in them."""
        boxes = self.boxes() * box_scale(self.size, size) + (-1, -1, 2, 2)
        masks = self if size == self.size else self.resized(size)
        for (left, top, right, bottom), mask in zip(boxes.clip(0).astype(int), masks, strict=True):
            window = slice(top, bottom), slice(left, right)
            yield window, np.ascontiguousarray(mask[window])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(list(self), dtype or bool).reshape(len(self), *self.size)
