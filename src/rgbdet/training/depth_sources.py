"""The same training data with other depth: estimated, or as a control, other frames'."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DepthScoreOptions
from rgbdet.data.checks.frame_stats import FrameStats, describe_depth
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.splits import refuse_seen
from rgbdet.data.splitting.subset import spread_evenly
from rgbdet.data.training_data import TrainingData
from rgbdet.estimation.estimator import Estimator
from rgbdet.estimation.external import FunctionEstimator
from rgbdet.estimation.frames import Estimate, estimates
from rgbdet.estimation.trained import TrainedEstimator
from rgbdet.evaluation.depth import score_estimator
from rgbdet.models.feature_cache import caching_features
from rgbdet.progress import note
from rgbdet.storage.cache import fingerprint
from rgbdet.structures import DepthMap, Size
from rgbdet.training.depth.folds import open_folds
from rgbdet.training.loop import TrainContext

FRAMES_CHECKED = 24
KNOWN_BY_HEART = 0.75


def _shares(
    data: TrainingData, estimator: Estimator, context: TrainContext
) -> list[tuple[Estimator, list[Frame]]]:
    """Who estimates which frames: none is given to a model that was trained on it."""
    refuse_seen(
        estimator.name,
        estimator.seen,
        {frame.name: data.stats[frame].digest for frame in data.scored},
    )
    models = [estimator]
    if any(data.stats[frame].digest in estimator.seen for frame in data.train):
        assert isinstance(estimator, TrainedEstimator)
        models += open_folds(estimator, data.root, context)
    dealt, pending = [], data.train + data.scored
    for model in models:
        dealt.append((model, [f for f in pending if data.stats[f].digest not in model.seen]))
        pending = [f for f in pending if data.stats[f].digest in model.seen]
    if pending:
        cause = f"every fold of it has seen {pending[0].name}"
        raise RgbdetError(estimator.name, cause, "Remove repeated images from its data.")
    return dealt


def with_estimates(
    data: TrainingData, estimator: Estimator, context: TrainContext, cluster: str | None = None
) -> TrainingData:
    """cluster: the address of a Ray cluster to estimate on."""
    changed = {}
    for model, frames in _shares(data, estimator, context):
        # A detector on the same frozen backbone needs these very features.
        with caching_features(model):
            for source, depth in estimates(frames, model, cluster):
                changed[source.frame] = _estimated(source, depth, data.stats[source.frame])
    estimated = _changed(data, changed)
    note(f"  depth from {estimator.name}: {estimated.depth}")
    _check_against_sensor(data, estimator)
    return estimated


def _estimated(source: Estimate, depth: DepthMap, stats: FrameStats) -> tuple[Frame, FrameStats]:
    frame = source.attached()
    if frame.camera is not None:
        depth = stats.depth_of(frame) or depth
    described = describe_depth(depth)
    if described and not isinstance(source.estimator, FunctionEstimator):
        # By what made it, since the last bits of its values differ between machines.
        described = replace(described, digest=fingerprint(source.key, depth.camera))
    return frame, replace(stats, depth=described)


def _check_against_sensor(data: TrainingData, estimator: Estimator) -> None:
    """Scoring finds near and far swapped, and shows an outside model that knows the frames."""
    sides = [spread_evenly(data.with_depth(f), FRAMES_CHECKED) for f in (data.train, data.scored)]
    measured = data.depth and data.depth.kind == "metres" and not data.depth.estimated
    if measured and all(sides) and not estimator.seen:
        train, scored = (
            score_estimator(estimator, f, DepthScoreOptions())["abs_rel"] for f in sides
        )
        if train < KNOWN_BY_HEART * scored and min(map(len, sides)) == FRAMES_CHECKED:
            data.notes.append(
                "the estimator errs less on training frames than on scored ones "
                f"(AbsRel {train:.3f} against {scored:.3f}), so it may have been trained on them, "
                "which handicaps its arm"
            )
            note(f"  note: {data.notes[-1]}")


@dataclass(frozen=True)
class _Borrowed:
    """Another frame's depth, stretched to this one's `shape`."""

    lender: Frame
    stats: FrameStats
    shape: Size

    @property
    def path(self) -> Path:
        return (self.lender.depth or self.lender.image).path

    def read(self) -> DepthMap | None:
        depth = self.stats.depth_of(self.lender)
        if depth is None or self.stats.size == self.shape:
            return depth
        return depth.at((depth.size[0], round(depth.size[0] * self.shape[1] / self.shape[0])))


def with_borrowed_depth(data: TrainingData) -> TrainingData:
    """Each frame gets the depth of the one half its split away, far from its own recording."""
    changed = {}
    for split in (data.train, data.scored):
        frames = data.with_depth(split)
        for index, frame in enumerate(frames):
            lender = frames[index - (len(frames) + 1) // 2]
            own, lent = data.stats[frame], data.stats[lender]
            borrowed = replace(frame, depth=_Borrowed(lender, lent, own.size), camera=None)
            changed[frame] = borrowed, replace(own, depth=lent.depth)
    return replace(_changed(data, changed), lender=data)


def _changed(data: TrainingData, changed: dict[Frame, tuple[Frame, FrameStats]]) -> TrainingData:
    train, scored = (
        [changed[frame][0] if frame in changed else frame for frame in split]
        for split in (data.train, data.scored)
    )
    stats = data.stats | dict(changed.values())
    originals = {new: old for old, (new, _) in changed.items()}
    return replace(data, train=train, scored=scored, stats=stats, originals=originals)
