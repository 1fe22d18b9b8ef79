"""Attaching depth and intrinsics to the frames that a reader listed."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery.camera_files import bop_cameras, find_cameras
from rgbdet.data.discovery.depth_files import find_depth
from rgbdet.data.discovery.depth_views import settle_registration, settle_stretching
from rgbdet.data.frames.frame import DepthFile
from rgbdet.data.readers.listing import FrameRecord, Listing, ReadContext
from rgbdet.depth.units import UnitHints, UnitLike


def attach_depth(search: ReadContext, listing: Listing, trained: UnitLike = None) -> None:
    """Set each entry's `depth`, by `--depth`, else by its format, else by the files' names.

    trained: what a model knows of the unit from its training.
    """
    option, entries, tree = search.options.depth, listing.entries, search.tree
    is_tum = tree.called("rgb.txt") and tree.called("depth.txt")
    unit = replace(
        trained if isinstance(trained, UnitHints) else UnitHints(given_in_training=trained),
        given=search.options.depth_unit,
        format=listing.depth_unit or ("tum" if is_tum else None),
    )
    if listing.own_depth:
        for entry in entries:
            if listing.depth_unit and isinstance(entry.depth, DepthFile):
                entry.depth = replace(entry.depth, unit=unit)
        return
    if option is not None:
        for entry in entries:
            entry.depth = None
    if option == "none":
        return
    if option is not None and Path(option).is_file():
        if len(entries) > 1:
            cause = f"it is one file, for {len(entries)} images"
            raise RgbdetError(option, cause, "Name a folder.")
        entries[0].depth = DepthFile(Path(option), unit)
    else:
        find_depth(search, entries, unit)
    for entry, _, metres in bop_cameras(search, entries):
        if isinstance(entry.depth, DepthFile):
            entry.depth = replace(entry.depth, unit=replace(unit, format=metres))


def attach_cameras(search: ReadContext, entries: list[FrameRecord]) -> None:
    """Set each entry's `camera`, and how its depth gets into the image's view."""
    find_cameras(search, entries)
    settle_registration(entries, search.notes)
    settle_stretching(search, entries)
