"""Opening a folder as a dataset, whatever its layout."""

from __future__ import annotations

import os
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from rgbdet.base.errors import RgbdetError, choose
from rgbdet.base.garbage import without_garbage_collection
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
    context = read_context(Path(data), options or DataOptions())
    return index(context, labels_only, unit, all_cameras)


@without_garbage_collection()
def index(
    context: ReadContext,
    labels_only: bool = False,
    unit: UnitLike = None,
    all_cameras: bool = False,
) -> Dataset:
    """`open_dataset`, for a caller that also needs the files that were found."""
    name, listing = _read(context)
    if not listing.records and not context.problems.errors:
        cause, cure = "no images or labels were found in it", "Check the path."
        if others := [*context.tree.roles, *context.tree.files(UNREAD_SUFFIXES)]:
            cause = f"none of its {len(others)} images, such as {others[0]}, is read as a frame"
            cure = "Give a folder of RGB images, as PNG or JPEG, with their labels."
        raise RgbdetError(context.tree.path(context.only or ""), cause, cure)
    if not listing.keep:
        merge_spellings(listing, context.notes)
    require_pixel_boxes(listing.records, context.problems)
    listing.records = _assign_splits(context, listing.records)
    if not context.only:
        unused = unused_images(context, listing.records)
        context.notes += [describe(reason, names) for reason, names in unused.items()]
    if not labels_only:
        attach_depth(context, listing, unit)
        attach_cameras(context, [r for r in listing.records if r.depth or all_cameras])
    classes, positions = select_classes(listing, context.options.classes)

    splits: dict[str, list[Frame]] = {}
    for split in SPLIT_ORDER:
        if records := [record for record in listing.records if (record.split or UNSPLIT) == split]:
            ids = _ids(context, records)
            splits[split] = [
                record.frame(id, to_truth(record, classes, positions, context.problems))
                for record, id in zip(records, ids, strict=True)
            ]
    return Dataset(context.tree.root, name, classes, splits, context.problems, context.notes)


def read_context(path: Path, options: DataOptions) -> ReadContext:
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


def _read(context: ReadContext) -> tuple[str, Listing]:
    wanted = context.options.format
    readers = {wanted: choose(READERS, wanted, "--format")} if wanted else READERS
    for name, reader in readers.items():
        # A reader that finds the folder is not its own must leave no problems behind.
        context.problems = Problems()
        if (listing := reader(context)) is not None:
            return name, listing
    if wanted or context.only:
        raise RgbdetError(
            context.tree.path(context.only or ""),
            f"it holds no {wanted or 'known'} labels",
            "Give the dataset's folder, without --format.",
        )
    context.problems = Problems()
    context.notes.append(f"no labels were found; the formats read are {', '.join(READERS)}")
    images = Listing(unlabelled_records(context.tree, context.tree.images()))
    return UNLABELLED, list_scans(context) or images


def unlabelled_records(tree: Tree, names: list[str]) -> list[FrameRecord]:
    return [FrameRecord(n, ImageFile(tree.path(n)), split=naming.split_of(n)) for n in names]


def _assign_splits(context: ReadContext, records: list[FrameRecord]) -> list[FrameRecord]:
    """Where the data has splits, frames outside them are left out. A split lists a frame once."""
    named = {record.split for record in records if record.split}
    if len(named) == 1 and any(record.split is None for record in records):
        # A train.json beside all.json, or a `test` folder among others, splits the data in two.
        placed = {record.name for record in records if record.split}
        rest = [record for record in records if record.name not in placed]
        for record in rest:
            record.split = "val" if named <= {"train", "trainval"} else "train"
        context.notes.append(f"{len(rest)} frames outside {min(named)} make up the other split")
    if any(record.split for record in records):
        placed = {record.name for record in records if record.split}
        context.leave_out({record.name for record in records} - placed, "in no split")
        records = [record for record in records if record.split]
    if "trainval" in named:
        context.leave_out((e.name for e in records if e.split == "trainval"), "only in trainval")
        records = [e for e in records if e.split != "trainval" or "train" not in named]
        for record in records:
            record.split = "train" if record.split == "trainval" else record.split

    seen = naming.grouped(records, lambda record: (record.split, record.name))
    for first, *others in seen.values():
        if others and others[0].objects != first.objects:
            context.problems.error(
                first.image.path,
                f"it is labelled twice, in {first.labels} and in {others[0].labels}",
                "Keep one, or give the label file that you mean as DATA.",
            )
    return [same[0] for same in seen.values()]


def _ids(context: ReadContext, records: list[FrameRecord]) -> list[int | str]:
    """The user's ids; without any, stems, as whole numbers if all are; failing that, names."""
    stems = [naming.parts(record.name)[1] for record in records]
    numbered = all(stem.isascii() and stem.isdigit() and len(stem) < 16 for stem in stems)
    ids: list[int | str] = [
        record.id if record.id is not None else int(stem) if numbered else stem
        for record, stem in zip(records, stems, strict=True)
    ]
    if len(set(map(str, ids))) == len(ids):
        return ids
    context.notes.append("image ids repeat, so results name each image by its path")
    return [record.name for record in records]
