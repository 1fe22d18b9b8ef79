"""Recognising the work of 0.3.0, so that it goes on with that release's split and recipe.

0.3.0 identified a job by hashing the `repr` of its objects. This module spells those out again.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.config.presets import OPTIONS_OF_0_3_0, choose_recipe
from rgbdet.data.checks.frame_stats import FrameStats
from rgbdet.data.frames.frame import Frame
from rgbdet.data.loading.preprocess import Preprocessor
from rgbdet.data.splitting.old_splits import old_recordings
from rgbdet.data.training_data import TrainingData
from rgbdet.estimation.estimator import Estimator
from rgbdet.estimation.frames import Estimate
from rgbdet.estimation.trained import DepthRun
from rgbdet.inference.run import Run
from rgbdet.models.devices import has_bfloat16
from rgbdet.parallel.threads import prefetch_map
from rgbdet.storage.outputs import EARLIER, owners

_SCHEDULE = """preset backbone pretrained size max_size seed epochs steps batch_size optimizer
    learning_rate backbone_rate weight_decay warmup drops clip_norm hold_backbone augment """
_FIELDS = {
    "Recipe": _SCHEDULE
    + """detector fusion encoding candidates heads anchors depth_dropout
        depth_faults calibration""",
    "DepthRecipe": _SCHEDULE + "model supervision baseline order",
    "BackboneSpec": "architecture weights settings",
    "Camera": "fx fy cx cy size",
    "Category": "id name",
    "Viewer": "size max_size encoder cache grid",
}


class _Repr(str):
    """Text that stands for an object of 0.3.0."""

    __repr__ = str.__str__


def _spelt(kind: str, value: object, **changed: object) -> _Repr | None:
    if value is None:
        return None
    parts = (f"{n}={changed.get(n, getattr(value, n))!r}" for n in _FIELDS[kind].split())
    return _Repr(f"{kind}({', '.join(parts)})")


def _hash(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode() + part.tobytes())
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


def _backbone(spec: Any) -> _Repr | None:
    settings = {key: value for key, value in spec.settings.items() if key != "antialias"}
    return _spelt("BackboneSpec", spec, settings=settings)


def _estimator_identity(estimator: Estimator) -> str:
    parts = estimator.identity_parts()
    parts = [_spelt("Viewer", part) if isinstance(part, Preprocessor) else part for part in parts]
    return _hash("0.2.0", estimator.kind, estimator.boost, has_bfloat16(estimator.device), *parts)


def _depth_digests(frames: Iterable[Frame], stats: Mapping[Frame, FrameStats]) -> dict[str, str]:
    """By today's digest of the same depth. Depth files are read again for it."""
    frames = list(frames)
    estimators = {f.depth.estimator for f in frames if isinstance(f.depth, Estimate)}
    identities = {estimator: _estimator_identity(estimator) for estimator in estimators}

    def digests(frame: Frame) -> tuple[str, str]:
        own = stats[frame]
        assert own.depth is not None
        camera = _spelt("Camera", own.depth.camera)
        if isinstance(frame.depth, Estimate):
            key = _hash(identities[frame.depth.estimator], own.digest)
            return own.depth.digest, _hash(key, camera)
        depth = own.depth_of(frame)
        return own.depth.digest, _hash(depth and depth.values, own.depth.kind, camera)[:32]

    return dict(prefetch_map(digests, [frame for frame in frames if stats[frame].depth]))


@dataclass(frozen=True, eq=False)
class EarlierData(TrainingData):
    """Data that 0.3.0 began to train on. Its digest marks the runs that are planned from it."""

    @classmethod
    def of(cls, data: TrainingData) -> EarlierData:
        data = replace(data, grouping=old_recordings)
        return cls(**{spec.name: getattr(data, spec.name) for spec in fields(data)})

    @cached_property
    def digest(self) -> str:
        source = self.lender or self
        depths = _depth_digests(source.train + source.scored, source.stats)

        def of(frame: Frame) -> str:
            stats, truth = self.stats[frame], frame.truth
            assert truth is not None
            depth = stats.depth and depths[stats.depth.digest]
            labels = truth.boxes, truth.labels, truth.ignored, truth.masks and truth.masks.segments
            return _hash(frame.id, stats.digest, depth, *labels)

        classes = tuple(_spelt("Category", category) for category in self.classes)
        return EARLIER + _hash(classes, *map(of, self.train), "scored", *map(of, self.scored))


def fits_0_3_0(options: Mapping[str, Any]) -> bool:
    """Whether these options ask for nothing that 0.3.0 lacked."""
    known = OPTIONS_OF_0_3_0 | {"folds": 1}
    return all(options.get(name) in (None, value, str(value)) for name, value in known.items())


def run_job(run: Run) -> str | None:
    """None unless the run was planned from `EarlierData`, with a recipe that 0.3.0 had."""
    digest = run.data["digest"]
    if not (digest.startswith(EARLIER) and fits_0_3_0(vars(run.recipe))):
        return None
    recipe = _spelt("Recipe", run.recipe, encoding=run.recipe.encoding if run.encoder else "")
    return EARLIER + _hash("train", recipe, _backbone(run.backbone), digest.removeprefix(EARLIER))


def study_job(digest: str, title: str, given: Mapping[str, Any], has_gpu: bool) -> str:
    """given: the recipe's options that the user set."""
    common = {name: value for name, value in given.items() if name not in ("fusion", "encoding")}
    recipe = _spelt("Recipe", choose_recipe(OPTIONS_OF_0_3_0 | common, has_gpu))
    return EARLIER + _hash("compare", digest.removeprefix(EARLIER), title, recipe)


def estimator_job(run: DepthRun, frames: list[tuple[Frame, FrameStats]]) -> str:
    depths = _depth_digests(stats := dict(frames), stats)
    views = (
        (own.digest, own.depth and depths[own.depth.digest], Path(str(frame.camera)).name)
        for frame, own in frames
    )
    recipe = _spelt("DepthRecipe", run.recipe)
    return EARLIER + _hash("depth train", recipe, _backbone(run.backbone), run.scale, *views)


def holds_job(out: str | PathLike[str] | None, stem: str, job: Callable[[], str | None]) -> bool:
    """Whether 0.3.0 began this job in `out`, or else in a default folder of `stem`."""
    if begun := {owner for owner in owners(out, stem).values() if owner.startswith(EARLIER)}:
        with suppress(RgbdetError):  # A job that cannot be planned was never begun.
            return job() in begun
    return False


@dataclass(frozen=True)
class EarlierWork:
    """job: the identity that 0.3.0 gave this command on the given data."""

    out: str | PathLike[str] | None
    stem: str
    job: Callable[[EarlierData], str | None]
    estimator: Estimator | None = None

    def depends_on(self, old: TrainingData) -> bool:
        """Whether `old`, the split of 0.3.0, is that of the estimator or of the output folder."""
        if self.estimator and (seen := self.estimator.seen):
            sides = old.train + old.left_out, old.scored
            train, scored = ({old.stats[frame].digest for frame in side} for side in sides)
            if scored & seen:
                return False
            if train & seen:
                return True
        return self.was_begun(EarlierData.of(old))

    def was_begun(self, data: EarlierData) -> bool:
        return holds_job(self.out, self.stem, lambda: self.job(data))
