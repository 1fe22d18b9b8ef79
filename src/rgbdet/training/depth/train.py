"""From datasets and a recipe to a finished estimator."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DataOptions, DepthRecipe, DepthScoreOptions, Selection
from rgbdet.config.presets import Shape, scale_schedule
from rgbdet.data.checks.frame_stats import FrameStats
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.old_splits import old_recordings
from rgbdet.data.splitting.splits import SPLIT_FILE, Grouping, RecordedSplit, recordings
from rgbdet.estimation.networks.monodepth2 import BASELINE
from rgbdet.estimation.networks.table import NETWORKS
from rgbdet.estimation.trained import (
    DEPTH_RUN_FILE,
    DepthRun,
    TrainedEstimator,
    build_network,
    preprocessor_for,
)
from rgbdet.evaluation.depth import score_estimator
from rgbdet.models.backbone import offered_strides
from rgbdet.models.backbone_lookup import find_backbone
from rgbdet.models.backbone_specs import BackboneSpec
from rgbdet.models.feature_cache import caching_features
from rgbdet.parallel import distributed
from rgbdet.progress import note
from rgbdet.storage.files import write_json
from rgbdet.storage.hashing import fingerprint
from rgbdet.storage.migration import WEIGHTS_FILE
from rgbdet.training.checkpoint import CHECKPOINT_FILE, save_tensors
from rgbdet.training.depth.datasets import SelfSupervisedSet, SupervisedSet
from rgbdet.training.depth.samples import DepthDataset, open_depth_dataset, stereo_baseline
from rgbdet.training.earlier import estimator_job, holds_job
from rgbdet.training.loop import TrainContext, fit
from rgbdet.training.run_folder import claim_on_main_process
from rgbdet.types.generated import PathArg


def estimator_backbone(recipe: DepthRecipe) -> BackboneSpec:
    spec = find_backbone(recipe.backbone, recipe.pretrained)
    strides = NETWORKS[recipe.model].strides
    if not set(strides) <= set(offered_strides(spec, max(strides))):
        cause = f"{recipe.model} cannot stand on {recipe.backbone}"
        raise RgbdetError("--backbone", cause, "Use a ResNet, such as resnet18.")
    return spec


def plan_estimator(
    depth_sets: list[DepthDataset], recipe: DepthRecipe, reading: DataOptions, selection: Selection
) -> DepthRun:
    targets = [
        depth_set.stats[sample.views[0]] for depth_set in depth_sets for sample in depth_set.samples
    ]
    shape = Shape(len(targets), int(np.median([min(stats.size) for stats in targets])))
    scale = None
    if recipe.supervision == "depth":
        scale = float(np.median([stats.depth.median for stats in targets if stats.depth]))
    elif recipe.supervision != "video" and (
        metres := recipe.baseline or stereo_baseline(depth_sets)
    ):
        scale = metres / BASELINE
    return DepthRun(
        scale_schedule(recipe, shape),
        estimator_backbone(recipe),
        "metres" if scale else "relative",
        scale or 1.0,
        [str(depth_set.root.resolve()) for depth_set in depth_sets],
        reading,
        selection,
    )


def _frames(depth_sets: list[DepthDataset]) -> list[tuple[Frame, FrameStats]]:
    return [(f, own.stats[f]) for own in depth_sets for f in (*own.frames, *own.scored)]


def _identity(depth_sets: list[DepthDataset], run: DepthRun, out: PathArg | None) -> str:
    frames = _frames(depth_sets)
    if holds_job(out, "depth-train", earlier := cache(partial(estimator_job, run, frames))):
        return earlier()
    # A camera file counts by its name, so that the data may move.
    contents = [
        (stats.digest, stats.depth and stats.depth.digest, _file_name(frame.camera))
        for frame, stats in frames
    ]
    return fingerprint("depth train", run.recipe, run.backbone, run.scale, contents)


def _file_name(camera: object) -> object:
    return Path(camera).name if isinstance(camera, str | PathLike) else camera


def open_depth_datasets(
    paths: list[Path],
    reading: DataOptions,
    selection: Selection,
    recipe: DepthRecipe,
    out: PathArg | None,
) -> list[DepthDataset]:
    """Under today's seeded split, unless `out` holds work that 0.3.0 began under its own."""

    @cache
    def depth_sets(grouping: Grouping) -> list[DepthDataset]:
        return [open_depth_dataset(path, reading, selection, recipe, grouping) for path in paths]

    def earlier_job() -> str:
        own = depth_sets(old_recordings)
        return estimator_job(plan_estimator(own, recipe, reading, selection), _frames(own))

    return depth_sets(old_recordings if holds_job(out, "depth-train", earlier_job) else recordings)


def train_estimator(
    depth_sets: list[DepthDataset],
    run: DepthRun,
    out: PathArg | None,
    context: TrainContext,
) -> Path:
    """Train, score the final weights, and save. The same call resumes, or finds it finished."""
    with claim_on_main_process(out, "depth-train", _identity(depth_sets, run, out)) as folder:
        if distributed.on_main_process((folder / DEPTH_RUN_FILE).is_file):
            note(f"{folder} is already finished")
            return folder
        recipe = run.recipe
        length = f"{recipe.epochs} epochs ({recipe.steps} steps) at {recipe.size} px"
        model = f"{recipe.model} on {recipe.backbone}, from {recipe.supervision}"
        note(f"preset {recipe.preset}: {model}, {length}")
        network = build_network(recipe, run.backbone, load=True).to(context.device)
        stages = (
            [[depth_set] for depth_set in depth_sets]
            if recipe.order == "sequence"
            else [depth_sets]
        )
        # The last stage logs into the run itself. A finished stage's checkpoint restores it.
        homes = [*(folder / f"stage-{n}" for n in range(1, len(stages))), folder]
        total, seconds = sum(len(depth_set.samples) for depth_set in depth_sets), 0.0
        with caching_features(network, recipe.augment == "mirror"):
            for stage, home in zip(stages, homes, strict=True):
                training_set = _training_set(stage, run, network)
                steps = max(1, round((recipe.steps or 0) * len(training_set) / total))
                seconds += fit(network, training_set, replace(recipe, steps=steps), home, context)
        estimator = TrainedEstimator(folder, replace(run, seconds=round(seconds, 1)), network)
        estimator.device = context.device
        distributed.on_main_process(lambda: _finish(estimator, depth_sets, homes))
    return folder


def _training_set(
    depth_sets: list[DepthDataset], run: DepthRun, network: Any
) -> SupervisedSet | SelfSupervisedSet:
    preprocessor, augment = preprocessor_for(run.recipe, network), run.recipe.augment == "full"
    samples = [sample for depth_set in depth_sets for sample in depth_set.samples]
    stats = {frame: own for depth_set in depth_sets for frame, own in depth_set.stats.items()}
    sizes = [preprocessor.input_size(stats[sample.views[0]].size) for sample in samples]
    if run.recipe.supervision == "depth":
        return SupervisedSet(samples, stats, sizes, augment, preprocessor, run.scale)
    return SelfSupervisedSet(samples, stats, sizes, augment)


def _finish(estimator: TrainedEstimator, depth_sets: list[DepthDataset], homes: list[Path]) -> None:
    folder, trained, scored = estimator.folder, dict[str, str](), dict[str, str]()
    for number, depth_set in enumerate(depth_sets, 1):
        prefix = f"{number}/" if len(depth_sets) > 1 else ""
        trained |= {
            prefix + frame.name: depth_set.stats[frame].digest for frame in depth_set.frames
        }
        scored |= {prefix + frame.name: depth_set.stats[frame].digest for frame in depth_set.scored}
    save_tensors(folder / WEIGHTS_FILE, estimator.network.state_dict())
    write_json(folder / SPLIT_FILE, RecordedSplit(trained, scored))
    seen = set(trained.values())  # One dataset may hold another's training frames.
    frames = [
        f
        for depth_set in depth_sets
        for f in depth_set.scored
        if depth_set.stats[f].digest not in seen
    ]
    metrics = score_estimator(estimator, frames, DepthScoreOptions()) if frames else {}
    write_json(folder / DEPTH_RUN_FILE, replace(estimator.run, metrics=metrics))
    for home in homes:
        (home / CHECKPOINT_FILE).unlink()
