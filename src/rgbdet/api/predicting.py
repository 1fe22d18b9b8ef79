"""`predict`, for any source."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from os import fspath
from pathlib import Path
from typing import Any, cast

from typing_extensions import Unpack

from rgbdet.api.options import given_for
from rgbdet.base.errors import PartlyDone, RgbdetError
from rgbdet.config.options import DepthOptions, EstimatorOptions, Runtime, build, require_known
from rgbdet.config.predicting import PredictOptions
from rgbdet.config.recordings import RecordingOptions
from rgbdet.data.discovery.naming import natural
from rgbdet.data.frames.frame import Frame
from rgbdet.data.inputs.streams import Stream, open_stream
from rgbdet.inference.loading import as_model
from rgbdet.inference.poses import Poses, read_poses, time_in_name
from rgbdet.inference.predictor import Predictor
from rgbdet.inference.selection import Filter
from rgbdet.inference.tracking.tracker import Tracker
from rgbdet.inference.writers import WRITERS, FrameResult, OutputSpec
from rgbdet.parallel.threads import prefetch_map
from rgbdet.progress import note, track
from rgbdet.storage.hashing import fingerprint
from rgbdet.storage.outputs import claim, require_free
from rgbdet.structures import Sample
from rgbdet.types.generated import PathArg, PredictKwargs
from rgbdet.types.results import PredictRecord


def predict(
    model: Predictor | PathArg,
    source: PathArg | int,
    out: PathArg | None = None,
    **options: Unpack[PredictKwargs],
) -> list[PredictRecord]:
    """Detect objects in images, a video, a recording or a webcam, and write what `save` names.

    Gives one dict an object: image, label, score, box (x1, y1, x2, y2), distance_m, position_m,
    size_m, box3d, and for video its frame; with `track` its track_id, and with `pose` its
    robot_position_m and robot_box3d. out: by default a new folder under `runs`.
    Bad frames raise an error at the end, when all the others are written.
    """
    return list(predictions(model, source, out, **options))


def predictions(
    model: Predictor | PathArg,
    source: PathArg | int,
    out: PathArg | None = None,
    **options: Unpack[PredictKwargs],
) -> Iterator[PredictRecord]:
    """`predict`, giving each record as it comes. Stopping early leaves whole files."""
    require_known(
        options, DepthOptions, RecordingOptions, EstimatorOptions, PredictOptions, Runtime
    )
    # These two also take Python's objects, which no flag could spell.
    pose, classes = options.pop("pose", None), options.pop("classes", None)
    reading, wanted = build(DepthOptions, options), build(PredictOptions, options)
    poses = None if pose is None else read_poses(pose)
    estimation = given_for(EstimatorOptions, options)
    require_free(out)
    loaded = as_model(model, build(Runtime, options).device, **estimation)
    kept = Filter.of(loaded.classes, classes, wanted.min_distance, wanted.max_distance)
    opening = open_stream(
        source if isinstance(source, int) else fspath(source),
        reading,
        build(RecordingOptions, options),
        all_cameras=bool(loaded.run.estimator or estimation),
        unit=loaded.run.unit_hints,
    )
    tally, stops = _Tally(), list[BaseException]()
    with opening as stream, ExitStack() as held:
        settings = loaded.run, loaded.folder.suffix, reading, wanted, estimation
        extra = [part for part in (kept.labels, poses) if part is not None]
        job = fingerprint("predict", *settings, stream.digest, *extra)
        if wanted.track or (poses and not poses.fixed):
            stream = _as_sequence(stream, poses)
        folder = held.enter_context(claim(out, job, "predict"))
        images = Path("images" if stream.rate else stream.home)
        target = OutputSpec(folder, loaded.classes, stream.rate, stream.title, images)
        target = target._replace(tracked=bool(wanted.track), posed=poses is not None)
        writers = [held.enter_context(WRITERS[name](target)) for name in dict.fromkeys(wanted.save)]
        results = _results(loaded, stream, wanted, reading.depth != "none", tally, kept, poses)
        try:
            # A writer's error passes, so that the files it leaves unfinished are discarded.
            for result in _until_error(results, stops):
                for write in writers:
                    write(result)
                yield from cast(list[PredictRecord], result.records)
        except (KeyboardInterrupt, GeneratorExit) as error:
            stops.append(error)  # The usual end of a webcam. What was found so far is kept.
    for remark in stream.remarks():
        note(f"note: {remark}")
    tally.report(folder)
    if stops or tally.failures:
        raise stops[0] if stops else tally.failure(stream.home)


def _as_sequence(stream: Stream, poses: Poses | None) -> Stream:
    """With its images in the order of their numbers, and checked against the poses."""
    frames = iter(stream.frames)
    if not stream.rate:
        frames = iter(sorted(frames, key=lambda entry: natural(entry[0].name)))
    first = list(itertools.islice(frames, 1))
    if poses and first and (poses.times is None or _time_of(first[0][0]) is None):
        poses.require_count(stream.count)
    return replace(stream, frames=itertools.chain(first, frames))


def _time_of(frame: Frame) -> float | None:
    return time_in_name(frame.name) if frame.time is None else frame.time


def _until_error(
    results: Iterator[FrameResult], errors: list[BaseException]
) -> Iterator[FrameResult]:
    try:
        yield from results
    except RgbdetError as error:
        errors.append(error)


@dataclass
class _Tally:
    frames: int = 0
    objects: int = 0
    with_depth: int = 0
    failures: int = 0
    first_failure: RgbdetError | None = None
    span: tuple[float, float] = (float("inf"), 0.0)
    units: set[str] = field(default_factory=set)

    def add(self, sample: Sample, objects: int) -> None:
        self.frames, self.objects = self.frames + 1, self.objects + objects
        if sample.depth and (span := sample.depth.span):
            self.with_depth += 1
            self.span = min(self.span[0], span[0]), max(self.span[1], span[1])
            self.units.add(sample.depth.unit)

    def report(self, folder: Path) -> None:
        if self.with_depth:
            units = " and ".join(sorted(self.units))
            note(f"depth: unit {units}, range {self.span[0]:.2f} to {self.span[1]:.2f}")
        if self.frames:
            images = f"{self.frames} images ({self.with_depth} with depth)"
            note(f"{self.objects} objects in {images}; the files are in {folder}")

    def failure(self, home: str) -> RgbdetError:
        if self.first_failure and (self.frames, self.failures) == (0, 1):
            return self.first_failure
        cause = f"{self.failures} of its {self.failures + self.frames} frames failed"
        return PartlyDone(home, cause, f"The first: {self.first_failure}")


def _results(
    model: Predictor,
    stream: Stream,
    wanted: PredictOptions,
    estimate: bool,
    tally: _Tally,
    kept: Filter,
    poses: Poses | None,
) -> Iterator[FrameResult]:
    def load(entry: tuple[Frame, str]) -> tuple[Frame, str, Sample | RgbdetError]:
        try:
            return *entry, entry[0].load()
        except RgbdetError as error:
            return *entry, error

    frames = itertools.islice(stream.frames, wanted.frames)
    # Video is decoded as it is asked for: frames read ahead from a webcam would only be late.
    is_video = stream.rate and not stream.is_recording
    loaded = map(load, frames) if is_video else prefetch_map(load, frames)
    count = min(filter(None, (stream.count, wanted.frames)), default=None)
    tracker = Tracker() if wanted.track else None
    for number, (frame, stem, sample) in enumerate(track(loaded, "predicting", count)):
        try:
            if isinstance(sample, RgbdetError):
                raise sample
            pose = poses.of_frame(number, _time_of(frame)) if poses else None
            found = model.detect_and_locate(sample, wanted.threshold, estimate)
            found = model.track_and_filter(found, kept, pose, tracker)
        except RgbdetError as error:
            tally.failures, tally.first_failure = tally.failures + 1, tally.first_failure or error
            if count != 1:
                note(f"skipped {error}")
            continue
        tally.add(sample, len(found))
        place: dict[str, Any] = {"image": str(Path(stream.home, frame.name))}
        place = {"image": stream.home, "frame": frame.id} if stream.rate else place
        name = f"{stem}.jpg" if is_video else frame.name
        records = [place | record for record in found.to_records()]
        yield FrameResult(found, records, name, stem, sample.size)
