"""A Stray Scanner folder: rgb.mp4, with depth/NNNNNN.png in millimetres for each of its frames."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from rgbdet.config.options import DepthOptions
from rgbdet.data.frames.frame import Frame
from rgbdet.data.frames.videos import Video
from rgbdet.data.recordings.names import recording_id
from rgbdet.data.recordings.recording import RecordedDepth, RecordedImage, Recording
from rgbdet.depth.calibration.cameras import CameraLike, chosen_camera
from rgbdet.depth.calibration.intrinsics import checked_camera
from rgbdet.storage.arrays import read_array
from rgbdet.structures import Camera

VIDEO_FILE, CAMERA_FILE, ODOMETRY_FILE = "rgb.mp4", "camera_matrix.csv", "odometry.csv"
ID_BYTES = 1 << 20


def is_scan(path: Path) -> bool:
    return (path / VIDEO_FILE).is_file() and (path / CAMERA_FILE).is_file()


def depth_files(folder: Path) -> dict[int, Path]:
    """By frame number. Early versions of the app wrote .npy."""
    files = (file for suffix in ("npy", "png") for file in folder.glob(f"depth/*.{suffix}"))
    return {int(file.stem): file for file in files if file.stem.isdecimal()}


def open_scan(folder: Path, reading: DepthOptions) -> Recording:
    depths = {} if reading.depth == "none" else depth_files(folder)
    cameras = {} if reading.camera else _cameras_by_frame(folder / ODOMETRY_FILE)
    recording = _open(folder / VIDEO_FILE, depths, cameras, folder / CAMERA_FILE, reading)
    recording.path, recording.format = folder, "Stray Scanner"
    return recording


def open_video(path: Path, reading: DepthOptions) -> Recording:
    """A video by itself, which has no depth."""
    return _open(path, {}, {}, Video(path).camera_file, reading)


def _open(
    path: Path,
    depths: dict[int, Path],
    cameras: dict[int, Camera],
    camera: CameraLike | None,
    reading: DepthOptions,
) -> Recording:
    video = Video(path)
    count, rate = video.timing()
    with path.open("rb") as file:
        identity = recording_id(file.read(ID_BYTES))
    files = [path, *depths.values()]
    recording = Recording(path, "video", identity, count, rate, files, bool(depths))
    camera = chosen_camera(reading.camera, camera)

    def frames() -> Iterator[Frame]:
        recording.start_pass()
        number = -1
        for number, pixels in enumerate(video.images()):
            where, depth = recording.where(number), None
            if number in depths:
                decode = partial(read_array, depths[number])
                depth = RecordedDepth(where, decode, reading.depth_unit or "mm")
            image = RecordedImage(where, partial(np.asarray, pixels))
            yield recording.frame(number, image, depth, cameras.get(number, camera))
        recording.truncated = video.ends_early(number + 1, max(count or 0, len(depths)))

    recording.frames = frames
    return recording


def _cameras_by_frame(path: Path) -> dict[int, Camera]:
    """Autofocus changes the intrinsics. Only newer versions of the app record them per frame."""
    cameras: dict[int, Camera] = {}
    if path.is_file():
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            for row in csv.DictReader(file, skipinitialspace=True):
                with suppress(KeyError, TypeError, ValueError):  # Then camera_matrix.csv serves.
                    values = [float(row[key]) for key in ("fx", "fy", "cx", "cy")]
                    cameras[int(row["frame"])] = checked_camera(*values, size=None)
    return cameras
