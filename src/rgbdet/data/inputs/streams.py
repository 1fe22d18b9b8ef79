"""A source to predict on, as frames that come one at a time."""

from __future__ import annotations

import glob
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DepthOptions
from rgbdet.config.recordings import RecordingOptions
from rgbdet.data.discovery import naming
from rgbdet.data.discovery.tree import Tree
from rgbdet.data.frames.frame import Frame, GivenDepth
from rgbdet.data.frames.videos import Video, is_video
from rgbdet.data.inputs.stills import GivenImage, open_source, output_names
from rgbdet.data.recordings.opening import is_recording, open_recording, refuse_bag_options
from rgbdet.depth.calibration.cameras import chosen_camera
from rgbdet.depth.units import UnitLike
from rgbdet.storage.arrays import DECODERS
from rgbdet.storage.cache import fingerprint, stamp

PAIRING = "Give one depth map for each frame, in order."


@dataclass(frozen=True)
class Stream:
    """frames: each with the stem of its output files. count: None where it is not known.

    home: what a frame's name is relative to; for video or a recording, its path.
    digest: changes when a file is added, moved or written. rate: None for still images.
    title: the stem of the output video. remarks: what to tell the user after the last frame.
    """

    frames: Iterable[tuple[Frame, str]]
    count: int | None
    home: str
    digest: str
    rate: float | None = None
    title: str = ""
    is_recording: bool = False
    remarks: Callable[[], list[str]] = list


@contextmanager
def open_stream(
    source: str | int,
    options: DepthOptions,
    topics: RecordingOptions,
    all_cameras: bool,
    unit: UnitLike = None,
) -> Iterator[Stream]:
    """An image, a folder, a pattern such as `*.jpg`, a video, a recording or a webcam's number.

    unit: that of the model's training data. It does not apply to a recording, which has its own.
    """
    path = Path(str(source))
    if isinstance(source, int) or not (path.exists() and is_recording(path)):
        refuse_bag_options(source, topics)
        yield _open_files(source, options, all_cameras, unit)
        return
    with open_recording(path, options, topics) as recording:
        yield Stream(
            ((frame, Path(frame.name).stem) for frame in recording.frames()),
            recording.count,
            str(path),
            fingerprint(stamp(recording.files), topics),
            recording.rate,
            title=path.resolve().stem,
            is_recording=True,
            remarks=recording.remarks,
        )


def _open_files(
    source: str | int, options: DepthOptions, all_cameras: bool, unit: UnitLike
) -> Stream:
    path = Path(str(source))
    if isinstance(source, int) or (source.isdecimal() and not path.exists()):
        return _open_video(Video(int(source)), options, unit)
    if is_video(path):
        return _open_video(Video(path), options, unit)
    if path.exists() or glob.escape(source) == source:
        home = path if path.is_dir() else path.parent
        frames = open_source(path, options, all_cameras, unit)
    else:
        files = {os.path.normpath(name) for name in glob.glob(source, recursive=True)}
        home = Path(os.path.commonpath([Path(name).parent for name in files] or [Path()]))
        frames = open_source(home, options, all_cameras, unit) if files else []
        if not (frames := [f for f in frames if os.path.normpath(home / f.name) in files]):
            raise RgbdetError(source, "no image matches this pattern", "Check the path.")
    paths = [part.path for frame in frames for part in (frame.image, frame.depth) if part]
    stems = output_names([frame.name for frame in frames], "")
    return Stream(zip(frames, stems, strict=True), len(frames), str(home), stamp(paths))


def _open_video(video: Video, options: DepthOptions, unit: UnitLike) -> Stream:
    (count, rate), file = video.timing(), video.source if isinstance(video.source, Path) else None
    depths, paths = _depth_stream(options.depth, count, video.name)
    camera = chosen_camera(options.camera, video.camera_file)
    stem = file.stem if file else "webcam"

    def frames() -> Iterator[tuple[Frame, str]]:
        number = -1
        for number, image in enumerate(video.images()):
            frame = Frame(number, f"{video.name}, frame {number}", GivenImage(image), camera=camera)
            if paths:
                if (depth := next(depths, None)) is None:
                    raise RgbdetError(paths[0], f"the depth ends before frame {number}", PAIRING)
                frame = replace(frame, depth=GivenDepth(depth, options.depth_unit or unit))
            yield frame, f"{stem}-{number:06d}"
        if video.ends_early(number + 1, count):
            cause = f"it cannot be read beyond {number + 1} of its {count or 'many'} frames"
            raise RgbdetError(video.name, cause, "Copy or record it again.")

    digest = stamp([file, *paths]) if file else str(time.time_ns())
    return Stream(frames(), count, video.name, digest, rate, stem)


def _depth_stream(
    option: str | None, count: int | None, video: str
) -> tuple[Iterator[Path | np.ndarray], list[Path]]:
    """The maps of a 16-bit video or of a folder, and the files that they are in."""
    if option is None or option == "none":
        return iter(()), []
    maps: Iterator[Path | np.ndarray]
    if is_video(path := Path(option)):
        maps, paths, found = Video(path, raw=True).images(), [path], Video(path).timing()[0]
    elif path.is_dir():
        names = naming.depth_names(Tree(path).files(DECODERS))
        paths = [path / name for name in sorted(names, key=naming.natural)]
        maps, found = iter(paths), len(paths)
    else:
        raise RgbdetError(path, "a video's depth is a folder or a 16-bit video", "Check --depth.")
    if not paths or (count and found and count != found):
        raise RgbdetError(
            path, f"it has {found} depth maps, and {video} has {count} frames", PAIRING
        )
    return maps, paths
