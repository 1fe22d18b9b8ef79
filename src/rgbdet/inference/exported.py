"""An exported model. It runs on ONNX Runtime, and never imports PyTorch."""

from __future__ import annotations

import json
from pathlib import Path

import msgspec
import numpy as np

from rgbdet.base.errors import RgbdetError, explaining
from rgbdet.data.splitting.provenance import Provenance
from rgbdet.inference.paste import paste_masks
from rgbdet.inference.predictor import Predictor
from rgbdet.inference.run import parse_run
from rgbdet.storage.files import parsing
from rgbdet.storage.onnx_session import open_session
from rgbdet.structures import DepthMap, Detections, Masks, Sample, Size
from rgbdet.structures.resampling import resize_nearest


class ExportedModel(Predictor):
    def __init__(self, path: Path, device: str = "auto") -> None:
        self.session = open_session(path, device)
        self._metadata = self.session.get_modelmeta().custom_metadata_map
        if "run" not in self._metadata:
            raise RgbdetError(path, "rgbdet did not write it", "Give a file of `rgbdet export`.")
        with parsing(path, "an exported model", "Export it again."):
            super().__init__(path, parse_run(json.loads(self._metadata["run"]), path))
        self._output_names = [output.name for output in self.session.get_outputs()]
        height, width, _ = self.session.get_inputs()[0].shape
        self.static_size: Size | None = (height, width) if isinstance(height, int) else None

    @property
    def estimator_trained_on(self) -> frozenset[str]:
        return frozenset(self._metadata.get("estimator_frames", "").split())

    @property
    def provenance(self) -> Provenance:
        if "signatures" not in self._metadata:
            return Provenance.of_digests(self._metadata.get("training_frames", "").split())
        with parsing(self.folder, "an exported model", "Export it again."):
            return msgspec.json.decode(self._metadata["signatures"], type=Provenance)

    def detect(self, sample: Sample, threshold: float = 0.0, masks: bool = True) -> Detections:
        return self._outputs(sample, threshold, masks)[0]

    def _detect_and_estimate(
        self, sample: Sample, threshold: float, estimate: bool
    ) -> tuple[Detections, DepthMap | None]:
        return self._outputs(sample, threshold, masks=True)

    def _outputs(
        self, sample: Sample, threshold: float, masks: bool
    ) -> tuple[Detections, DepthMap | None]:
        names, feed = self._output_names, inputs_for(self, sample)
        if self.static_size:
            feed = self._static_inputs(feed, sample)
        else:
            feed["threshold"] = np.array(threshold, np.float32)
            feed |= {"full_masks": np.array(False)} if "roi_masks" in names else {}
        with explaining(sample.name, "the exported model refused it", "Check its depth's unit."):
            given = dict(zip(names, self.session.run(names, feed), strict=True))
            if self.static_size and given["count"] < 0:
                raise ValueError("the unit of its depth is wrong or unclear")
        boxes, pixels = given["boxes"].astype(float), None
        if masks and "roi_masks" in given:
            pixels = paste_masks(given["roi_masks"], given["roi_windows"], boxes, sample.size)
        elif masks and "masks" in given:  # The files of 0.3.0 have only these.
            pixels = Masks.from_pixels(given["masks"], sample.size)
        found = Detections(boxes, given["labels"], given["scores"], self.classes, pixels)
        if self.static_size:
            found = found[found.scores >= threshold]
        if (values := given.get("estimated_depth")) is None:
            return found, None
        assert self.run.encoder is not None
        camera = sample.camera and sample.camera.at(values.shape)
        return found, DepthMap(values, self.run.encoder.kind, camera, estimated=True)

    def _static_inputs(self, feed: dict[str, np.ndarray], sample: Sample) -> dict[str, np.ndarray]:
        """For a file of fixed shapes, whose depth has the image's size."""
        assert self.static_size is not None
        if sample.size != self.static_size:
            found, wanted = (f"{w}x{h}" for h, w in (sample.size, self.static_size))
            cause = f"it is {found}, and {self.folder} takes {wanted} alone"
            raise RgbdetError(sample.name, cause, f"Export the run with --static {found}.")
        if "depth" in feed:
            feed["depth"] = resize_nearest(feed["depth"], sample.size)
        return feed


def inputs_for(model: Predictor, sample: Sample) -> dict[str, np.ndarray]:
    """What `model`'s export takes. Intrinsics are at the image's size, and zeros if unknown."""
    feed = {"image": sample.image}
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
