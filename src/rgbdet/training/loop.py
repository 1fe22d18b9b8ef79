"""The training loop."""

from __future__ import annotations

import itertools
import time
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import torch
from torch.optim import Optimizer

from rgbdet.base.errors import RgbdetError
from rgbdet.base.files import write_text
from rgbdet.base.progress import note, track
from rgbdet.config.options import Recipe
from rgbdet.data.frame import Frame
from rgbdet.inference.model import Model
from rgbdet.models.detector import Detector
from rgbdet.models.frozen import FrozenFeatures
from rgbdet.structures.batch import Batch
from rgbdet.training.checkpoint import CHECKPOINT_FILE, load_checkpoint, save_checkpoint
from rgbdet.training.feed import Draw, batches, draws
from rgbdet.training.optimizers import learning_rate, make_optimizers

LOG_FILE = "log.csv"
LOG_ROWS = 200
SECONDS_BETWEEN_SAVES = 30


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    log: list[dict[str, float]] = field(default_factory=list)


def fit(model: Model, frames: list[Frame], label: str) -> float:
    """Train the detector in place, from its folder's checkpoint if any. Gives the seconds."""
    recipe, detector, checkpoint = model.run.recipe, model.detector, model.folder / CHECKPOINT_FILE
    assert recipe.steps is not None
    optimizers = make_optimizers(detector, recipe)
    progress = Progress(**(load_checkpoint(checkpoint, detector, optimizers) or {}))
    if progress.step:
        note(f"resuming at step {progress.step} of {recipe.steps}")

    with model.caching(), torch.random.fork_rng(devices=[]):
        _compute_features(model, frames, progress.step)
        detector.train()
        feed = batches(model.viewer, draws(frames, recipe, progress.step), recipe.batch_size)
        saved = clock = time.monotonic()
        for batch in track(feed, label, recipe.steps - progress.step):
            losses = _step(detector, optimizers, batch.to(model.device), recipe, progress.step)
            if not np.isfinite(sum(losses.values())):
                cause = f"the loss is not finite at step {progress.step}"
                raise RgbdetError(model.folder, cause, "Train again with a lower --learning-rate.")
            if progress.step % -(-recipe.steps // LOG_ROWS) == 0:
                row = {"step": progress.step, "rate": learning_rate(recipe, progress.step)}
                progress.log.append(row | {"loss": sum(losses.values())} | losses)
            progress.step += 1
            progress.seconds += -clock + (clock := time.monotonic())
            if clock - saved > SECONDS_BETWEEN_SAVES or progress.step == recipe.steps:
                save_checkpoint(checkpoint, detector, optimizers, asdict(progress))
                rows = (",".join(f"{value:.6g}" for value in row.values()) for row in progress.log)
                write_text(
                    model.folder / LOG_FILE, "\n".join([",".join(progress.log[0]), *rows, ""])
                )
                # A large model waits longer, so that saving takes a twentieth of the time at most.
                saved = clock + 20 * (time.monotonic() - clock)
    detector.eval().zero_grad()
    return progress.seconds


def _step(
    detector: Detector, optimizers: list[Optimizer], batch: Batch, recipe: Recipe, step: int
) -> dict[str, float]:
    assert recipe.steps is not None
    torch.manual_seed(int(np.random.SeedSequence([recipe.seed, step]).generate_state(1)[0]))
    losses = detector.loss(batch)
    detector.zero_grad()
    torch.stack(list(losses.values())).sum().backward()
    if step < recipe.hold_backbone * recipe.steps:
        for weight in detector.backbone_weights():
            weight.grad = None
    if recipe.clip_norm:
        torch.nn.utils.clip_grad_norm_(detector.parameters(), recipe.clip_norm)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(recipe, step)
        optimizer.step()
    return {name: loss.item() for name, loss in losses.items()}


def _compute_features(model: Model, frames: list[Frame], first_step: int) -> None:
    """Fill the cache first, so that the time left that training shows is true."""
    for part in model.detector.modules():
        if isinstance(part, FrozenFeatures):
            steps = itertools.islice(draws(frames, model.run.recipe, first_step), 3 * len(frames))
            views = dict.fromkeys(Draw(d.frame, d.mirror, False) for step in steps for d in step)
            feed = batches(replace(model.viewer, encoder=None), ([view] for view in views), 2)
            for batch in track(feed, "computing features, once for all runs", len(views)):
                part(batch.to(model.device))
