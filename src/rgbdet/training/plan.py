"""From checked data and a recipe to the run that they would make."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import Recipe
from rgbdet.config.presets import scale_to_data
from rgbdet.data.frames.frame import DepthFile, FourthChannel, Frame
from rgbdet.data.loading.downscaled import downscaled_depth
from rgbdet.data.splitting.subset import spread_evenly
from rgbdet.data.training_data import TrainingData, has_masks, shape_of
from rgbdet.depth.fitted_encoder import Encoder
from rgbdet.depth.units import Unit
from rgbdet.inference.run import Run
from rgbdet.models.build import count_parameters, meta_detector, validate
from rgbdet.models.detectors import find_detector
from rgbdet.models.fusions import FUSIONS
from rgbdet.parallel.threads import prefetch_map
from rgbdet.structures import Camera

FRAMES_FOR_STATISTICS, FRAMES_FOR_UNIT = 200, 8
# Most sensors resolve about this many rows, and the encodings' windows were made for it.
DEPTH_SHORT_SIDE = 480


def learns_masks(recipe: Recipe, frames: list[Frame], root: object) -> bool:
    wanted, labelled = find_detector(recipe.detector).masks, has_masks(frames)
    if wanted == "needed" and not labelled:
        cause = f"{recipe.detector} learns from masks, and most of its objects have only boxes"
        cure = "Use --detector closeup or faster-rcnn; in a study, pick other --arms."
        raise RgbdetError(str(root), cause, cure)
    return labelled and wanted != "never"


def cost(
    recipe: Recipe, frames: list[Frame], count: int, classes: int, root: object
) -> dict[str, Any]:
    """What training on `count` frames like `frames` would take. Nothing is downloaded."""
    backbone = validate(recipe)
    recipe = scale_to_data(recipe, shape_of(frames)._replace(frames=count))
    detector = meta_detector(recipe, backbone, classes, learns_masks(recipe, frames, root))
    return count_parameters(detector) | {"frames": count, "steps": recipe.steps, "recipe": recipe}


def plan(data: TrainingData, recipe: Recipe) -> Run:
    """The run that this recipe makes of this data, or the reason why it cannot."""
    backbone = validate(recipe)
    recipe = scale_to_data(recipe, shape_of(data.train)._replace(variety=data.variety))
    summary = {
        "name": data.root.resolve().name,
        "digest": data.digest,
        "split": data.scored_name,
        "seeded_split": data.seeded,
        "train": len(data.train),
        "scored": len(data.scored),
    }
    if recipe.compose:
        sensors = (data.stats[data.originals.get(frame, frame)].depth for frame in data.train)
        summary["composed_with_depth"] = any(sensors)
    run = Run(
        recipe, backbone, data.classes, learns_masks(recipe, data.train, data.root), data=summary
    )
    # A model without depth needs the unit too, for its objects' distances.
    run = replace(run, depth_unit=data.options.depth_unit, dataset_unit=dataset_unit(data))
    if not FUSIONS[recipe.fusion].uses_depth:
        return run
    if data.depth is None:
        cure = "Name its folder with --depth, or train on colour alone with --fusion none."
        raise RgbdetError(
            data.root, f"fusion {recipe.fusion} needs depth, and none was found", cure
        )
    # Training frames that lack depth teach the model to do without, as dropout does.
    optional = recipe.depth_dropout > 0 or data.depth.frames < len(data.train)
    optional |= not FUSIONS[recipe.fusion].predicts_with_depth
    if not optional and (lacking := set(data.scored) - set(data.with_depth(data.scored))):
        cause = "it has no depth, and this recipe never trains without"
        first = min(frame.image.path for frame in lacking)
        raise RgbdetError(first, cause, "Add its depth, or pass --depth-dropout 0.1.")
    short_side = recipe.depth_size or max(DEPTH_SHORT_SIDE, recipe.size or 0)
    encoder, camera = fit_encoder(data, recipe.encoding, short_side)
    return replace(run, encoder=encoder, depth_optional=optional, camera=camera)


def dataset_unit(data: TrainingData) -> Unit:
    """What the training frames' format or camera files state, if a sample of them agrees."""
    frames = spread_evenly(data.with_depth(data.train), FRAMES_FOR_UNIT)
    files = [frame for frame in frames if isinstance(frame.depth, DepthFile | FourthChannel)]
    units = {depth.dataset_unit for frame in files if (depth := frame.read_depth(frame.rig()))}
    return units.pop() if len(units) == 1 else None


@lru_cache(maxsize=8)
def fit_encoder(
    data: TrainingData, encoding: str, short_side: int
) -> tuple[Encoder, Camera | None]:
    """The encoder fitted to the training frames, and their camera if they share one."""
    assert data.depth is not None
    frames = data.with_depth(data.train)
    frames = frames[:: len(frames) // FRAMES_FOR_STATISTICS + 1]
    maps = prefetch_map(
        lambda frame: downscaled_depth(frame, data.stats[frame], short_side), frames
    )
    named = ((str(f.image.path), depth) for f, depth in zip(frames, maps, strict=True) if depth)
    span = data.depth.near, data.depth.far
    encoder = Encoder(encoding, data.depth.kind, span, short_side=short_side).fitted(named)
    cameras = {depth.camera for frame in frames if (depth := data.stats[frame].depth)}
    return encoder, cameras.pop() if len(cameras) == 1 else None
