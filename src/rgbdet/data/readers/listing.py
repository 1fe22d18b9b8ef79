"""What a reader is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DataOptions
from rgbdet.data.checks.problems import Problems
from rgbdet.data.discovery import naming
from rgbdet.data.discovery.pairing import Pairing
from rgbdet.data.discovery.tree import Tree
from rgbdet.data.frames.frame import DepthSource, Frame, ImageSource
from rgbdet.data.frames.images import ImageFile
from rgbdet.data.recordings.names import recording_of
from rgbdet.depth.calibration.cameras import CameraLike
from rgbdet.storage.files import MAX_PIXELS, parsing
from rgbdet.structures import Category, Detections, Size

LABEL_WORDS = frozenset(
    {"label", "labels", "annotation", "annotations", "ann", "anns", "xml", "json"}
)
HEAD_BYTES = 1 << 12
Sides = Iterable[float | None]
"""An image's height and width as a label file gives them."""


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

    def image_size(self) -> Size:
        if self.size:
            return self.size
        image = self.image
        return image.size() if isinstance(image, ImageFile) else image.read()[0].shape[:2]

    def frame(self, id: int | str = 0, truth: Detections | None = None) -> Frame:
        parts = self.image, self.size, truth, self.labels, self.depth, self.camera
        return Frame(id, self.name, *parts, recording=recording_of(self.name))


@dataclass
class Listing:
    """classes: None to take them from the objects, in alphabetical order, with ids from 1.

    keep: the name of a class set to keep unless `--classes` says otherwise.
    own_depth: whether the reader has already dealt with depth and `--depth`.
    class_lists: the class names of each file that lists some, where there are several.
    """

    records: list[FrameRecord]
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
    problems: Problems = field(default_factory=Problems)
    only: str | None = None
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)

    def record(
        self, image: str, labels: str | None = None, sides: Sides = (), split: str | None = None
    ) -> FrameRecord:
        """sides, split: as the labels state them. By default the image's own, and its folders'."""
        source = ImageFile(self.tree.path(image))
        path = None if labels is None else self.tree.path(labels)
        size = declared_size(path or source.path, image, *sides) or source.size()
        return FrameRecord(image, source, size, [], path, split or naming.split_of(image))

    def head(self, name: str, length: int = HEAD_BYTES) -> bytes:
        """A file's start, to tell its format by. Without zero bytes, UTF-16 looks like ASCII."""
        with parsing(path := self.tree.path(name), "a label file"), path.open("rb") as file:
            return file.read(length).replace(b"\0", b"")

    def claim(
        self, suffix: str, fits: Callable[[bytes], object], length: int = HEAD_BYTES
    ) -> list[str]:
        """The label files for many images whose `head` fits a format."""
        names = [name for name in self.tree.files([suffix]) if self.only in (None, name)]
        names = [name for name in names if fits(self.head(name, length))]
        self.tree.claimed.update(names)
        return names

    def pair_labels(self, files: Iterable[str], words: Collection[str] = ()) -> dict[str, str]:
        """Image name to label file, for formats with one file an image."""
        cure = "Keep one label file for each image."
        pairing = Pairing("labels", LABEL_WORDS.union(words), self.tree.root, self.problems, cure)
        return pairing.pair(self.tree.images(), files)

    def missing_image(self, labels: str, image: str = "") -> None:
        self.problems.error(
            self.tree.path(labels),
            f"its image {image + ' ' if image else ''}is not in {self.tree.root}",
            "Put the image there, or remove its labels.",
        )

    def leave_out(self, images: Iterable[str], reason: str) -> None:
        self.left_out |= dict.fromkeys(images, reason)


def declared_size(
    where: Path, image: str, height: float | None = None, width: float | None = None
) -> Size | None:
    """The size that a label file gives an image. None where it gives none, or 0."""
    if not height or not width:
        return None
    if not (height >= 1 and width >= 1 and height * width <= MAX_PIXELS):
        cause = f"it gives {image} a size of {width}x{height} pixels"
        raise RgbdetError(where, cause, "Correct the width and height.")
    return int(height), int(width)


def class_names(records: Iterable[FrameRecord]) -> list[str]:
    """Those that some object has, in alphabetical order."""
    return sorted({label.category for record in records for label in record.objects})


def numbered_classes(names: Iterable[str]) -> list[Category]:
    return [Category(number, name) for number, name in enumerate(names, 1)]


def unnamed_classes(records: Iterable[FrameRecord]) -> list[Category]:
    """For labels that have class numbers alone, which serve as ids and as names."""
    return [Category(int(name), name) for name in sorted(class_names(records), key=int)]
