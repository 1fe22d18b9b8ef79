"""Deciding from several frames how depth gets into their images' view: registered or stretched."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery import naming
from rgbdet.data.frames.frame import DepthFile
from rgbdet.data.frames.image_space import looks_stretched, looks_unregistered, rig_of
from rgbdet.data.readers.listing import FrameRecord, ReadContext
from rgbdet.depth.calibration.rig import Rig
from rgbdet.structures import DepthMap, same_shape

FRAMES_PROBED = 8


def settle_registration(entries: list[FrameRecord], notes: list[str]) -> None:
    """Several frames decide together, since one with few edges shows nothing.

    A frame that has a camera file to itself is judged when it is loaded.
    """
    groups: dict[tuple[Path, Path], list[FrameRecord]] = defaultdict(list)
    for entry in entries:
        if isinstance(entry.depth, DepthFile) and isinstance(entry.camera, Path):
            groups[entry.camera, entry.depth.path.parent].append(entry)
    for (camera, _), group in groups.items():
        # Loading the frames reports what cannot be read.
        with contextlib.suppress(RgbdetError):
            if len(group) > 1 and (rig := rig_of(camera, group[0].image.path)).depth:
                _settle(group, rig, camera, notes)


def _settle(group: list[FrameRecord], rig: Rig, camera: Path, notes: list[str]) -> None:
    verdicts: list[bool | None] = []

    def undecided() -> Iterator[tuple[np.ndarray, DepthMap]]:
        for entry in group[:: len(group) // FRAMES_PROBED + 1]:
            with contextlib.suppress(RgbdetError):
                depth = entry.frame().read_depth(rig)
                if depth is None or depth.estimated:
                    continue
                image = entry.image.read()[0]
                verdicts.append(rig.needs_registering(depth.size, image.shape[:2]))
                if verdicts[-1] is None:
                    yield image, depth

    unregistered = looks_unregistered(undecided(), rig, camera)
    for entry in group:
        assert isinstance(entry.depth, DepthFile)
        entry.depth = replace(entry.depth, registered=not unregistered)
    note = f"depth is in the depth camera's view, and is registered to colour by {camera.name}"
    if rig.depth_to_rgb is None:
        note += ", which has no transform between the two, so near objects are a little off"
    if (unregistered or any(verdicts)) and note not in notes:
        notes.append(note)


def settle_stretching(search: ReadContext, entries: list[FrameRecord]) -> None:
    """Decide for each depth folder whether an export has stretched the images."""
    groups: dict[str, list[FrameRecord]] = defaultdict(list)
    for entry in entries:
        if isinstance(entry.depth, DepthFile):
            groups[naming.stream(str(entry.depth.path.parent))].append(entry)
    for group in (group for group in groups.values() if len(group) > 1):
        probed = group[:: len(group) // FRAMES_PROBED + 1]
        frames = list(filter(None, takewhile(bool, map(_of_other_shape, probed))))
        stretched = len(frames) == len(probed) and looks_stretched(frames, group[0].image.path)
        for entry in group:
            assert isinstance(entry.depth, DepthFile)
            entry.depth = replace(entry.depth, stretched=stretched)
        note = "the images were stretched to another aspect ratio, so depth is stretched likewise"
        if stretched and note not in search.notes:
            search.notes.append(note)


def _of_other_shape(entry: FrameRecord) -> tuple[np.ndarray, DepthMap] | None:
    """The upright image and its depth, if no calibration or rotation explains their shapes."""
    frame = entry.frame()
    with contextlib.suppress(RgbdetError):  # Loading the frame reports it.
        size, depth = entry.image_size(), frame.read_depth(rig := frame.rig())
        if depth and not same_shape(depth.size, size):
            image, turn = frame.load_image()
            stored = turn.size(size)
            unregistered = rig and rig.needs_registering(depth.size, stored)
            if not (same_shape(depth.size, stored) or unregistered):
                return image, depth
    return None
