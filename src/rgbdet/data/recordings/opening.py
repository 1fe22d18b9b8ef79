"""Telling a recording from other files, and opening it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DepthOptions, flag
from rgbdet.config.recordings import RecordingOptions
from rgbdet.data.discovery.tree import Tree, require_exists
from rgbdet.data.frames.videos import is_video
from rgbdet.data.recordings import record3d, stray_scanner
from rgbdet.data.recordings.recording import Recording
from rgbdet.data.recordings.ros.bag import bag_files
from rgbdet.data.recordings.ros.frames import open_bag
from rgbdet.depth.units import parse_unit

KINDS = (
    "a .bag, .mcap or .db3 file, a ROS 2 bag's folder, a Stray Scanner folder, a Record3D folder "
    "or .r3d file, or a video"
)


def is_recording(path: Path) -> bool:
    """Whether it is a bag or a scan, and not a video, or a scan with its images taken out."""
    if stray_scanner.is_scan(path):
        return "rgb" not in Tree(path).roles.values()
    return bool(bag_files(path)) or record3d.is_scan(path)


def refuse_bag_options(path: object, options: RecordingOptions) -> None:
    for name, value in vars(options).items():
        if value is not None:
            raise RgbdetError(flag(name), f"{path} is no ROS or RealSense bag", "Leave it out.")


@contextmanager
def open_recording(
    path: Path, reading: DepthOptions, options: RecordingOptions
) -> Iterator[Recording]:
    parse_unit(reading.depth_unit)
    require_exists(path)
    if path.is_dir() and not is_recording(path) and (bags := sorted(path.glob("[!.]*.bag"))):
        if len(bags) > 1:
            raise RgbdetError(path, f"it holds {len(bags)} bags", f"Give one, such as {bags[0]}.")
        (path,) = bags
    files, is_stray = bag_files(path), stray_scanner.is_scan(path)
    if not (files or is_stray or is_video(path) or record3d.is_scan(path)):
        raise RgbdetError(path, "it is not one recording", f"Give {KINDS}.")
    if reading.depth not in (None, "none"):
        cure = "Leave it out, choose a topic with --depth-topic, or pass --depth none."
        raise RgbdetError("--depth", "a recording is read with its own depth", cure)
    if not files:
        refuse_bag_options(path, options)
    with ExitStack() as stack:
        if files:
            yield open_bag(path, files, reading, options, stack)
        elif is_stray:
            yield stray_scanner.open_scan(path, reading)
        elif is_video(path):
            yield stray_scanner.open_video(path, reading)
        else:
            yield record3d.open_scan(path, reading, stack)
