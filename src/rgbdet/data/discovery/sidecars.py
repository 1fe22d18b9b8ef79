"""Attaching depth and intrinsics to the frames that a reader listed."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery.camera_files import bop_cameras, find_cameras
from rgbdet.data.discovery.depth_files import find_depth
from rgbdet.data.discovery.depth_views import detect_registration, detect_stretching
from rgbdet.data.frames.frame import DepthFile
from rgbdet.data.readers.listing import FrameRecord, Listing, ReadContext
from rgbdet.depth.units import UnitHints, UnitLike


def attach_depth(context: ReadContext, listing: Listing, trained: UnitLike = None) -> None:
    """Set each record's `depth`, by `--depth`, else by its format, else by the files' names.

    trained: what a model knows of the unit from its training.
    """
    option, records, tree = context.options.depth, listing.records, context.tree
    is_tum = tree.called("rgb.txt") and tree.called("depth.txt")
    unit = replace(
        trained if isinstance(trained, UnitHints) else UnitHints(given_in_training=trained),
        given=context.options.depth_unit,
        format=listing.depth_unit or ("tum" if is_tum else None),
    )
    if listing.own_depth:
        for record in records:
            if listing.depth_unit and isinstance(record.depth, DepthFile):
                record.depth = replace(record.depth, unit=unit)
        return
    if option is not None:
        for record in records:
            record.depth = None
    if option == "none":
        return
    if option is not None and Path(option).is_file():
        if len(records) > 1:
            cause = f"it is one file, for {len(records)} images"
            raise RgbdetError(option, cause, "Name a folder.")
        records[0].depth = DepthFile(Path(option), unit)
    else:
        find_depth(context, records, unit)
    for record, _, metres in bop_cameras(context, records):
        if isinstance(record.depth, DepthFile):
            record.depth = replace(record.depth, unit=replace(unit, format=metres))


def attach_cameras(context: ReadContext, records: list[FrameRecord]) -> None:
    """Set each record's `camera`, and how its depth gets into the image's view."""
    find_cameras(context, records)
    detect_registration(records, context.notes)
    detect_stretching(context, records)
