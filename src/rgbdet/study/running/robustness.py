"""Robustness tests: a model's AP when the sensor or the light fails, and its time a frame."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.subset import spread_evenly
from rgbdet.depth.faults import FAULTS, with_fault
from rgbdet.evaluation.scores import match
from rgbdet.inference.model import Model
from rgbdet.progress import track
from rgbdet.storage.files import read_json, write_json
from rgbdet.structures import Detections, Sample
from rgbdet.study.record import NO_FAULT, WITHHELD, ArmResult
from rgbdet.study.running.plan import TrainingJob
from rgbdet.study.running.train import StudySetup

ROBUSTNESS_FRAMES = 200
DARK, DARK_NOISE = 0.15, 3.0
IN_THE_DARK = "dark scene"


@dataclass(frozen=True)
class Robustness:
    """What `trials/RUN.json` holds. stress: the AP under each fault."""

    milliseconds: float | None = None
    stress: dict[str, float | None] = field(default_factory=dict)


def with_robustness(
    setup: StudySetup, jobs: list[TrainingJob], results: list[ArmResult], featured: list[ArmResult]
) -> list[ArmResult]:
    """Time each job's model, and test the featured arms and their baselines, unless stored."""
    tested = {name for arm in featured for name in (arm.name, arm.baseline)}
    for job in jobs:
        stored, test = _read(setup.folder, job.folder), job.arm.name in tested
        if stored.milliseconds is None or (test and not stored.stress):
            model, frames = (
                Model.open(setup.folder / job.folder, setup.context.device),
                job.data.scored,
            )
            model.estimator = setup.estimator_of(job.arm) if model.uses_depth else None
            model.quiet = True  # Depth is withheld on purpose.
            milliseconds = stored.milliseconds or model.milliseconds(frames)
            frames = spread_evenly(frames, ROBUSTNESS_FRAMES)
            aps = ap_under_faults(model, frames, job.arm.metric) if test else {}
            write_json(_path(setup.folder, job.folder), Robustness(milliseconds, aps))
    tests = [_read(setup.folder, arm.runs[0]) for arm in results]
    return [
        replace(
            arm, milliseconds=own.milliseconds, details=replace(arm.details, robustness=own.stress)
        )
        for arm, own in zip(results, tests, strict=True)
    ]


def _path(folder: Path, run: str) -> Path:
    return folder / "trials" / f"{Path(run).name}.json"


def _read(folder: Path, run: str) -> Robustness:
    return read_json(path, Robustness) if (path := _path(folder, run)).is_file() else Robustness()


def ap_under_faults(model: Model, frames: list[Frame], metric: str) -> dict[str, float | None]:
    """None where the model refuses to run."""
    faults = [NO_FAULT]
    if model.uses_depth:
        faults += [WITHHELD, *(FAULTS if model.estimator is None else ())]
    faults.append(IN_THE_DARK)
    found = {f: list[Detections]() for f in faults if f != WITHHELD or model.run.depth_optional}
    with model.caching():
        for number, frame in enumerate(track(frames, f"robustness test of {model.folder.name}")):
            sample = frame.load(model.uses_depth)
            for fault, own in found.items():
                faulty = _with_fault(model, sample, fault, np.random.default_rng(number))
                objects = model.detect(faulty, masks=metric == "mask")
                own.append(replace(objects, masks=objects.masks and objects.masks.compressed()))
    once = np.ones((1, len(frames)), np.uint8)
    aps = {name: np.nan_to_num(match(frames, own, metric).ap(once)) for name, own in found.items()}
    return {name: float(aps[name][0]) if name in aps else None for name in faults}


def _with_fault(model: Model, sample: Sample, fault: str, random: np.random.Generator) -> Sample:
    if fault == WITHHELD:
        return replace(sample, depth=None)
    if fault == IN_THE_DARK:
        noise = DARK_NOISE * random.standard_normal(sample.image.shape, np.float32)
        image = (sample.image * np.float32(DARK) + noise).round().clip(0, 255).astype(np.uint8)
        dark = replace(sample, image=image)
        # A depth sensor works in the dark, but an estimator has only the dark image.
        return replace(dark, depth=model.estimated(dark) or sample.depth)
    if fault in FAULTS and sample.depth:
        return replace(sample, depth=with_fault(sample.depth, FAULTS[fault], random, sample.size))
    return sample
