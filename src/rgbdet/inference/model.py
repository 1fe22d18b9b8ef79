"""A trained model in PyTorch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file

from rgbdet.data.loading.preprocess import Preprocessor
from rgbdet.data.splitting.provenance import Provenance, read_provenance
from rgbdet.depth.fitted_encoder import Encoder
from rgbdet.inference.postprocess import postprocess
from rgbdet.inference.predictor import Predictor
from rgbdet.inference.run import Run, read_run
from rgbdet.models.build import build_detector
from rgbdet.models.closeup.migration import absent_in_format_1, renamed
from rgbdet.models.feature_cache import caching_features
from rgbdet.models.interface import Detector
from rgbdet.storage.cache import ArrayCache
from rgbdet.storage.files import parsing
from rgbdet.storage.migration import WEIGHTS_FILE
from rgbdet.structures import DepthMap, Detections, Sample


class Model(Predictor):
    """A detector with all that its run knows. `rgbdet.load` and `rgbdet.train` give one."""

    def __init__(self, folder: Path, run: Run, detector: Detector, device: torch.device) -> None:
        super().__init__(folder, run)
        assert run.recipe.size is not None
        self.detector, self.device = detector.to(device).eval(), device
        self.preprocessor = Preprocessor(
            run.recipe.size, run.recipe.max_size, Encoder.of(run.encoder), grid=detector.size_step
        )

    @classmethod
    def open(cls, folder: Path, device: torch.device) -> Model:
        run = read_run(folder)
        detector = build_detector(run.recipe, run.backbone, len(run.classes), run.masks, load=False)
        with parsing(folder / WEIGHTS_FILE, "this run's weights", "Copy the run again."):
            weights = renamed(load_file(folder / WEIGHTS_FILE))
            if run.format == 1:
                weights |= absent_in_format_1(detector.state_dict())
            detector.load_state_dict(weights)
        return cls(folder, run, detector, device)

    @property
    def provenance(self) -> Provenance:
        return read_provenance(self.folder)

    @torch.inference_mode()
    def detect(self, sample: Sample, threshold: float = 0.0, masks: bool = True) -> Detections:
        view = self.preprocessor.view(replace(sample, depth=self.usable_depth(sample)))
        batch = self.preprocessor.batch([view])
        least = float(self.run.calibration.least_raw_score(torch.tensor(float(threshold))))
        (found,) = self.detector.predict(replace(batch, min_score=least).to(self.device))
        found = found._replace(
            scores=self.run.calibration.apply(found.scores), masks=found.masks if masks else None
        )
        return postprocess(found, batch.sizes[0], sample.size, self.classes, threshold)

    def _detect_and_estimate(
        self, sample: Sample, threshold: float, estimate: bool
    ) -> tuple[Detections, DepthMap | None]:
        depth = self.estimated(sample) if estimate else None
        return self.detect(replace(sample, depth=depth or sample.depth), threshold), depth

    def estimated(self, sample: Sample) -> DepthMap | None:
        """The depth that its estimator gives, if it has one."""
        if self.estimator is None:
            return None
        depth = self.estimator.as_map(self.estimator.estimate([sample.image])[0])
        return replace(depth, camera=sample.camera and sample.camera.at(depth.size))

    @contextmanager
    def caching(self, features: bool = True) -> Iterator[None]:
        plain = self.preprocessor
        self.preprocessor = replace(plain, cache=ArrayCache.named("depth"))
        try:
            with caching_features(self.detector, features):
                yield
        finally:
            self.preprocessor = plain
