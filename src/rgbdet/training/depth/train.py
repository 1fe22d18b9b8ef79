"""From lessons and a recipe to a finished estimator."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rgbdet.base import team
from rgbdet.base.cache import fingerprint
from rgbdet.base.errors import RgbdetError
from rgbdet.base.files import write_json
from rgbdet.base.outputs import claim_together, with_weights
from rgbdet.base.progress import note
from rgbdet.base.stored import WEIGHTS_FILE
from rgbdet.config.options import DataOptions, DepthRecipe, DepthScoreOptions, Selection
from rgbdet.config.presets import Shape, scale_schedule
from rgbdet.data.old_splits import old_recordings
from rgbdet.data.splits import SPLIT_FILE, Grouping, RecordedSplit, recordings
from rgbdet.estimation.networks.monodepth2 import BASELINE
from rgbdet.estimation.networks.table import NETWORKS
from rgbdet.estimation.trained import (
    DEPTH_RUN_FILE,
    DepthRun,
    TrainedEstimator,
    build_network,
    viewer_for,
)
from rgbdet.evaluation.depth import score_estimator
from rgbdet.models.backbone import offered_strides
from rgbdet.models.backbones import BackboneSpec, find_backbone
from rgbdet.models.frozen import caching_features
from rgbdet.training.checkpoint import CHECKPOINT_FILE, save_tensors
from rgbdet.training.depth.feeds import OtherViews, TrueDepth
from rgbdet.training.depth.lessons import Course, open_course, stereo_baseline
from rgbdet.training.earlier import holds_job
from rgbdet.training.loop import Workplace, fit


def estimator_backbone(recipe: DepthRecipe) -> BackboneSpec:
    spec = find_backbone(recipe.backbone, recipe.pretrained)
    strides = NETWORKS[recipe.model].strides
    if not set(strides) <= set(offered_strides(spec, max(strides))):
        cause = f"{recipe.model} cannot stand on {recipe.backbone}"
        raise RgbdetError("--backbone", cause, "Use a ResNet, such as resnet18.")
    return spec


def plan_estimator(
    courses: list[Course], recipe: DepthRecipe, reading: DataOptions, selection: Selection
) -> DepthRun:
    targets = [course.facts[lesson.views[0]] for course in courses for lesson in course.lessons]
    shape = Shape(len(targets), int(np.median([min(facts.size) for facts in targets])))
    scale = None
    if recipe.supervision == "depth":
        scale = float(np.median([facts.depth.median for facts in targets if facts.depth]))
    elif recipe.supervision != "video" and (metres := recipe.baseline or stereo_baseline(courses)):
        scale = metres / BASELINE
    return DepthRun(
        scale_schedule(recipe, shape),
        estimator_backbone(recipe),
        "metres" if scale else "relative",
        scale or 1.0,
        [str(course.root.resolve()) for course in courses],
        reading,
        selection,
    )


def _job(courses: list[Course], run: DepthRun) -> str:
    views = (
        (facts.digest, facts.depth and facts.depth.digest, Path(str(frame.camera)).name)
        for course in courses
        for frame in (*course.frames, *course.scored)
        for facts in [course.facts[frame]]
    )
    job = fingerprint("depth train", run.recipe, run.backbone, run.scale, *views)
    return with_weights(job, run.backbone.digest)


def open_courses(
    paths: list[Path],
    reading: DataOptions,
    selection: Selection,
    recipe: DepthRecipe,
    out: str | PathLike[str] | None,
) -> list[Course]:
    """Under today's seeded split, unless `out` holds work that 0.3.0 began under its own."""

    @cache
    def courses(grouping: Grouping) -> list[Course]:
        return [open_course(path, reading, selection, recipe, grouping) for path in paths]

    def is_held(grouping: Grouping) -> bool:
        def job() -> str:
            own = courses(grouping)
            return _job(own, plan_estimator(own, recipe, reading, selection))

        return holds_job(out, "depth-train", job)

    resumes_old = not is_held(recordings) and is_held(old_recordings)
    return courses(old_recordings if resumes_old else recordings)


def train_estimator(
    courses: list[Course], run: DepthRun, out: str | PathLike[str] | None, at: Workplace
) -> Path:
    """Train, score the final weights, and save. The same call resumes, or finds it finished."""
    with claim_together(out, "depth-train", _job(courses, run)) as folder:
        if team.by_leader((folder / DEPTH_RUN_FILE).is_file):
            note(f"{folder} is already finished")
            return folder
        recipe = run.recipe
        length = f"{recipe.epochs} epochs ({recipe.steps} steps) at {recipe.size} px"
        model = f"{recipe.model} on {recipe.backbone}, from {recipe.supervision}"
        note(f"preset {recipe.preset}: {model}, {length}")
        network = build_network(recipe, run.backbone, load=True).to(at.device)
        stages = [[course] for course in courses] if recipe.order == "sequence" else [courses]
        # The last stage logs into the run itself. A finished stage's checkpoint restores it.
        homes = [*(folder / f"stage-{n}" for n in range(1, len(stages))), folder]
        total, seconds = sum(len(course.lessons) for course in courses), 0.0
        with caching_features(network, recipe.augment == "mirror"):
            for stage, home in zip(stages, homes, strict=True):
                feed = _feed(stage, run, network)
                steps = max(1, round((recipe.steps or 0) * len(feed) / total))
                seconds += fit(network, feed, replace(recipe, steps=steps), home, at)
        estimator = TrainedEstimator(folder, replace(run, seconds=round(seconds, 1)), network)
        estimator.device = at.device
        team.by_leader(lambda: _finish(estimator, courses, homes))
    return folder


def _feed(courses: list[Course], run: DepthRun, network: Any) -> TrueDepth | OtherViews:
    viewer, recolour = viewer_for(run.recipe, network), run.recipe.augment == "full"
    lessons = [lesson for course in courses for lesson in course.lessons]
    facts = {frame: own for course in courses for frame, own in course.facts.items()}
    sizes = [viewer.input_size(facts[lesson.views[0]].size) for lesson in lessons]
    if run.recipe.supervision == "depth":
        return TrueDepth(lessons, facts, sizes, recolour, viewer, run.scale)
    return OtherViews(lessons, facts, sizes, recolour)


def _finish(estimator: TrainedEstimator, courses: list[Course], homes: list[Path]) -> None:
    folder, trained, scored = estimator.folder, dict[str, str](), dict[str, str]()
    for number, course in enumerate(courses, 1):
        prefix = f"{number}/" if len(courses) > 1 else ""
        trained |= {prefix + frame.name: course.facts[frame].digest for frame in course.frames}
        scored |= {prefix + frame.name: course.facts[frame].digest for frame in course.scored}
    save_tensors(folder / WEIGHTS_FILE, estimator.network.state_dict())
    write_json(folder / SPLIT_FILE, RecordedSplit(trained, scored))
    seen = set(trained.values())  # One data set may hold another's training frames.
    frames = [f for course in courses for f in course.scored if course.facts[f].digest not in seen]
    metrics = score_estimator(estimator, frames, DepthScoreOptions()) if frames else {}
    write_json(folder / DEPTH_RUN_FILE, replace(estimator.run, metrics=metrics))
    for home in homes:
        (home / CHECKPOINT_FILE).unlink()
