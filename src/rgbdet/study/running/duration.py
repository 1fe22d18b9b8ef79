"""How long a study will take, from timing a few steps before it starts."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch

from rgbdet.inference.model import Model
from rgbdet.models.build import build_detector
from rgbdet.parallel.allocator import keeping_freed_memory
from rgbdet.progress import note
from rgbdet.study.analysis.statistics import FEWEST_SEEDS
from rgbdet.study.running.plan import PlannedArm, TrainingJob
from rgbdet.study.running.train import TINY_RUN_PIXELS, Trainer, pixels_trained_on
from rgbdet.training.data_loader import batch_sampler
from rgbdet.training.detection_set import DetectionSet
from rgbdet.training.gradients import Gradients
from rgbdet.training.loop import cache_features, distinct_keys
from rgbdet.training.optimizers import make_optimizers

TIMED_STEPS, LONGEST_TIMING = 3, 15.0


class Seconds(NamedTuple):
    """cache: to compute the views and features that runs share. run: to train and score one."""

    cache: float
    run: float


def announce_duration(
    trainer: Trainer, arms: list[PlannedArm], controls: list[PlannedArm], seeds: range
) -> None:
    """controls: those that train only after a gain. seeds: the numbers that the study may use."""
    setup, workers, timed = trainer.setup, trainer.pool.size, arms[-1].first

    def pending(own: list[PlannedArm], count: int) -> list[TrainingJob]:
        jobs = (job for n in range(count) for arm in own for job in arm.jobs(n))
        return [job for job in jobs if not job.is_finished(setup.folder)]

    first, pixels = pending(arms, seeds[0]), pixels_trained_on(timed.run.recipe)
    if not first or pixels < TINY_RUN_PIXELS:
        return
    at_once, folds = min(workers, len(first)), len(arms[0].splits)
    with _threads(trainer.cores // at_once):
        seconds = time_job(timed, setup.context.device)

    def minutes(own: list[PlannedArm], count: int) -> int:
        runs = sum(pixels_trained_on(job.run.recipe) / pixels for job in pending(own, count))
        final = folds > 1
        total = (runs + final) * seconds.run + (folds + final) * seconds.cache
        return math.ceil(total / at_once / 60)

    text = f"time: about {minutes(arms, seeds[0])} min for {len(first)} runs"
    text += f", {at_once} at a time" * (at_once > 1)
    if controls and seeds[0] * folds >= FEWEST_SEEDS:  # One run an arm shows no gain.
        text += f"; {minutes(arms + controls, seeds[0])} min if a gain needs its control"
    if len(seeds) > 1:
        text += f"; up to {minutes(arms + controls, seeds[-1])} min if it takes {seeds[-1]} seeds"
    note(text)


@keeping_freed_memory()
def time_job(job: TrainingJob, device: torch.device) -> Seconds:
    """Train a throwaway model for a few steps, and predict a frame with it."""
    run, recipe, data = job.run, job.run.recipe, job.data
    detector = build_detector(recipe, run.backbone, len(run.classes), run.masks, load=True)
    model, optimizers = Model(Path(), run, detector, device), make_optimizers(detector, recipe)
    deadline, caching, stepping = time.monotonic() + LONGEST_TIMING, [], []
    with torch.random.fork_rng(devices=[]), model.caching(features=recipe.augment == "mirror"):
        training_set = DetectionSet(data, data.train, model.preprocessor, recipe)
        gradients = Gradients(detector.train(), training_set, device, recipe.batch_size)
        for keys in itertools.islice(batch_sampler(len(training_set), recipe), TIMED_STEPS):
            start = time.monotonic()
            cache_features(detector, training_set, keys, device)
            caching.append(((cached := time.monotonic()) - start) / len(keys))
            gradients.compute(keys, list(map(training_set.load, keys)))
            for optimizer in optimizers:
                optimizer.step()
            stepping.append(time.monotonic() - cached)
            if time.monotonic() > deadline:
                break
    # The first step also pays for what is set up once. Scoring a frame costs about two of training.
    scoring = 2 * len(data.scored) / recipe.batch_size
    return Seconds(
        min(caching) * len(distinct_keys(training_set, recipe)),
        min(stepping) * ((recipe.steps or 0) + scoring) + min(caching) * len(data.scored),
    )


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
