"""Estimators that are not PyTorch's: ONNX files and Python functions."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import EstimatorOptions
from rgbdet.data.loading.preprocess import Preprocessor
from rgbdet.estimation.estimator import Estimator, require_kind
from rgbdet.models.backbone import IMAGENET, Standardise
from rgbdet.storage.files import parsing
from rgbdet.storage.onnx_session import open_session
from rgbdet.structures import DepthMap

# For a model that takes any size. 224 is a multiple of both 14 and 32.
ANY_SIZE = Preprocessor(448, 1344, grid=224)


def _as_depth_tensor(result: Any, name: str) -> Tensor:
    values = np.array(result, np.float32).squeeze()
    if values.ndim != 2:
        cause = f"it gave an array of shape {np.shape(result)}"
        raise RgbdetError(name, cause, "An estimator must give one H x W map.")
    return torch.from_numpy(values)


class OnnxEstimator(Estimator):
    """Its one input is an image, as (1, 3, H, W) or (1, H, W, 3). Its first output is the map."""

    def __init__(self, path: Path, options: EstimatorOptions) -> None:
        super().__init__(str(path), require_kind(str(path), options.estimator_kind))
        self.path, self.scaling, self.session = path, options.estimator_input, open_session(path)
        with parsing(path, "a depth model", "Give a model whose one input is an image."):
            (self.input,) = self.session.get_inputs()
            *_, first, second, third = self.input.shape
        self.channels_first = first == 3 or third != 3
        size = (second, third) if self.channels_first else (first, second)
        self.size = size if all(isinstance(side, int) for side in size) else None
        self.can_boost = self.size is None

    def infer(self, images: Tensor, zoom: int = 1) -> Tensor:
        inputs = self.model_inputs(images, zoom)
        maps = [self.run_session(pixels.contiguous().numpy()) for pixels in inputs]
        return torch.stack(maps).to(images.device)

    def model_inputs(self, images: Tensor, zoom: int) -> list[Tensor]:
        """Each image at the size, type and layout that the file takes."""
        size = self.size or [zoom * n for n in ANY_SIZE.input_size(images.shape[2:])]  # type: ignore[arg-type]
        pixels = F.interpolate(images.cpu().float(), size, mode="bilinear", antialias=True)
        if self.input.type == "tensor(uint8)":
            pixels = pixels.round().byte()
        else:
            pixels = Standardise(IMAGENET)(pixels) if self.scaling == "imagenet" else pixels / 255
            pixels = pixels.half() if self.input.type == "tensor(float16)" else pixels
        pixels = pixels if self.channels_first else pixels.permute(0, 2, 3, 1)
        batched = len(self.input.shape) > 3
        return [one[None] if batched else one for one in pixels.unbind()]

    def run_session(self, pixels: np.ndarray) -> Tensor:
        with parsing(self.path, "a depth model", "Give a model whose one input is an image."):
            return _as_depth_tensor(self.session.run(None, {self.input.name: pixels})[0], self.name)

    def identity_parts(self) -> Sequence[object]:
        return self.scaling, np.fromfile(self.path, np.uint8)

    def store(self, folder: Path) -> Path:
        return Path(shutil.copyfile(self.path, folder / "model.onnx"))


class FunctionEstimator(Estimator):
    """`function` takes an (H, W, 3) uint8 RGB array, and gives an array or a DepthMap."""

    can_boost = False

    def __init__(self, function: Callable[..., Any], options: EstimatorOptions) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        declared = options.estimator_kind or getattr(function, "kind", None)
        super().__init__(name, require_kind(name, declared))
        self.function = [function]  # In a list, so that a module does not become part of this one.

    def infer(self, images: Tensor, zoom: int = 1) -> Tensor:
        results = map(self.function[0], images.permute(0, 2, 3, 1).cpu().numpy())
        maps = [
            _as_depth_tensor(r.values if isinstance(r, DepthMap) else r, self.name) for r in results
        ]
        return torch.stack(maps).to(images.device)

    def identity_parts(self) -> Sequence[object]:
        """Nothing can tell whether a function has changed, so no later call reuses its maps."""
        return [uuid.uuid4()]

    def store(self, folder: Path) -> None:
        return None
