"""`depth estimate`, `depth train` and `depth evaluate`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any, cast

import msgspec
from typing_extensions import Unpack

from rgbdet.api.options import given_for
from rgbdet.api.resources import estimator_for, train_context
from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import (
    Cluster,
    DataOptions,
    DepthOptions,
    DepthRecipe,
    DepthScoreOptions,
    EstimateOptions,
    EstimatorOptions,
    Logging,
    Runtime,
    Selection,
    build,
    require_known,
)
from rgbdet.data.checks.frame_stats import image_digest
from rgbdet.data.dataset import open_dataset
from rgbdet.data.inputs.stills import open_source, output_names
from rgbdet.data.splitting.splits import scored_split
from rgbdet.data.splitting.subset import spread_evenly
from rgbdet.depth.estimate_files import write_estimate
from rgbdet.draw.overlays import colour_depth, save_image
from rgbdet.estimation.frames import estimates
from rgbdet.estimation.networks.table import choose_depth_recipe
from rgbdet.estimation.trained import read_depth_run
from rgbdet.evaluation.depth import score_estimator
from rgbdet.evaluation.results import METRICS_FILE
from rgbdet.parallel.threads import prefetch_map
from rgbdet.storage.files import write_json
from rgbdet.storage.hashing import fingerprint
from rgbdet.storage.outputs import claim, require_free
from rgbdet.structures import DepthMap
from rgbdet.training.depth.train import (
    estimator_backbone,
    open_depth_datasets,
    plan_estimator,
    train_estimator,
)
from rgbdet.types.generated import (
    DepthEstimateKwargs,
    DepthEvaluateKwargs,
    DepthTrainKwargs,
    PathArg,
)
from rgbdet.types.results import (
    DepthEstimateResult,
    DepthEvaluateResult,
    DepthMetrics,
    DepthTrainResult,
)


def estimate_depth(
    data: PathArg, out: PathArg | None = None, **options: Unpack[DepthEstimateKwargs]
) -> DepthEstimateResult:
    """Write a depth file for each image of a folder, or for one. `read_depth` knows its kind.

    out: by default a new folder under `runs`. Give it to other commands with `--depth`.
    """
    require_known(options, EstimatorOptions, EstimateOptions, Runtime, Cluster)
    wanted, cluster = build(EstimateOptions, options), build(Cluster, options).ray
    require_free(out)
    frames = open_source(Path(data), DepthOptions("none", camera="none"))
    estimator = estimator_for(options)
    names = output_names([frame.name for frame in frames], f".{wanted.depth_format}")
    job = fingerprint("estimate", estimator.identity, Path(data).resolve(), wanted.depth_format)
    with claim(out, job, "depth-estimate") as folder:

        def write(entry: tuple[str, tuple[Any, DepthMap]]) -> None:
            name, (_, depth) = entry
            write_estimate(folder / name, depth)
            if wanted.previews:
                preview = (folder / "previews" / name).with_suffix(".jpg")
                save_image(preview, colour_depth(depth, depth.size))

        named = zip(names, estimates(frames, estimator, cluster), strict=True)
        count = sum(1 for _ in prefetch_map(write, named))
    return {
        "estimator": estimator.name,
        "kind": estimator.depth_kind,
        "frames": count,
        "out": str(folder),
    }


def train_depth(
    data: PathArg | Sequence[PathArg],
    out: PathArg | None = None,
    **options: Unpack[DepthTrainKwargs],
) -> DepthTrainResult:
    """Train a depth estimator on one dataset or several. The same call resumes.

    Gives its `run`, which `estimator=` takes, and its scores on the held-out frames.
    """
    require_known(options, DataOptions, Selection, DepthRecipe, Runtime, Logging)
    context = train_context(options)
    reading, selection = build(DataOptions, options), build(Selection, options)
    recipe = choose_depth_recipe(given_for(DepthRecipe, options), context.device.type == "cuda")
    estimator_backbone(recipe)
    require_free(out)
    paths = [Path(data)] if isinstance(data, str | PathLike) else list(map(Path, data))
    depth_sets = open_depth_datasets(paths, reading, selection, recipe, out)
    planned = plan_estimator(depth_sets, recipe, reading, selection)
    folder = train_estimator(depth_sets, planned, out, context)
    run = read_depth_run(folder)
    return {
        "run": str(folder),
        "kind": run.kind,
        "recipe": msgspec.to_builtins(run.recipe),
        "seconds": run.seconds,
        **cast(DepthMetrics, run.metrics),
    }


def evaluate_depth(
    data: PathArg, out: PathArg | None = None, **options: Unpack[DepthEvaluateKwargs]
) -> DepthEvaluateResult:
    """Score an estimator against a dataset's sensor depth. `aligned` says whether it was scaled.

    out: a folder for metrics.json.
    """
    require_known(options, DataOptions, EstimatorOptions, DepthScoreOptions, Runtime)
    reading, scoring = build(DataOptions, options), build(DepthScoreOptions, options)
    require_free(out)
    dataset = open_dataset(data, reading)
    dataset.problems.raise_or_warn()
    name = scored_split(dataset, reading.split)
    frames = [frame for frame in (dataset.splits[name] if name else dataset.frames) if frame.depth]
    if not frames:
        raise RgbdetError(data, "it has no depth to score against", "Name its folder with --depth.")
    estimator = estimator_for(options)
    if name is None and estimator.seen and reading.split in (None, "val"):
        # Data without a split of its own: `val` is whatever this estimator did not train on.
        digests = prefetch_map(lambda frame: image_digest(frame.load_image()[0]), frames)
        unseen = (digest not in estimator.seen for digest in digests)
        frames = list(compress(frames, unseen)) or frames
    frames = spread_evenly(frames, reading.score_subset)
    scores = {"split": name or "all"} | score_estimator(estimator, frames, scoring)
    if out is not None:
        with claim(out, fingerprint("depth evaluate", scores)) as folder:
            write_json(folder / METRICS_FILE, scores)
    return cast(DepthEvaluateResult, scores)
