"""`--weights`: starting from an earlier run, with more frames or other classes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import torch

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import Recipe, flag
from rgbdet.data.checks.frame_stats import signatures_of
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.duplicates import copy_sources
from rgbdet.data.splitting.provenance import Provenance
from rgbdet.data.splitting.splits import seeded_split
from rgbdet.data.training_data import TrainingData
from rgbdet.evaluation.evaluate import match_classes
from rgbdet.evaluation.leakage import split_by_provenance
from rgbdet.inference.model import Model
from rgbdet.inference.run import Run
from rgbdet.inference.study_folder import run_folder
from rgbdet.models.build import meta_detector
from rgbdet.models.detectors import HUB, find_detector
from rgbdet.models.interface import Detector
from rgbdet.storage.hashing import fingerprint
from rgbdet.storage.manifest import file_digest
from rgbdet.storage.migration import WEIGHTS_FILE
from rgbdet.training.plan import plan

FIXED = ("detector", "backbone", "pretrained", "heads")
INHERITED: tuple[str, ...] = (*FIXED, "preset", "fusion", "encoding", "anchors", "prune")
INHERITED += ("size", "max_size", "depth_size")
STEPS_SHARE = 4
FEWEST_TO_SPLIT = 5


@dataclass(frozen=True)
class StartingRun:
    """The finished run that another starts from."""

    model: Model

    @classmethod
    def open(cls, folder: str) -> StartingRun:
        return cls(Model.open(run_folder(Path(folder)), torch.device("cpu")))

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """`given`, with the earlier run's preset, model and estimator where it names none."""
        run, given = self.model.run, {k: v for k, v in given.items() if v is not None}
        own = {name: getattr(run.recipe, name) for name in INHERITED}
        for name in FIXED:
            if name in given and str(given[name]).lower() != str(own[name]).lower():
                cause = f"{self.model.folder} was trained with {own[name]}"
                raise RgbdetError(flag(name), cause, "Leave it out, or leave out --weights.")
        if run.estimator and run.estimator.file and "estimator" not in given:
            own |= vars(run.estimator.options)
            own["estimator"] = str(self.model.folder / run.estimator.file)
        return own | given

    def split(self, data: TrainingData) -> TrainingData:
        """With scored frames that the earlier run never trained on."""
        known = self.model.provenance
        if data.seeded:
            frames = data.train + data.left_out + data.scored
            scored = _held_out(frames, data, known)
            digests = {data.stats[frame].digest for frame in scored}
            train = [frame for frame in frames if data.stats[frame].digest not in digests]
            data = replace(data, train=train, scored=scored, left_out=[])
        seen = copy_sources(signatures_of(data.scored, data.stats), known.train) >= 0
        if seen.any() or not data.scored:
            cause = f"it was trained on {seen.sum() or 'all'} of the frames that would be scored"
            cure = "Move those to train, or label some new frames for val."
            raise RgbdetError(self.model.folder, cause, cure)
        return replace(data, trained_before=known.train)

    def plan(self, data: TrainingData, recipe: Recipe) -> Run:
        recipe = shortened(recipe, plan(data, recipe).recipe.steps)
        run, earlier = plan(data, recipe), self.model.run
        old, new = earlier.encoder, run.encoder
        # The weights expect depth as it was normalised for them, while its range still fits.
        same = old and new and (old.name, old.kind) == (new.name, new.kind)
        if old and data.depth and same and old.span[0] < data.depth.median < old.span[1]:
            short_side = recipe.depth_size or old.short_side
            run = replace(run, encoder=replace(old, short_side=short_side))
        weights = file_digest(self.model.folder / WEIGHTS_FILE)
        summary = run.data | {"digest": fingerprint(data.digest, weights), "weights": weights}
        return replace(run, backbone=earlier.backbone, data=summary)

    def load_into(self, detector: Detector, run: Run) -> None:
        """Every weight that fits. Classes are matched by name, and new ones start afresh."""
        earlier, state = self.model.run, detector.state_dict()
        old, new = ([c.name for c in own.classes] for own in (earlier, run))
        pairs = [(old.index(a), new.index(b)) for a, b in match_classes(old, new).items()]
        wider = meta_detector(run.recipe, run.backbone, len(new) + 1, run.masks)
        growth = {n: t.numel() - state[n].numel() for n, t in wider.state_dict().items()}
        for name, weight in self.model.detector.state_dict().items():
            if (own := state.get(name)) is None or weight.shape[1:] != own.shape[1:]:
                continue
            if not growth[name]:
                own.copy_(weight if weight.shape == own.shape else own)
                continue
            # Its rows are by class, with any background class first; last in transformers.
            rows = growth[name] // own[0].numel()
            first = (len(own) - rows * len(new)) * (find_detector(run.recipe.detector) is not HUB)
            own[:first] = weight[:first]
            for before, now in pairs:
                own[first + rows * now :][:rows] = weight[first + rows * before :][:rows]


def shortened(recipe: Recipe, usual_steps: int | None) -> Recipe:
    """With a quarter of the usual steps, unless it states its own."""
    if recipe.steps or recipe.epochs or usual_steps is None:
        return recipe
    return replace(recipe, steps=-(-usual_steps // STEPS_SHARE))


def _held_out(frames: list[Frame], data: TrainingData, known: Provenance) -> list[Frame]:
    """Those that the earlier run held out, and a seeded share of those that are new to it."""
    unseen = split_by_provenance(frames, data.stats, known)[1]
    before = copy_sources(signatures_of(unseen, data.stats), known.scored) >= 0
    kept, new = list(compress(unseen, before)), list(compress(unseen, ~before))
    if len(new) >= (FEWEST_TO_SPLIT if kept else 2):
        kept += seeded_split(new, data.stats, data.notes)[1]
    return kept
