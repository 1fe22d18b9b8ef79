"""What only the model itself can show: its time a frame, and what it does when the sensor fails."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from rgbdet.base.files import read_json, write_json
from rgbdet.base.progress import track
from rgbdet.data.frame import Frame
from rgbdet.data.subset import spread_evenly
from rgbdet.depth.faults import FAULTS, Fault, spoiled
from rgbdet.evaluation.scores import match
from rgbdet.inference.model import Model
from rgbdet.structures import Detections, Sample
from rgbdet.study.record import AS_IT_IS

STRESSED_FRAMES = 200
DARK, DARK_NOISE = 0.15, 3.0
WITHHELD, IN_THE_DARK = "depth withheld", "dark scene"

Change = Callable[[Sample, np.random.Generator], Sample]


@dataclass(frozen=True)
class Trial:
    milliseconds: float | None = None
    stress: dict[str, float | None] = field(default_factory=dict)


def _path(folder: Path, run: str) -> Path:
    return folder / "trials" / f"{Path(run).name}.json"


def read_trial(folder: Path, run: str) -> Trial:
    return read_json(path, Trial) if (path := _path(folder, run)).is_file() else Trial()


def run_trial(
    folder: Path, run: str, model: Callable[[], Model], frames: list[Frame], metric: str | None
) -> None:
    """Measure what is not yet stored. metric: None to measure the time alone."""
    trial = read_trial(folder, run)
    if trial.milliseconds is None or (metric and not trial.stress):
        loaded = model()
        loaded.quiet = True  # Depth is withheld on purpose.
        milliseconds = trial.milliseconds or loaded.milliseconds(frames)
        aps = stress(loaded, spread_evenly(frames, STRESSED_FRAMES), metric) if metric else {}
        write_json(_path(folder, run), Trial(milliseconds, aps))


def _darkened(model: Model, sample: Sample, random: np.random.Generator) -> Sample:
    """A sensor sees as before. An estimator has only the dark picture."""
    noise = DARK_NOISE * random.standard_normal(sample.image.shape, np.float32)
    image = (sample.image * np.float32(DARK) + noise).round().clip(0, 255).astype(np.uint8)
    dark = replace(sample, image=image)
    return replace(dark, depth=model.estimated(dark) or sample.depth)


def _faulty(fault: Fault, sample: Sample, random: np.random.Generator) -> Sample:
    return replace(sample, depth=sample.depth and spoiled(sample.depth, fault, random, sample.size))


def stress(model: Model, frames: list[Frame], metric: str) -> dict[str, float | None]:
    """AP under each fault; None where the model refuses to run."""
    changes: dict[str, Change | None] = {AS_IT_IS: lambda sample, _: sample}
    if model.uses_depth:
        changes[WITHHELD] = None
        if model.run.depth_optional:
            changes[WITHHELD] = lambda sample, _: replace(sample, depth=None)
        if model.estimator is None:
            changes |= {name: partial(_faulty, fault) for name, fault in FAULTS.items()}
    changes[IN_THE_DARK] = partial(_darkened, model)

    found: dict[str, list[Detections]] = {name: [] for name, change in changes.items() if change}
    with model.caching():
        for number, frame in enumerate(track(frames, f"testing faults on {model.folder.name}")):
            sample = frame.load(model.uses_depth)
            for name, change in changes.items():
                if change:
                    changed = change(sample, np.random.default_rng(number))
                    found[name].append(model.detect(changed, masks=metric == "mask"))
    once = np.ones((1, len(frames)), np.uint8)
    aps = {name: np.nan_to_num(match(frames, own, metric).ap(once)) for name, own in found.items()}
    return {name: float(aps[name][0]) if name in aps else None for name in changes}
