"""`extract`."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from typing_extensions import Unpack

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DepthOptions, build, require_known
from rgbdet.config.recordings import ExtractOptions, RecordingOptions
from rgbdet.data.discovery.tree import walk
from rgbdet.data.frames.frame import Frame
from rgbdet.data.recordings.extracted import (
    EncodedFrame,
    ExtractedFolder,
    encode,
    require_extendable,
)
from rgbdet.data.recordings.names import parse_frame_name
from rgbdet.data.recordings.opening import open_recording
from rgbdet.data.recordings.recording import Recording
from rgbdet.data.recordings.selection import select_frames
from rgbdet.parallel.threads import prefetch_map
from rgbdet.progress import track
from rgbdet.types.generated import ExtractKwargs, PathArg
from rgbdet.types.recordings import ExtractResult


def extract(
    recording: PathArg, out: PathArg | None = None, **options: Unpack[ExtractKwargs]
) -> ExtractResult:
    """Write a bag's or a scan's frames as images/, depth/ and camera.json.

    Depth is registered to colour, in millimetres. out: a new folder, or one to add to that
    `extract` wrote; by default `runs/extract-NAME`. No file in it is replaced.
    """
    require_known(options, ExtractOptions, RecordingOptions, DepthOptions)
    wanted, path = build(ExtractOptions, options), Path(recording)
    folder = Path(out or Path("runs", f"extract-{path.resolve().stem}"))
    require_extendable(folder)
    reading = build(DepthOptions, options), build(RecordingOptions, options)
    with open_recording(path, *reading) as source:
        taken = _numbers_in(Path(wanted.exclude), source.id) if wanted.exclude else set()
        chosen = _choose(source, wanted.frames, taken)
        pairs = source.gap_range(), source.remarks()
        frames = (f for f in _complete(source) if f.id not in taken)
        if chosen is not None:
            last = max(chosen, default=-1)
            frames = (f for f in takewhile(lambda f: int(f.id) <= last, frames) if f.id in chosen)
        target, written = ExtractedFolder(folder, source), 0
        span, damaged, first_error = None, 0, None
        count = source.count if chosen is None else len(chosen)
        for frame in track(prefetch_map(_encode, frames), "extracting", count):
            if isinstance(frame, RgbdetError):
                damaged, first_error = damaged + 1, first_error or frame
                continue
            target.add(frame)
            written += 1
            if frame.span:
                low, high = span or frame.span
                span = min(low, frame.span[0]), max(high, frame.span[1])
        # The pass that chose the frames saw all of them. This one may have stopped early.
        gaps, notes = (source.gap_range(), source.remarks()) if chosen is None else pairs
    if not written:
        cause = f"{wanted.exclude} has all its frames" if taken else "it has no frame that is whole"
        raise first_error or RgbdetError(path, cause, "Give another recording.")
    if damaged:
        notes.append(f"{damaged} frames could not be read. The first: {first_error}")
    if wanted.frames and written < wanted.frames:
        notes.append(f"it has only {written} of the {wanted.frames} frames that were asked for")
    if not source.has_depth and reading[0].depth != "none":
        notes.append("the recording has no depth")
    return {
        "out": str(folder),
        "recording": source.id,
        "format": source.format,
        "topics": source.streams,
        "frames": written,
        "recorded": max(source.count or 0, written),
        "with_depth": written if source.has_depth else 0,
        "registered": source.registers,
        "depth_range_m": None if span is None else [round(end, 3) for end in span],
        "gap_ms": None if gaps is None else {"median": gaps[0], "max": gaps[1]},
        "truncated": source.truncated,
        "notes": notes,
    }


def _complete(recording: Recording) -> Iterator[Frame]:
    """A frame that lacks its depth is not worth labelling."""
    return (frame for frame in recording.frames() if frame.depth or not recording.has_depth)


def _choose(recording: Recording, wanted: int | None, taken: set[int]) -> set[int] | None:
    if wanted is None:
        return None
    frames = track(_complete(recording), "choosing frames", recording.count)
    return select_frames(frames, recording.count, wanted, taken)


def _numbers_in(folder: Path, recording: str) -> set[int]:
    if not folder.is_dir():
        raise RgbdetError(folder, "no such folder", "Check the path given to --exclude.")
    parsed = filter(None, map(parse_frame_name, walk(folder)))
    return {number for own, number in parsed if own == recording}


def _encode(frame: Frame) -> EncodedFrame | RgbdetError:
    try:
        return encode(frame)
    except RgbdetError as error:
        return error
