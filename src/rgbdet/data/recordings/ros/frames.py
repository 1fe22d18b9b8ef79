"""A bag as a recording."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DepthOptions
from rgbdet.config.recordings import RecordingOptions
from rgbdet.data.frames.frame import Frame
from rgbdet.data.frames.videos import USUAL_RATE
from rgbdet.data.recordings.names import recording_id
from rgbdet.data.recordings.recording import RecordedDepth, RecordedImage, Recording
from rgbdet.data.recordings.ros import images, pairing
from rgbdet.data.recordings.ros.bag import Bag, Logged
from rgbdet.data.recordings.ros.calibration import (
    BagCalibration,
    calibrate,
    is_realsense,
    realsense_depth_unit,
)
from rgbdet.data.recordings.ros.topics import choose_depth, choose_rgb, image_topics
from rgbdet.depth.units import Unit

MESSAGES_TIMED = 9


def open_bag(
    path: Path,
    files: list[Path],
    reading: DepthOptions,
    options: RecordingOptions,
    stack: ExitStack,
) -> Recording:
    bag = Bag(files, stack)
    if not (topics := image_topics(bag)) and not bag.intact:
        raise RgbdetError(path, "it ends before its first image", "Copy or record it again.")
    rgb = choose_rgb(path, topics, options)
    depth = None if reading.depth == "none" else choose_depth(path, topics, rgb, options)
    notes: list[str] = []
    camera, rig = calibrate(BagCalibration(bag), path, rgb, depth, reading.camera, notes)
    camera = None if reading.camera == "none" else camera
    sensor_unit = depth and realsense_depth_unit(bag, depth)

    streams = {"rgb": rgb} | ({"depth": depth} if depth else {})
    starts = [
        [(m.stamp, m.time) for m in islice(bag.messages(stream.topic), MESSAGES_TIMED)]
        for stream in streams.values()
    ]
    clock = pairing.choose_clock(*starts)
    stamped = clock is pairing.by_stamp
    if depth and not stamped:
        notes.append("its stamps are unset or of two clocks, so frames are paired by arrival time")
    periods = [pairing.period_ms([s if stamped else a for s, a in own]) for own in starts]
    max_gap = options.max_gap or pairing.default_gap_ms(periods)

    generation = "ROS 1" if rgb.topic.encoding == "ros1" else "ROS 2"
    recording = Recording(
        path,
        "RealSense" if is_realsense(rgb) else generation,
        recording_id(next(bag.messages(rgb.topic)).raw),
        bag.counts[rgb.topic],
        min(max(1000 / periods[0], 1), 240) if periods[0] else USUAL_RATE,
        files,
        has_depth=depth is not None,
        streams={role: stream.name for role, stream in streams.items()},
        registers=rig is not None,
        truncated=not bag.intact,
        notes=notes,
    )

    def unit_of(logged: Logged) -> Unit:
        """Without one, integers are millimetres and floats are metres, as ROS has it."""
        stated = logged.depth_unit or sensor_unit
        return reading.depth_unit or (float(f"{stated:.6g}") if stated else None)

    def frames() -> Iterator[Frame]:
        recording.start_pass()
        depths = bag.messages(depth.topic) if depth else iter(())
        pairs = pairing.nearest_in_time(bag.messages(rgb.topic), depths, clock)
        for number, (own, nearest) in enumerate(pairs):
            where, paired = recording.where(number), None
            if nearest and (gap := abs(clock(nearest) - clock(own)) / 1e6) <= max_gap:
                recording.gaps_ms[round(gap)] += 1
                decode = partial(images.decode, nearest.message)
                paired = RecordedDepth(where, decode, unit_of(nearest), rig)
            decode = partial(images.decode, own.message)
            image = RecordedImage(where, decode, images.as_jpeg(own.message))
            yield replace(recording.frame(number, image, paired, camera), time=clock(own) / 1e9)
        recording.truncated = not bag.intact
        if depth and not recording.gaps_ms:
            cause = f"no depth image is within {max_gap:g} ms of a colour image"
            raise RgbdetError(path, cause, "Raise --max-gap, or pass --depth none.")

    recording.frames = frames
    return recording
