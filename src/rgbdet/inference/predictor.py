"""What a run and an exported model both do: predict on images, with positions in metres."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypedDict, cast, overload

import numpy as np
from PIL import Image
from typing_extensions import Unpack

from rgbdet.base.errors import RgbdetError
from rgbdet.data.frames.frame import Frame
from rgbdet.data.inputs.stills import gather, withheld
from rgbdet.data.splitting.subset import spread_evenly
from rgbdet.depth.calibration.cameras import CameraLike
from rgbdet.depth.files import DepthLike
from rgbdet.depth.units import Unit
from rgbdet.inference.poses import PoseLike, read_pose, read_poses
from rgbdet.inference.prediction import Prediction
from rgbdet.inference.run import Run
from rgbdet.inference.selection import Filter, best_labels
from rgbdet.inference.tracking.tracker import Tracker
from rgbdet.models.fusions import FUSIONS
from rgbdet.progress import note
from rgbdet.storage.arrays import as_array
from rgbdet.structures import Camera, Category, DepthMap, Detections, Pose, Sample, Size, same_shape
from rgbdet.types.generated import PathArg
from rgbdet.types.results import EvaluateResult

if TYPE_CHECKING:
    from rgbdet.data.splitting.provenance import Provenance
    from rgbdet.estimation.estimator import Estimator

# Depth this many times beyond all that training saw is taken for a wrong unit.
BEYOND_TRAINING = 4
TIMED_FRAMES = 9


class Array(Protocol):
    """A NumPy array or a tensor."""

    def __array__(self) -> Any: ...


ImageLike = PathArg | Image.Image | Array


class FrameKwargs(TypedDict, total=False):
    camera: CameraLike | None
    depth_unit: Unit
    threshold: float | None
    classes: str | Sequence[str] | None
    min_distance: float | None
    max_distance: float | None
    pose: PoseLike | None
    track: bool | Tracker


def _paired(
    images: Iterable[Any], others: Iterable[Any], option: str, noun: str
) -> Iterator[tuple[Any, Any]]:
    """Each image with the next of `others`, which must be as many unless they repeat forever."""
    ended, pending = object(), iter(others)
    for image in images:
        if (own := next(pending, ended)) is ended:
            raise RgbdetError(option, f"there are fewer {noun} than images", "Give one for each.")
        yield image, own
    if not isinstance(pending, itertools.repeat) and next(pending, ended) is not ended:
        raise RgbdetError(option, f"there are more {noun} than images", "Give one for each.")


class Predictor:
    """folder: where it was loaded from.

    estimator: where its depth comes from; None for a sensor, and inside an exported file.
    quiet: whether to leave out the notes on missing depth and intrinsics.
    """

    estimator: Estimator | None = None
    quiet = False

    def __init__(self, folder: Path, run: Run) -> None:
        self.folder, self.run = folder, run
        self._noted: set[str] = set()

    def __repr__(self) -> str:
        recipe = self.run.recipe
        model = f"{recipe.detector}, fusion {recipe.fusion}"
        return f"<rgbdet.{type(self).__name__} {self.folder}: {model}>"

    @property
    def classes(self) -> tuple[Category, ...]:
        return self.run.classes

    @property
    def uses_depth(self) -> bool:
        return FUSIONS[self.run.recipe.fusion].predicts_with_depth

    @property
    def threshold(self) -> float:
        """The least score that `predict` keeps by default."""
        return self.run.threshold

    @property
    def metrics(self) -> EvaluateResult:
        """Scores on the held-out split, as `rgbdet evaluate --json` gives them."""
        return cast(EvaluateResult, self.run.metrics)

    @property
    def provenance(self) -> Provenance:
        raise NotImplementedError

    @property
    def estimator_trained_on(self) -> frozenset[str]:
        return self.estimator.seen if self.estimator else frozenset()

    @overload
    def predict(
        self,
        image: list[Any] | tuple[Any, ...],
        depth: Iterable[DepthLike | Array | None] | None = None,
        **settings: Unpack[FrameKwargs],
    ) -> list[Prediction]: ...

    @overload
    def predict(
        self,
        image: ImageLike,
        depth: DepthLike | Array | None = None,
        **settings: Unpack[FrameKwargs],
    ) -> Prediction: ...

    def predict(
        self,
        image: Any,
        depth: Any = None,
        *,
        camera: CameraLike | None = None,
        depth_unit: Unit = None,
        threshold: float | None = None,
        classes: str | Sequence[str] | None = None,
        min_distance: float | None = None,
        max_distance: float | None = None,
        pose: PoseLike | None = None,
        track: bool | Tracker = False,
    ) -> Prediction | list[Prediction]:
        """The objects in one image, best first, in its own pixels. For several, a list of those.

        image: a file, a Pillow image, or an array or tensor in RGB order; or a list or batch.
        depth: a file, an array or a DepthMap, or one for each image; "none" withholds it. For an
            image file it is looked for beside the image by default, and so is `camera`.
        classes, min_distance, max_distance: keep only these names, and this range in metres.
        pose: the camera's in the robot's frame, as a 4x4 matrix, a ROS transform or a file.
        track: a `Tracker`, the same in each call, which gives `track_ids`. For a list, True.
        """
        if isinstance(image, list | tuple) or (getattr(image, "ndim", 0) == 4 and len(image) > 1):
            settings: FrameKwargs = {
                "camera": camera,
                "depth_unit": depth_unit,
                "threshold": threshold,
                "classes": classes,
                "min_distance": min_distance,
                "max_distance": max_distance,
            }
            return list(self.stream(image, depth, **settings | {"pose": pose, "track": track}))
        if track and not isinstance(track, Tracker):
            cure = "Pass one rgbdet.Tracker() in each call, or use model.stream."
            raise RgbdetError("track", "one image has no past", cure)
        wanted = Filter.of(self.classes, classes, min_distance, max_distance)
        placed = None if pose is None else read_pose(pose)
        # The unit named for training is how this camera stores depth; float arrays are metres.
        raw = isinstance(depth, str | PathLike | None) or as_array(depth).dtype == np.uint16
        unit = replace(self.run.unit_hints, given=depth_unit)
        unit = unit if raw else replace(unit, given_in_training=None)
        sample = gather(image, depth, camera, unit, self.run.estimator is not None)
        found = self.detect_and_locate(sample, threshold, estimate=not withheld(depth))
        return self.track_and_filter(
            found, wanted, placed, track if isinstance(track, Tracker) else None
        )

    def stream(
        self,
        images: Iterable[ImageLike],
        depths: Iterable[DepthLike | Array | None] | None = None,
        **settings: Unpack[FrameKwargs],
    ) -> Iterator[Prediction]:
        """`predict` for each image as it comes, with one of `depths` each, in constant memory.

        pose: one for all, or a list, file or iterator with one each. track: True to follow objects.
        """
        if settings.get("track") and not isinstance(settings["track"], Tracker):
            settings["track"] = Tracker()
        if depths is None or withheld(depths):
            depths = itertools.repeat(None if depths is None else "none")
        elif isinstance(depths, str | PathLike | DepthMap) or getattr(depths, "ndim", 3) < 3:
            raise RgbdetError("depth", "it is one map, for several images", "Give one for each.")
        poses = settings.get("pose")
        if poses is None:
            poses = itertools.repeat(None)
        elif not isinstance(poses, Iterator):
            known = read_poses(poses)
            known.require_count(len(images) if isinstance(images, Sized) else None)
            poses = itertools.repeat(known) if known.fixed else iter(known.matrices)
        frames = _paired(images, depths, "depth", "maps")
        for (image, depth), pose in _paired(frames, poses, "pose", "poses"):
            yield self.predict(image, depth, **settings | {"pose": pose})

    def detect_and_locate(
        self, sample: Sample, threshold: float | None = None, estimate: bool = True
    ) -> Prediction:
        """All detections in a loaded sample. A sensor's depth, if it has one, gives positions."""
        least = self.threshold if threshold is None else threshold
        found, estimated = self._detect_and_estimate(sample, least, estimate)
        return Prediction.located(found, sample.depth or estimated, sample.size, sample)

    def track_and_filter(
        self, found: Prediction, wanted: Filter, pose: Pose | None, tracker: Tracker | None
    ) -> Prediction:
        """Keep one label for each object, track, then filter, so filtered ones keep their ids."""
        if len(self.classes) > 1 and not (kept := best_labels(found)).all():
            found = found[kept]
        if pose is not None:
            found = replace(found, pose=pose)
            if found.depth is None or found.depth.kind != "metres" or not found.depth.camera:
                self._note_once("without depth in metres and intrinsics, a pose places nothing")
        return wanted.apply(tracker.update(found) if tracker else found)

    def milliseconds(self, frames: list[Frame]) -> float:
        """The median time of `detect_and_locate` on a few of these frames, without decoding."""
        times = []
        for frame in frames[:1] + spread_evenly(frames, TIMED_FRAMES):
            sample, start = frame.load(), time.perf_counter()
            self.detect_and_locate(sample)
            times.append(time.perf_counter() - start)
        return 1000 * float(np.median(times[1:]))

    def detect(self, sample: Sample, threshold: float = 0.0, masks: bool = True) -> Detections:
        """From the sample's own depth, and without positions."""
        raise NotImplementedError

    def caching(self) -> AbstractContextManager[None]:
        """Keep what is computed on disk, for frames that will be seen again."""
        return nullcontext()

    def _detect_and_estimate(
        self, sample: Sample, threshold: float, estimate: bool
    ) -> tuple[Detections, DepthMap | None]:
        raise NotImplementedError

    def usable_depth(self, sample: Sample) -> DepthMap | None:
        """The depth that the network gets, or the reason why this sample's cannot be right."""
        depth, run = sample.depth, self.run
        if not self.uses_depth:
            return None
        assert run.encoder is not None
        if depth is None or not depth.known.any():
            if not run.depth_optional:
                raise RgbdetError(
                    sample.name,
                    "it has no depth, and this model was never trained to do without",
                    "Give depth with --depth, or train with --depth-dropout 0.1.",
                )
            self._note_once("frames without depth run on colour alone")
            return None
        near, far = run.encoder.span
        median = depth.median
        plausible = near / BEYOND_TRAINING < median < far * BEYOND_TRAINING
        if depth.kind == run.encoder.kind == "metres" and not (plausible or depth.estimated):
            raise RgbdetError(
                sample.name,
                f"in units of {depth.unit} its median depth is {median:.3g} m, "
                f"but the model was trained on {near:.3g} to {far:.3g} m",
                "Name the right unit with --depth-unit, or pass --depth none.",
            )
        if depth.camera is None and (camera := self._training_camera(depth.size)):
            depth = replace(depth, camera=camera)
        run.encoder.require_usable(depth, sample.name)
        return depth

    def _training_camera(self, size: Size) -> Camera | None:
        camera = self.run.camera
        if camera is None or not same_shape(camera.size or size, size):
            return None
        self._note_once(
            "no intrinsics were given: those of training encode depth, and give no position"
        )
        return camera.at(size)

    def _note_once(self, message: str) -> None:
        if not self.quiet and message not in self._noted:
            self._noted.add(message)
            note(f"note: {message}")
