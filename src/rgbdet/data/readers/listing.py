"""What a reader is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DataOptions
from rgbdet.data.checks.problems import Problems
from rgbdet.data.discovery import naming
from rgbdet.data.discovery.pairing import Pairing
from rgbdet.data.discovery.tree import Tree
from rgbdet.data.frames.frame import DepthSource, ImageSource
from rgbdet.data.frames.images import ImageFile
from rgbdet.depth.calibration.cameras import CameraLike
from rgbdet.storage.files import MAX_PIXELS, parsing
from rgbdet.structures import Category, Size

LABEL_WORDS = frozenset(
    {"label", "labels", "annotation", "annotations", "ann", "anns", "xml", "json"}
)


class Label(NamedTuple):
    """One object. `box` is x1, y1, x2, y2 in pixels, or None to take the segment's extent."""

    category: str
    box: tuple[float, ...] | None
    segment: Any = None
    crowd: bool = False
    difficult: bool = False
    area: float | None = None


@dataclass(slots=True)
class FrameRecord:
    """One frame. Readers set `depth` and `camera` only where their format says where they are."""

    name: str
    image: ImageSource
    size: Size | None = None
    objects: list[Label] = field(default_factory=list)
    labels: Path | None = None
    split: str | None = None
    id: int | str | None = None
    depth: DepthSource | None = None
    camera: CameraLike | None = None


@dataclass
class Listing:
    """classes: None to take them from the objects, in alphabetical order, with ids from 1.

    keep: the name of a class set to keep unless `--classes` says otherwise.
    own_depth: whether the reader has already dealt with depth and `--depth`.
    class_lists: the class names of each file that lists some, where there are several.
    """

    entries: list[FrameRecord]
    classes: list[Category] | None = None
    keep: str | None = None
    depth_unit: str | None = None
    own_depth: bool = False
    class_lists: list[list[str]] | None = None


@dataclass
class ReadContext:
    """A folder being read. `only` is the label file, where DATA named one.

    left_out: why an image is no frame, where the reason is not just that it has no labels.
    """

    tree: Tree
    options: DataOptions
    problems: Problems
    only: str | None = None
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)

    def entry(self, image: str, labels: str | None = None, size: Size | None = None) -> FrameRecord:
        """An entry for an image file, in the split that its folders name."""
        source = ImageFile(self.tree.path(image))
        split = naming.split_in(naming.parts(image)[0])
        path = None if labels is None else self.tree.path(labels)
        return FrameRecord(image, source, size or source.size(), [], path, split)

    def head(self, name: str, length: int = 1 << 12) -> bytes:
        """A file's start, to tell its format by. Without zero bytes, UTF-16 looks like ASCII."""
        with parsing(path := self.tree.path(name), "a label file"), path.open("rb") as file:
            return file.read(length).replace(b"\0", b"")

    def pair_labels(
        self, files: Iterable[str], words: Collection[str] = (), images: Iterable[str] | None = None
    ) -> dict[str, str]:
        """Image name to label file, for formats with one file an image."""
        files = list(files)
        cure = "Keep one label file for each image."
        pairing = Pairing("labels", LABEL_WORDS.union(words), self.tree.root, self.problems, cure)
        return pairing.pair(self.tree.images() if images is None else images, files)

    def missing_image(self, labels: str, image: str = "") -> None:
        self.problems.error(
            self.tree.path(labels),
            f"its image {image + ' ' if image else ''}is not in {self.tree.root}",
            "Put the image there, or remove its labels.",
        )

    def leave_out(self, images: Iterable[str], reason: str) -> None:
        self.left_out |= dict.fromkeys(images, reason)


def declared_size(
    where: Path, image: str, height: float | None, width: float | None
) -> Size | None:
    """The size that a label file gives an image. None where it gives none, or 0."""
    if not height or not width:
        return None
    if not (height >= 1 and width >= 1 and height * width <= MAX_PIXELS):
        cause = f"it gives {image} a size of {width}x{height} pixels"
        raise RgbdetError(where, cause, "Correct the width and height.")
    return int(height), int(width)


def extent(polygons: Iterable[list[float]]) -> tuple[float, ...]:
    """The box around flat x, y polygons."""
    flat = [value for polygon in polygons for value in polygon]
    return min(flat[::2]), min(flat[1::2]), max(flat[::2]), max(flat[1::2])


def packed(polygons: list[list[float]]) -> bytes:
    """Polygons as a segment that takes little memory."""
    return msgspec.json.encode([[round(value, 3) for value in polygon] for polygon in polygons])
