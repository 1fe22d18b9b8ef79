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


def detect_registration(records: list[FrameRecord], notes: list[str]) -> None:
    """Several frames decide together, since one with few edges shows nothing.

    A frame that has a camera file to itself is judged when it is loaded.
    """
    groups: dict[tuple[Path, Path], list[FrameRecord]] = defaultdict(list)
    for record in records:
        if isinstance(record.depth, DepthFile) and isinstance(record.camera, Path):
            groups[record.camera, record.depth.path.parent].append(record)
    for (camera, _), group in groups.items():
        # Loading the frames reports what cannot be read.
        with contextlib.suppress(RgbdetError):
            if len(group) > 1 and (rig := rig_of(camera, group[0].image.path)).depth:
                _detect_in(group, rig, camera, notes)


def _detect_in(group: list[FrameRecord], rig: Rig, camera: Path, notes: list[str]) -> None:
    verdicts: list[bool | None] = []

    def undecided() -> Iterator[tuple[np.ndarray, DepthMap]]:
        for record in group[:: len(group) // FRAMES_PROBED + 1]:
            with contextlib.suppress(RgbdetError):
                depth = record.frame().read_depth(rig)
                if depth is None or depth.estimated:
                    continue
                image = record.image.read()[0]
                verdicts.append(rig.needs_registering(depth.size, image.shape[:2]))
                if verdicts[-1] is None:
                    yield image, depth

    unregistered = looks_unregistered(undecided(), rig, camera)
    for record in group:
        assert isinstance(record.depth, DepthFile)
        record.depth = replace(record.depth, registered=not unregistered)
    note = f"depth is in the depth camera's view, and is registered to colour by {camera.name}"
    if rig.depth_to_rgb is None:
        note += ", which has no transform between the two, so near objects are a little off"
    if (unregistered or any(verdicts)) and note not in notes:
        notes.append(note)


def detect_stretching(context: ReadContext, records: list[FrameRecord]) -> None:
    """Decide for each depth folder whether an export has stretched the images."""
    groups: dict[str, list[FrameRecord]] = defaultdict(list)
    for record in records:
        if isinstance(record.depth, DepthFile):
            groups[naming.stream(str(record.depth.path.parent))].append(record)
    for group in (group for group in groups.values() if len(group) > 1):
        probed = group[:: len(group) // FRAMES_PROBED + 1]
        frames = list(filter(None, takewhile(bool, map(_of_other_shape, probed))))
        stretched = len(frames) == len(probed) and looks_stretched(frames, group[0].image.path)
        for record in group:
            assert isinstance(record.depth, DepthFile)
            record.depth = replace(record.depth, stretched=stretched)
        note = "the images were stretched to another aspect ratio, so depth is stretched likewise"
        if stretched and note not in context.notes:
            context.notes.append(note)


def _of_other_shape(record: FrameRecord) -> tuple[np.ndarray, DepthMap] | None:
    """The upright image and its depth, if no calibration or rotation explains their shapes."""
    frame = record.frame()
    with contextlib.suppress(RgbdetError):  # Loading the frame reports it.
        size, depth = record.image_size(), frame.read_depth(rig := frame.rig())
        if depth and not same_shape(depth.size, size):
            image, exif = frame.load_image()
            stored = exif.size(size)
            unregistered = rig and rig.needs_registering(depth.size, stored)
            if not (same_shape(depth.size, stored) or unregistered):
                return image, depth
    return None
