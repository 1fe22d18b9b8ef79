"""Depth models of the transformers library, such as Depth Anything, DPT and ZoeDepth."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoConfig, AutoImageProcessor, AutoModelForDepthEstimation
from transformers.utils import logging

from rgbdet.config.options import EstimateKind
from rgbdet.estimation.estimator import Estimator, require_kind, working_size
from rgbdet.models.backbone import downloading
from rgbdet.models.devices import quickly

WAYS_OUT = (
    "Check the name and the connection to huggingface.co; or give --estimator a downloaded "
    "folder, an ONNX file or a `rgbdet depth train` run; or give depth files with --depth."
)
KINDS: dict[str, EstimateKind] = {"zoedepth": "metres", "glpn": "metres", "depth_pro": "metres"}


def _stated_kind(config: Any) -> EstimateKind | None:
    if config.model_type == "depth_anything":
        return "metres" if config.depth_estimation_type == "metric" else "inverse"
    if config.model_type == "dpt":
        # MiDaS gives inverse depth. The same class on DINOv2 was published giving metres.
        on_dinov2 = getattr(config.backbone_config, "model_type", "") == "dinov2"
        return None if on_dinov2 else "inverse"
    return KINDS.get(config.model_type)


class HubEstimator(Estimator):
    """Pictures are prepared, and results cut back, by the checkpoint's own processor."""

    def __init__(self, name: str, kind: EstimateKind | None) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        with downloading(name, WAYS_OUT):
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            super().__init__(name, require_kind(name, kind or _stated_kind(config)))
            self.processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            model, report = AutoModelForDepthEstimation.from_pretrained(
                name, dtype=torch.float32, weights_only=True, output_loading_info=True
            )
            # transformers fills what is missing with random numbers.
            if any(key.startswith(("head.", "decoder.")) for key in report["missing_keys"]):
                raise ValueError("it has no weights for estimating depth")
        self.model: Any = model.to(memory_format=torch.channels_last)
        self.can_boost = bool(dict(self.processor.size or {}).get("height"))
        if backbone := getattr(self.model, "backbone", None):
            backbone.forward = partial(_quickly, backbone.forward)
        self._exported_size: list[int] = []

    def infer(self, images: Tensor, zoom: int = 1) -> Tensor:
        processor, size = self.processor, (images.shape[2], images.shape[3])
        if torch.jit.is_tracing():
            return self.model(self._as_exported(images, zoom)).predicted_depth
        sizes = {key: n * zoom for key, n in dict(processor.size or {}).items() if n}
        pixels = processor(
            list(images),
            return_tensors="pt",
            input_data_format="channels_first",
            **({"size": sizes} if zoom > 1 else {}),
        )["pixel_values"]
        self._exported_size = [n // zoom for n in pixels.shape[2:]]
        output = self.model(pixels.to(images.device, memory_format=torch.channels_last))
        finish = processor.post_process_depth_estimation
        if "source_sizes" in inspect.signature(finish).parameters:  # ZoeDepth pads its input.
            finished = finish(output, source_sizes=[size] * len(images))
        elif self.model.config.model_type == "depth_pro":
            finished = finish(output, target_sizes=[working_size(size)] * len(images))
        else:
            return output.predicted_depth
        return torch.stack([one["predicted_depth"] for one in finished])

    def _as_exported(self, images: Tensor, zoom: int) -> Tensor:
        """transformers' models trace at one size alone: that of the last picture estimated."""
        mode = "bicubic" if self.processor.resample == 3 else "bilinear"
        size = [n * zoom for n in self._exported_size]
        pixels = F.interpolate(images.float(), size, mode=mode, antialias=True).clamp(0, 255) / 255
        mean, std = self.processor.image_mean, self.processor.image_std
        return (pixels - torch.tensor(mean).view(-1, 1, 1)) / torch.tensor(std).view(-1, 1, 1)

    def ingredients(self) -> Sequence[object]:
        config = self.model.config.to_dict() | {"_name_or_path": ""}
        return [sorted(config.items()), self.processor.to_json_string(), *super().ingredients()]

    def store(self, folder: Path) -> Path:
        self.model.to(memory_format=torch.contiguous_format).save_pretrained(folder)
        self.model.to(memory_format=torch.channels_last)
        self.processor.save_pretrained(folder)
        return folder


def _quickly(forward: Any, pixels: Tensor, *more: Any, **named: Any) -> Any:
    return quickly(lambda: forward(pixels, *more, **named), pixels)
