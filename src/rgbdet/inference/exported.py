"""An exported model. It runs on ONNX Runtime, and never imports PyTorch."""

from __future__ import annotations

import json
from pathlib import Path

import msgspec
import numpy as np

from rgbdet.base.errors import RgbdetError, explaining
from rgbdet.data.splitting.provenance import Provenance
from rgbdet.inference.predictor import Predictor
from rgbdet.inference.run import parse_run
from rgbdet.storage.files import parsing
from rgbdet.storage.onnx_session import open_session
from rgbdet.structures import DepthMap, Detections, Masks, Sample


class ExportedModel(Predictor):
    def __init__(self, path: Path, device: str = "auto") -> None:
        self.session = open_session(path, device)
        self._stated = self.session.get_modelmeta().custom_metadata_map
        if "run" not in self._stated:
            raise RgbdetError(path, "rgbdet did not write it", "Give a file of `rgbdet export`.")
        with parsing(path, "an exported model", "Export it again."):
            super().__init__(path, parse_run(json.loads(self._stated["run"]), path))

    @property
    def estimator_trained_on(self) -> frozenset[str]:
        return frozenset(self._stated.get("estimator_frames", "").split())

    @property
    def provenance(self) -> Provenance:
        if "signatures" not in self._stated:
            return Provenance.of_digests(self._stated.get("training_frames", "").split())
        with parsing(self.folder, "an exported model", "Export it again."):
            return msgspec.json.decode(self._stated["signatures"], type=Provenance)

    def detect(self, sample: Sample, threshold: float = 0.0, masks: bool = True) -> Detections:
        return self._outputs(sample, threshold, masks)[0]

    def _detect_and_estimate(
        self, sample: Sample, threshold: float, estimate: bool
    ) -> tuple[Detections, DepthMap | None]:
        return self._outputs(sample, threshold, masks=True)

    def _outputs(
        self, sample: Sample, threshold: float, masks: bool
    ) -> tuple[Detections, DepthMap | None]:
        names = [output.name for output in self.session.get_outputs()]
        feed = inputs_for(self, sample, threshold)
        with explaining(sample.name, "the exported model refused it", "Check its depth's unit."):
            given = dict(zip(names, self.session.run(names, feed), strict=True))
        pixels = (
            Masks.from_pixels(given["masks"], sample.size) if masks and "masks" in given else None
        )
        found = Detections(
            given["boxes"].astype(float), given["labels"], given["scores"], self.classes, pixels
        )
        if (values := given.get("estimated_depth")) is None:
            return found, None
        assert self.run.encoder is not None
        camera = sample.camera and sample.camera.at(values.shape)
        return found, DepthMap(values, self.run.encoder.kind, camera, estimated=True)


def inputs_for(model: Predictor, sample: Sample, threshold: float) -> dict[str, np.ndarray]:
    """What `model`'s export takes. Intrinsics are at the image's size, and zeros if unknown."""
    feed = {"image": sample.image, "threshold": np.array(threshold, np.float32)}
    camera = sample.camera
    if not model.uses_depth:
        return feed
    if model.run.estimator is None:
        depth = model.usable_depth(sample)
        feed["depth"] = depth.values if depth else np.zeros((8, 8), np.float32)
        camera = depth.camera if depth else None
    c = camera and camera.at(sample.size)
    matrix = [[c.fx, 0, c.cx], [0, c.fy, c.cy], [0, 0, 1]] if c else np.zeros((3, 3))
    return feed | {"intrinsics": np.array(matrix, np.float32)}
