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

from rgbdet.structures.camera import Size
from rgbdet.structures.resampling import resize_nearest

FARTHEST_POINT = 100


class _RunLengths(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


@dataclass(frozen=True, slots=True, eq=False)
class Patch:
    """A mask as its pixels, (h, w) bool and contiguous, in a window that holds all of it."""

    top: int
    left: int
    pixels: np.ndarray

    @property
    def window(self) -> tuple[slice, slice]:
        height, width = self.pixels.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)

    @property
    def box(self) -> tuple[int, int, int, int]:
        """Tight x1, y1, x2, y2; zeros if the mask is empty."""
        x, y, width, height = cv2.boundingRect(self.pixels.view(np.uint8))
        x, y = x + self.left, y + self.top
        return (x, y, x + width, y + height) if width else (0, 0, 0, 0)

    def pasted(self, size: Size) -> np.ndarray:
        mask = np.zeros(size, bool, order="F")
        mask[self.window] = self.pixels
        return mask

    def resized(self, old: Size, new: Size) -> Patch:
        """The same mask on the image at another size, by nearest neighbour."""
        if old == new:
            return self
        starts, picks = [], []
        for span, before, after in zip(self.window, old, new, strict=True):
            sources = resize_nearest(np.arange(before, dtype=np.int32)[None], (1, after))[0]
            start, stop = sources.searchsorted((span.start, span.stop))
            starts.append(int(start))
            picks.append(sources[start:stop] - span.start)
        return Patch(starts[0], starts[1], self.pixels.take(picks[0], 0).take(picks[1], 1))


@dataclass(frozen=True, slots=True, eq=False)
class Masks:
    """One mask a row, on an image of `size`. `np.asarray(masks)` is (N, H, W) bool.

    A segment is COCO polygons, a COCO run-length dict, the JSON of either (far smaller in memory
    than parsed polygons), a `Patch`, or None for an object that has a box alone.
    """

    segments: tuple[Any, ...]
    size: Size

    @classmethod
    def from_pixels(cls, masks: Iterable[np.ndarray], size: Size) -> Masks:
        """Compress (H, W) bool arrays, holding one at a time."""
        return cls(tuple(coco_mask.encode(mask) for mask in masks), size)

    @classmethod
    def from_patches(
        cls, patches: Iterable[tuple[tuple[int, int], np.ndarray]], size: Size
    ) -> Masks:
        """From each mask's (top, left) and its (h, w) bool pixels there, which are not copied.

        What lies outside the image is cut off. Nothing is compressed until `rle` is called.
        """

        def inside(top: int, left: int, pixels: np.ndarray) -> Patch:
            rows = slice(max(-top, 0), max(size[0] - top, 0))
            columns = slice(max(-left, 0), max(size[1] - left, 0))
            pixels = np.ascontiguousarray(pixels[rows, columns], bool)
            return Patch(max(top, 0), max(left, 0), pixels)

        return cls(tuple(inside(int(y), int(x), pixels) for (y, x), pixels in patches), size)

    def compressed(self) -> Masks:
        """With run lengths in place of patches, for masks that are kept for many frames."""
        rows = enumerate(self.segments)
        return Masks(tuple(self.rle(n) if isinstance(s, Patch) else s for n, s in rows), self.size)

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
        if isinstance(segment, Patch):
            segment = coco_mask.encode(segment.pasted(self.size))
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
        return np.array([self._box(row) for row in range(len(self))], float).reshape(-1, 4)

    def _box(self, row: int) -> tuple[float, float, float, float]:
        if isinstance(segment := self.segments[row], Patch):
            return segment.box
        x, y, width, height = coco_mask.toBbox(self.rle(row))
        return x, y, x + width, y + height

    def _pixels(self, row: int) -> np.ndarray:
        if isinstance(segment := self.segments[row], Patch):
            return segment.pasted(self.size)
        return coco_mask.decode(self.rle(row)).view(bool)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self._pixels, range(len(self)))

    def patch(self, row: int) -> Patch:
        if isinstance(segment := self.segments[row], Patch):
            return segment
        left, top, right, bottom = map(int, self._box(row))
        return Patch(top, left, np.ascontiguousarray(self._pixels(row)[top:bottom, left:right]))

    def resized(self, size: Size) -> Iterator[np.ndarray]:
        """Each mask as bool pixels at `size`, by nearest neighbour."""
        for mask in self:  # RLE decodes in column-major order, so the transpose is contiguous.
            yield cv2.transpose(resize_nearest(mask.view(np.uint8).T, size[::-1])).view(bool)

    def cropped(self, size: Size) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
        """For each mask at `size`: rows and columns that hold all of it, and its pixels in them."""
        for row in range(len(self)):
            patch = self.patch(row).resized(self.size, size)
            yield patch.window, patch.pixels

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(list(self), dtype or bool).reshape(len(self), *self.size)
