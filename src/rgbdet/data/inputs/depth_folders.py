"""The depth maps of a folder, with or without images and labels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DataOptions, DepthOptions
from rgbdet.data.dataset import open_dataset, unlabelled_records
from rgbdet.data.discovery import naming
from rgbdet.data.discovery.sidecars import attach_cameras
from rgbdet.data.discovery.tree import Tree, require_exists, walk
from rgbdet.data.frames.frame import Frame
from rgbdet.data.readers.listing import ReadContext
from rgbdet.depth.files import read_depth
from rgbdet.storage.arrays import DECODERS, read_array
from rgbdet.structures import DepthMap


@dataclass(frozen=True)
class DepthItem:
    """`sets_range` is false for frames that will be scored, which must not shape an encoding."""

    name: str
    load: Callable[[], DepthMap]
    sets_range: bool = True

    def read(self) -> DepthMap:
        return self.load()


def open_depth_folder(path: Path, options: DepthOptions) -> list[DepthItem]:
    """A dataset's frames that have depth; failing that, the depth files themselves."""
    reading = DataOptions(**asdict(options))
    require_exists(path)
    tree = Tree(path) if path.is_dir() else Tree(path.parent, walk(path.parent, recursive=False))
    if path.is_dir() and (tree.files([".mat"]) or any(_is_rgb(tree, n) for n in tree.images()[:3])):
        dataset = open_dataset(path, reading)
        dataset.problems.raise_or_warn()
        trained = set(dataset.splits.get("train", dataset.frames))
        frames = [frame for frame in dataset.frames if frame.depth]
        items = [DepthItem(f.name, partial(_depth_of, f), f in trained) for f in frames]
    else:
        names = naming.depth_names(tree.files(DECODERS)) if path.is_dir() else [path.name]
        context, records = ReadContext(tree, reading), unlabelled_records(tree, names)
        attach_cameras(context, records)
        folder = tree.root.absolute()
        if options.camera is None and naming.role(f"{folder.name}/.") == "depth":
            above = Tree(folder.parent, walk(folder.parent, recursive=False))
            attach_cameras(replace(context, tree=above), records)
        context.problems.raise_or_warn()
        items = [
            DepthItem(e.name, partial(read_depth, e.image.path, options.depth_unit, e.camera))
            for e in records
        ]
    if not items:
        raise RgbdetError(path, "no depth was found in it", "Name its folder with --depth.")
    return items


def _is_rgb(tree: Tree, name: str) -> bool:
    may_be_depth = name.lower().endswith((".png", ".tif", ".tiff"))
    return not may_be_depth or read_array(tree.path(name)).ndim == 3


def _depth_of(frame: Frame) -> DepthMap:
    sample = frame.load()
    return sample.depth or DepthMap(np.zeros(sample.size, np.float32))
