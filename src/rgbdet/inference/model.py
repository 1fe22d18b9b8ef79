"""A trained model."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from rgbdet.base.cache import ArrayCache
from rgbdet.base.errors import RgbdetError
from rgbdet.base.files import parsing
from rgbdet.base.progress import note
from rgbdet.config.options import DEFAULT_THRESHOLD
from rgbdet.data.batches import Viewer
from rgbdet.data.sources import gather
from rgbdet.depth.cameras import CameraLike
from rgbdet.depth.files import DepthLike
from rgbdet.depth.units import Unit
from rgbdet.inference.positions import locate
from rgbdet.inference.published import is_published, published_run
from rgbdet.inference.restore import restore
from rgbdet.inference.run import WEIGHTS_FILE, Run, read_run
from rgbdet.models.build import build_detector
from rgbdet.models.detector import Detector
from rgbdet.models.devices import choose_device
from rgbdet.models.frozen import FrozenFeatures
from rgbdet.models.fusions import FUSIONS
from rgbdet.structures import Category, DepthMap, Detections, Sample, same_shape

# Depth this many times beyond all that training saw is taken for a wrong unit.
BEYOND_TRAINING = 4


class Model:
    """A detector with all that its run knows. `rgbdet.load` and `rgbdet.train` give one."""

    def __init__(self, folder: Path, run: Run, detector: Detector, device: torch.device) -> None:
        assert run.recipe.size is not None
        self.folder, self.run, self.device = folder, run, device
        self.detector = detector.to(device).eval()
        self.viewer = Viewer(
            run.recipe.size, run.recipe.max_size, run.encoder, grid=detector.size_step
        )
        self._said: set[str] = set()

    def __repr__(self) -> str:
        recipe = self.run.recipe
        return f"<rgbdet.Model {self.folder}: {recipe.detector}, fusion {recipe.fusion}>"

    @property
    def classes(self) -> tuple[Category, ...]:
        return self.run.classes

    @property
    def uses_depth(self) -> bool:
        return FUSIONS[self.run.recipe.fusion].predicts_with_depth

    @property
    def metrics(self) -> dict[str, Any]:
        """Scores on the held-out split, as `rgbdet evaluate --json` gives them."""
        return self.run.metrics

    def predict(
        self,
        image: Any,
        depth: DepthLike | None = None,
        *,
        camera: CameraLike | None = None,
        depth_unit: Unit = None,
        threshold: float = DEFAULT_THRESHOLD,
    ) -> Detections:
        """The objects in one picture, best first, in its own pixels.

        image: a file, a Pillow image, or an (H, W, 3) array in RGB order.
        depth: a file, an array or a DepthMap; "none" withholds it. For an image file it is looked
            for beside the image by default, and so is `camera`.
        """
        # The unit named for training is how this camera stores depth; float arrays are metres.
        raw = isinstance(depth, str | PathLike | None) or np.asarray(depth).dtype == np.uint16
        unit = depth_unit or (self.run.depth_unit if raw else None)
        sample = gather(image, depth, camera, unit)
        return locate(self.detect(sample, threshold), sample.depth, sample.size)

    @torch.inference_mode()
    def detect(self, sample: Sample, threshold: float = 0.0) -> Detections:
        """`predict` for a loaded sample, without positions."""
        depth = self._usable(sample) if self.uses_depth else None
        batch = self.viewer.batch([self.viewer.view(replace(sample, depth=depth))])
        (found,) = self.detector.predict(batch.to(self.device))
        return restore(found, batch.sizes[0], sample.size, self.classes, threshold)

    @contextmanager
    def caching(self) -> Iterator[None]:
        """Keep features and encodings on disk, for frames that will be seen again."""
        plain = self.viewer
        frozen = [part for part in self.detector.modules() if isinstance(part, FrozenFeatures)]
        self.viewer = replace(plain, cache=ArrayCache.named("depth"))
        for part in frozen:
            part.cache = ArrayCache.named("features")
        try:
            yield
        finally:
            self.viewer = plain
            for part in frozen:
                part.cache = None

    def _usable(self, sample: Sample) -> DepthMap | None:
        depth, run = sample.depth, self.run
        assert run.encoder is not None
        if depth is None or not depth.known.any():
            if not run.depth_optional:
                raise RgbdetError(
                    sample.name,
                    "it has no depth, and this model was never trained to do without",
                    "Give depth with --depth, or train with --depth-dropout 0.1.",
                )
            self._say_once("frames without depth run on colour alone")
            return None
        near, far = run.encoder.span
        median = depth.median
        plausible = near / BEYOND_TRAINING < median < far * BEYOND_TRAINING
        if depth.kind == run.encoder.kind == "metres" and not plausible:
            raise RgbdetError(
                sample.name,
                f"in units of {depth.unit} its median depth is {median:.3g} m, "
                f"but the model was trained on {near:.3g} to {far:.3g} m",
                "Name the right unit with --depth-unit, or pass --depth none.",
            )
        if (
            depth.camera is None
            and run.camera
            and same_shape(run.camera.size or depth.size, depth.size)
        ):
            self._say_once(
                "no intrinsics were given: those of training encode depth, and give no position"
            )
            return replace(depth, camera=run.camera.at(depth.size))
        return depth

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            note(f"note: {message}")


def load(folder: str | PathLike[str], device: str = "auto") -> Model:
    """Open a run folder, or a transformers detector by hub id or folder. No code in it is run."""
    name, folder, where = fspath(folder), Path(folder), choose_device(device)
    if is_published(name):
        run = published_run(name)
        detector = build_detector(
            run.recipe, run.backbone, len(run.classes), masks=False, load=True
        )
        return Model(folder, run, detector, where)
    run = read_run(folder)
    detector = build_detector(run.recipe, run.backbone, len(run.classes), run.masks, load=False)
    with parsing(folder / WEIGHTS_FILE, "this run's weights", "Copy the run again."):
        detector.load_state_dict(load_file(folder / WEIGHTS_FILE))
    return Model(folder, run, detector, where)


def as_model(model: Model | str | PathLike[str], device: str) -> Model:
    return model if isinstance(model, Model) else load(model, device)
