"""Estimates of an estimator's own training frames, from models that never saw them.

An estimator is far better on frames that it learned from. A detector trained on those estimates
would learn to trust depth that it never gets again.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.splitting.old_splits import old_recordings
from rgbdet.data.splitting.splits import recordings
from rgbdet.estimation.estimator import Estimator
from rgbdet.estimation.opening import open_estimator
from rgbdet.estimation.trained import DEPTH_RUN_FILE, TrainedEstimator
from rgbdet.progress import note
from rgbdet.training.depth.samples import DepthDataset, open_depth_dataset
from rgbdet.training.depth.train import train_estimator
from rgbdet.training.loop import TrainContext

FOLDS = 2


def open_folds(estimator: TrainedEstimator, nearby: Path, context: TrainContext) -> list[Estimator]:
    """Each frame is unseen by at least one. They are trained on first use, into its own folder.

    nearby: where its data may be, if that has moved.
    """
    folders = [estimator.folder / "folds" / str(number) for number in range(1, FOLDS + 1)]
    if not all((folder / DEPTH_RUN_FILE).is_file() for folder in folders):
        note(f"{estimator.name} has seen these training frames, so {FOLDS} folds of it are trained")
        run, depth_sets = estimator.run, _its_datasets(estimator, nearby)
        recipe = replace(run.recipe, steps=max(1, (run.recipe.steps or 0) * (FOLDS - 1) // FOLDS))
        for fold, folder in enumerate(folders):
            kept = [rest for depth_set in depth_sets if (rest := _without(depth_set, fold)).samples]
            if not kept:
                cause = "it learned from too few frames to be split into folds"
                raise RgbdetError(estimator.name, cause, "Train it on more, or on other frames.")
            train_estimator(
                kept, replace(run, recipe=recipe), folder, replace(context, label="fold")
            )
    return [
        open_estimator(replace(estimator.options, estimator=str(f)), context.device)
        for f in folders
    ]


def _its_datasets(estimator: TrainedEstimator, nearby: Path) -> list[DepthDataset]:
    run = estimator.run
    paths = [Path(source) if Path(source).exists() else nearby for source in run.sources]
    for grouping in (recordings, old_recordings):
        depth_sets = [
            open_depth_dataset(p, run.reading, run.selection, run.recipe, grouping) for p in paths
        ]
        if {c.stats[frame].digest for c in depth_sets for frame in c.frames} == estimator.seen:
            return depth_sets
    cause = f"its folds need the data that it was trained on, as it was in {run.sources[0]}"
    raise RgbdetError(estimator.name, cause, "Put that back, or train the estimator again.")


def _without(depth_set: DepthDataset, fold: int) -> DepthDataset:
    """Frames are dealt out in whole recordings, unless one of those outweighs a fold."""
    homes = {view: sample.recording for sample in depth_set.samples for view in sample.views}
    order = sorted(homes, key=homes.__getitem__)
    groups = np.array([homes[view] for view in order])
    if np.bincount(groups).max() > len(order) / FOLDS:
        folds = np.arange(len(order)) * FOLDS // len(order)
    else:
        folds = np.unique(groups, return_inverse=True)[1]
        # Neighbouring recordings often show one place, so they are dealt out in runs.
        folds = folds // max(1, folds.max() // (10 * FOLDS)) % FOLDS
    held = {view for view, own in zip(order, folds, strict=True) if own == fold}
    samples = [sample for sample in depth_set.samples if held.isdisjoint(sample.views)]
    return replace(depth_set, samples=samples, scored=[])
