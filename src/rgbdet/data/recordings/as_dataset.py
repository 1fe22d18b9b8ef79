"""A recording where a dataset is expected, as in `check`."""

from __future__ import annotations

import math
from pathlib import Path

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery import naming
from rgbdet.data.frames.frame import DepthFile
from rgbdet.data.frames.videos import Video, VideoImage
from rgbdet.data.readers.listing import FrameRecord, Listing, ReadContext
from rgbdet.data.recordings import record3d, stray_scanner
from rgbdet.data.recordings.ros.bag import bag_files

# Each frame costs a seek in the video, and a scan has 60 a second.
MAX_SCAN_FRAMES = 200


def require_extracted(path: Path) -> None:
    """Refuse a recording that has no files for its frames, or none that a dataset can use."""
    if bag_files(path) or record3d.is_packed(path):
        cure = "Write its frames to a folder with `rgbdet extract`, and give that folder."
        raise RgbdetError(path, "it is a recording, and not a dataset", cure)


def list_scans(context: ReadContext) -> Listing | None:
    """The frames of Stray Scanner folders, in a folder that has no colour images."""
    tree, records = context.tree, []
    if "rgb" in tree.roles.values():
        return None
    for name in tree.called(stray_scanner.VIDEO_FILE):
        if not stray_scanner.is_scan(folder := tree.path(naming.parts(name)[0])):
            continue
        depths, video = stray_scanner.depth_files(folder), tree.path(name)
        count = Video(video).timing()[0] or len(depths)
        if (step := math.ceil(count / MAX_SCAN_FRAMES)) > 1:
            context.notes.append(f"one in {step} of the {count} frames of {name} is read")
        for number in range(0, count, max(step, 1)):
            record = FrameRecord(f"{name}/{number:06d}", VideoImage(video, number))
            record.camera = folder / stray_scanner.CAMERA_FILE
            if number in depths and context.options.depth != "none":
                record.depth = DepthFile(depths[number], context.options.depth_unit or "mm")
            records.append(record)
    return Listing(records, own_depth=True) if records else None
