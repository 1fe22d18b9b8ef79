"""The training loop, for detectors and depth estimators."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import Schedule
from rgbdet.data.loading.preprocess import stacked
from rgbdet.models.backbone import backbone_weights
from rgbdet.models.feature_cache import cached_features
from rgbdet.parallel import distributed
from rgbdet.parallel.allocator import keeping_freed_memory
from rgbdet.parallel.threads import prefetch_map
from rgbdet.progress import note, track
from rgbdet.structures.batch import Batch
from rgbdet.training.checkpoint import CHECKPOINT_FILE, load_checkpoint, save_checkpoint
from rgbdet.training.data_loader import SampleKey, TrainingSet, batch_sampler, data_loader
from rgbdet.training.gradients import Gradients
from rgbdet.training.log import Log, Row
from rgbdet.training.optimizers import learning_rate, make_optimizers

LOG_ROWS = 200
SECONDS_BETWEEN_SAVES = 30


@dataclass(frozen=True)
class TrainContext:
    """How a run is carried out. None of it changes the result."""

    device: torch.device
    tensorboard: bool = False
    label: str = "training"


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    log: list[Row] = field(default_factory=list)


@keeping_freed_memory()
def fit(
    network: nn.Module,
    training_set: TrainingSet,
    schedule: Schedule,
    folder: Path,
    context: TrainContext,
) -> float:
    """Train in place, from the folder's checkpoint if it has one. Gives the seconds."""
    assert schedule.steps is not None
    optimizers, checkpoint = make_optimizers(network, schedule), folder / CHECKPOINT_FILE
    progress = Progress(**(load_checkpoint(checkpoint, network, optimizers) or {}))
    if len(set(distributed.gather(progress.step))) > 1:
        raise RgbdetError(folder, "not all processes see its checkpoint", "Use a shared folder.")
    if progress.step:
        note(f"resuming at step {progress.step} of {schedule.steps}")

    gradients = Gradients(network.train(), training_set, context.device, schedule.batch_size)
    steps = data_loader(
        training_set, batch_sampler(len(training_set), schedule, progress.step), schedule.batch_size
    )
    with torch.random.fork_rng(devices=[]), Log(folder, context.tensorboard, progress.log) as log:
        keys = distributed.shard(distinct_keys(training_set, schedule, progress.step))
        cache_features(network, training_set, keys, context.device)
        saved = clock = time.monotonic()
        for step, loaded in track(steps, context.label, schedule.steps - progress.step):
            losses = gradients.compute(step, loaded)
            if not math.isfinite(
                sum(losses.values()) + _update(network, optimizers, schedule, progress.step)
            ):
                cause = f"the loss or its gradient is not finite at step {progress.step}"
                raise RgbdetError(folder, cause, "Train again with a lower --learning-rate.")
            if progress.step % -(-schedule.steps // LOG_ROWS) == 0:
                row = {"step": progress.step, "rate": learning_rate(schedule, progress.step)}
                log.add(row | {"loss": sum(losses.values())} | losses)
            progress.step += 1
            progress.seconds += -clock + (clock := time.monotonic())
            due = clock - saved > SECONDS_BETWEEN_SAVES or progress.step == schedule.steps
            if due and distributed.is_main_process():
                log.save()
                save_checkpoint(checkpoint, network, optimizers, asdict(progress))
                # A large model waits longer, so that saving takes a twentieth of the time at most.
                saved = clock + 20 * (time.monotonic() - clock)
    network.eval().zero_grad()
    return progress.seconds


def _update(
    network: nn.Module, optimizers: list[Optimizer], schedule: Schedule, step: int
) -> float:
    """Gives the gradient's length."""
    assert schedule.steps is not None
    if step < schedule.hold_backbone * schedule.steps:
        for weight in backbone_weights(network):
            weight.grad = None
    length = nn.utils.clip_grad_norm_(network.parameters(), schedule.clip_norm or math.inf)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = group["share"] * learning_rate(schedule, step)
        optimizer.step()
    return float(length)


def distinct_keys(
    training_set: TrainingSet, schedule: Schedule, first_step: int = 0
) -> list[SampleKey]:
    """One key for each sample and flip that the schedule will draw."""
    steps = batch_sampler(len(training_set), schedule, first_step)
    steps = itertools.islice(steps, 3 * -(-len(training_set) // schedule.batch_size))
    keys = {key._replace(seed=0): None for step in steps for key in step}
    return sorted(keys)


def cache_features(
    network: nn.Module, training_set: TrainingSet, keys: Sequence[SampleKey], device: torch.device
) -> None:
    """Fill the cache before training, so that the time left that it shows is true."""
    for part in cached_features(network):
        images = prefetch_map(training_set.image, keys)
        for image in track(images, "computing features, once for all runs", len(keys)):
            pixels = stacked([image], image.shape, np.uint8).to(device)
            part(Batch(pixels, None, [image.shape[:2]], []))
