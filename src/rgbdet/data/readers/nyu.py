"""NYU Depth v2: `nyu_depth_v2_labeled.mat`, HDF5 with its axes reversed, and `splits.mat`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rgbdet.data.frames.images import UPRIGHT, ExifTransform
from rgbdet.data.readers.listing import FrameRecord, Listing, ReadContext, numbered_classes
from rgbdet.data.readers.masks import labels_of
from rgbdet.data.readers.matlab import read_mat
from rgbdet.depth.units import interpret
from rgbdet.progress import track
from rgbdet.storage.files import parsing, require_pixels
from rgbdet.structures import Camera, DepthMap

CAMERA = Camera(518.8579, 519.4696, 324.5824, 252.7362, (480, 640))
INSTANCES = 256


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import h5py

    with parsing(path, "NYU Depth v2", "Download it again."), h5py.File(path, "r") as file:
        for variable in ("images", "depths", "rawDepths", "labels", "instances"):
            if variable in file:
                require_pixels(path, *file[variable].shape[-2:])
        yield file


@dataclass(frozen=True, slots=True)
class _Image:
    path: Path
    row: int

    def read(self) -> tuple[np.ndarray, ExifTransform]:
        with _opened(self.path) as file:
            return np.ascontiguousarray(file["images"][self.row].T), UPRIGHT


@dataclass(frozen=True, slots=True)
class _Depth:
    path: Path
    row: int
    variable: str

    def read(self) -> DepthMap:
        with _opened(self.path) as file:
            stored = np.ascontiguousarray(file[self.variable][self.row].T)
        return interpret(stored, "m", f"{self.path}, frame {self.row + 1}")


def read(context: ReadContext) -> Listing | None:
    tree = context.tree
    bases = {name: name.lower().rpartition("/")[2] for name in tree.files([".mat"])}
    found = [n for n, b in bases.items() if ("nyu" in b or n == context.only) and "split" not in b]
    if not found:
        return None
    path = tree.path(found[0])
    splits: dict[int, str] = {}
    for name in tree.called("splits.mat")[:1]:
        rows = read_mat(tree.path(name), "trainNdxs", "testNdxs")
        for split, numbers in zip(("train", "test"), rows, strict=True):
            splits |= dict.fromkeys(np.ravel(numbers).tolist(), split)

    records = []
    variable = "rawDepths" if context.options.depth == "raw" else "depths"
    with _opened(path) as file:
        links = np.ravel(file["names"][()])
        names = ["".join(map(chr, np.ravel(file[link][()]))) for link in links]
        for row in track(range(len(file["images"])), "reading NYU labels"):
            classes = file["labels"][row].T.astype(np.int32)
            ids = (classes * INSTANCES + file["instances"][row].T) * (classes > 0)
            objects = labels_of(ids, lambda value: names[value // INSTANCES - 1])
            number, size = row + 1, (ids.shape[0], ids.shape[1])
            record = FrameRecord(
                f"{number:04d}", _Image(path, row), size, objects, path, splits.get(number), number
            )
            record.depth, record.camera = _Depth(path, row, variable), CAMERA.at(size)
            records.append(record)
    own_depth = context.options.depth in (None, "raw")
    return Listing(records, numbered_classes(names), own_depth=own_depth)
