"""What a writer is given, and the parts that writers share."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, indent, tostring

import numpy as np

from rgbdet.inference.prediction import Prediction
from rgbdet.storage.files import replacing
from rgbdet.structures import Category, Size

CREDIT = "Model-labelled by rgbdet"


class OutputSpec(NamedTuple):
    """rate: frames a second, or None for still images. title: the stem of the output video.

    images: the folder that the frames' names are relative to.
    tracked, posed: whether the records have track ids, and places in the robot's frame.
    """

    folder: Path
    classes: tuple[Category, ...]
    rate: float | None = None
    title: str = "video"
    images: Path = Path("images")
    tracked: bool = False
    posed: bool = False


class FrameResult(NamedTuple):
    """One frame's objects. name: its image's, and stem: that of its own output files."""

    found: Prediction
    records: list[dict[str, Any]]
    name: str
    stem: str
    size: Size

    def masks(self) -> Iterator[np.ndarray | None]:
        """For each object (H, W) bool, or None if it has no pixels."""
        masks = self.found.masks
        for mask in masks.resized(self.size) if masks else [None] * len(self.found):
            yield mask if mask is not None and mask.any() else None


Write = Callable[[FrameResult], object]


@contextmanager
def text_file(path: Path, draft: bool = False) -> Iterator[IO[str]]:
    with replacing(path, draft) as scratch, scratch.open("w", encoding="utf-8") as file:
        yield file


def json_items(file: IO[str]) -> Callable[[Any], None]:
    """A function that appends an item to the JSON list that `file` has just opened."""
    start = file.tell()
    return lambda item: print("," * (file.tell() > start) + json.dumps(item), file=file)


@contextmanager
def json_list(path: Path, draft: bool = False) -> Iterator[Callable[[Any], None]]:
    with text_file(path, draft) as file:
        file.write("[\n")
        yield json_items(file)
        file.write("]\n")


def xml_text(element: Element) -> str:
    indent(element)
    return tostring(element, encoding="unicode") + "\n"


def run_lengths(mask: np.ndarray) -> list[int]:
    """Of background and object in turn, row by row. The first is 0 if the object comes first."""
    changes = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
    return np.diff([0, *changes.tolist(), mask.size]).tolist()
