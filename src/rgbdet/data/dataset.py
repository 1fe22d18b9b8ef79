"""Opening a folder as a dataset, whatever its layout."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from rgbdet.base.errors import RgbdetError, choose
from rgbdet.config.options import DataOptions
from rgbdet.data.checks.problems import Problems
from rgbdet.data.discovery import naming
from rgbdet.data.discovery.inventory import UNREAD_SUFFIXES, describe, unused_images
from rgbdet.data.discovery.sidecars import attach_cameras, attach_depth
from rgbdet.data.discovery.tree import Tree, require_exists
from rgbdet.data.frames.frame import Frame
from rgbdet.data.frames.images import ImageFile
from rgbdet.data.labels.class_names import merge_spellings
from rgbdet.data.labels.ground_truth import require_pixel_boxes, select_classes, to_truth
from rgbdet.data.readers import READERS
from rgbdet.data.readers.listing import FrameRecord, Listing, ReadContext
from rgbdet.data.readers.yolo_settings import SUFFIXES as YAML_SUFFIXES
from rgbdet.data.readers.yolo_settings import dataset_root
from rgbdet.data.recordings.as_dataset import list_scans, require_extracted
from rgbdet.depth.units import UnitLike, parse_unit
from rgbdet.structures import Category

UNSPLIT = "all"
UNLABELLED = "unlabelled"
SPLIT_ORDER = ("train", "val", "test", UNSPLIT)


@dataclass(frozen=True, eq=False)
class Dataset:
    """An index of frames; no image has been decoded. `splits` are the data's own."""

    root: Path
    format: str
    classes: tuple[Category, ...]
    splits: dict[str, list[Frame]]
    problems: Problems
    notes: list[str]

    @property
    def frames(self) -> list[Frame]:
        return [frame for frames in self.splits.values() for frame in frames]

    def require_labels(self) -> None:
        """Stop at the first error found so far, or if there is nothing to learn or score."""
        self.problems.raise_or_warn()
        if not self.classes or not self.splits:
            raise RgbdetError(
                self.root,
                "no labelled objects were found in it",
                f"Give a folder with labels in one of these formats: {', '.join(READERS)}.",
            )


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """An index holds millions of small objects with no cycles, which the collector would rescan."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def open_dataset(
    data: str | PathLike[str],
    options: DataOptions | None = None,
    labels_only: bool = False,
    unit: UnitLike = None,
    all_cameras: bool = False,
) -> Dataset:
    """Index a folder, or one label file and the folder around it.

    What is wrong is gathered in `.problems`, not raised. `labels_only` looks for no depth.
    `unit` serves for depth files whose unit neither the options nor their format state.
    `all_cameras` finds intrinsics also for frames without depth, whose depth may be estimated.
    """
    search = start_search(Path(data), options or DataOptions())
    return index(search, labels_only, unit, all_cameras)


@_without_garbage_collection()
def index(
    search: ReadContext, labels_only: bool = False, unit: UnitLike = None, all_cameras: bool = False
) -> Dataset:
    """`open_dataset`, for a caller that also wants to know what the search found."""
    name, listing = _read(search)
    if not listing.entries and not search.problems.errors:
        cause, cure = "no images or labels were found in it", "Check the path."
        if others := [*search.tree.roles, *search.tree.files(UNREAD_SUFFIXES)]:
            cause = f"none of its {len(others)} images, such as {others[0]}, is read as a frame"
            cure = "Give a folder of RGB images, as PNG or JPEG, with their labels."
        raise RgbdetError(search.tree.path(search.only or ""), cause, cure)
    if not listing.keep:
        merge_spellings(listing, search.notes)
    require_pixel_boxes(listing.entries, search.problems)
    listing.entries = _assign_splits(search, listing.entries)
    if not search.only:
        search.notes += [describe(*item) for item in unused_images(search, listing.entries).items()]
    if not labels_only:
        attach_depth(search, listing, unit)
        attach_cameras(search, [entry for entry in listing.entries if entry.depth or all_cameras])
    classes, positions = select_classes(listing, search.options.classes)

    splits: dict[str, list[Frame]] = {}
    for split in SPLIT_ORDER:
        if entries := [entry for entry in listing.entries if (entry.split or UNSPLIT) == split]:
            ids = _ids(search, entries)
            splits[split] = [
                entry.frame(id, to_truth(entry, classes, positions, search.problems))
                for entry, id in zip(entries, ids, strict=True)
            ]
    return Dataset(search.tree.root, name, classes, splits, search.problems, search.notes)


def start_search(path: Path, options: DataOptions) -> ReadContext:
    parse_unit(options.depth_unit)
    require_exists(path)
    require_extracted(path)
    if path.is_dir():
        return ReadContext(Tree(path), options)
    root = path.parent if path.parent.name else path.parent.resolve()
    if root.name.lower() in ("annotations", "labels"):
        root = root.parent
    elif path.suffix.lower() in YAML_SUFFIXES:
        root = dataset_root(root / path.name)
    only = Path(os.path.relpath(path.parent.resolve() / path.name, root.resolve())).as_posix()
    return ReadContext(Tree(root), options, only=only)


def _read(search: ReadContext) -> tuple[str, Listing]:
    wanted = search.options.format
    readers = {wanted: choose(READERS, wanted, "--format")} if wanted else READERS
    for name, reader in readers.items():
        # A reader that finds the folder is not its own must leave no problems behind.
        search.problems = Problems()
        if (listing := reader(search)) is not None:
            return name, listing
    if wanted or search.only:
        raise RgbdetError(
            search.tree.path(search.only or ""),
            f"it holds no {wanted or 'known'} labels",
            "Give the dataset's folder, without --format.",
        )
    search.problems = Problems()
    search.notes.append(f"no labels were found; the formats read are {', '.join(READERS)}")
    images = Listing(unlabelled_entries(search.tree, search.tree.images()))
    return UNLABELLED, list_scans(search) or images


def unlabelled_entries(tree: Tree, names: list[str]) -> list[FrameRecord]:
    return [FrameRecord(n, ImageFile(tree.path(n)), split=naming.split_of(n)) for n in names]


def _assign_splits(search: ReadContext, entries: list[FrameRecord]) -> list[FrameRecord]:
    """Where the data has splits, frames outside them are left out. A split lists a frame once."""
    named = {entry.split for entry in entries} - {None}
    if len(named) == 1 and any(entry.split is None for entry in entries):
        # A train.json beside all.json, or a `test` folder among others, splits the data in two.
        placed = {entry.name for entry in entries if entry.split}
        rest = [entry for entry in entries if entry.name not in placed]
        for entry in rest:
            entry.split = "val" if named == {"train"} else "train"
        search.notes.append(f"{len(rest)} frames outside {named.pop()} make up the other split")
    if any(entry.split for entry in entries):
        placed = {entry.name for entry in entries if entry.split}
        search.leave_out({entry.name for entry in entries} - placed, "in no split")
        entries = [entry for entry in entries if entry.split]
    if "trainval" in named:
        search.leave_out((e.name for e in entries if e.split == "trainval"), "only in trainval")
        entries = [e for e in entries if e.split != "trainval" or "train" not in named]
        for entry in entries:
            entry.split = "train" if entry.split == "trainval" else entry.split

    seen = naming.grouped(entries, lambda entry: (entry.split, entry.name))
    for first, *others in seen.values():
        if others and others[0].objects != first.objects:
            search.problems.error(
                first.image.path,
                f"it is labelled twice, in {first.labels} and in {others[0].labels}",
                "Keep one, or give the label file that you mean as DATA.",
            )
    return [same[0] for same in seen.values()]


def _ids(search: ReadContext, entries: list[FrameRecord]) -> list[int | str]:
    """The user's ids; without any, stems, as whole numbers if all are; failing that, names."""
    stems = [naming.parts(entry.name)[1] for entry in entries]
    numbered = all(stem.isascii() and stem.isdigit() and len(stem) < 16 for stem in stems)
    ids: list[int | str] = [
        entry.id if entry.id is not None else int(stem) if numbered else stem
        for entry, stem in zip(entries, stems, strict=True)
    ]
    if len(set(map(str, ids))) == len(ids):
        return ids
    search.notes.append("image ids repeat, so results name each image by its path")
    return [entry.name for entry in entries]
