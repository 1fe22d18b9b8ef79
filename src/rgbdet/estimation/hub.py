"""Depth models of the transformers library, such as Depth Anything, DPT and ZoeDepth."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoImageProcessor, AutoModelForDepthEstimation
from transformers.utils import logging

from rgbdet.config.options import EstimateKind
from rgbdet.estimation.estimator import Estimator, require_kind, working_size
from rgbdet.estimation.onednn import fastest_products
from rgbdet.estimation.processing import postprocess, preprocess, variable_head_size
from rgbdet.models.backbone import downloading
from rgbdet.models.devices import autocast
from rgbdet.models.hub.loading import from_pretrained

LOAD_HELP = (
    "Check the name and the connection to huggingface.co; or give --estimator a downloaded "
    "folder, an ONNX file or a `rgbdet depth train` run; or give depth files with --depth."
)
KINDS: dict[str, EstimateKind] = {"zoedepth": "metres", "glpn": "metres", "depth_pro": "metres"}


def _kind_from_config(config: Any) -> EstimateKind | None:
    if config.model_type == "depth_anything":
        return "metres" if config.depth_estimation_type == "metric" else "inverse"
    if config.model_type == "dpt":
        # MiDaS gives inverse depth. The same class on DINOv2 was published giving metres.
        on_dinov2 = getattr(config.backbone_config, "model_type", "") == "dinov2"
        return None if on_dinov2 else "inverse"
    return KINDS.get(config.model_type)


class HubEstimator(Estimator):
    """The checkpoint's own image processor does the preprocessing and postprocessing."""

    def __init__(self, name: str, kind: EstimateKind | None) -> None:
        logging.set_verbosity_error()
        with downloading(name, LOAD_HELP):
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            super().__init__(name, require_kind(name, kind or _kind_from_config(config)))
            self.processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            model, report = from_pretrained(
                AutoModelForDepthEstimation, config, name, output_loading_info=True
            )
            # transformers fills what is missing with random numbers.
            if any(key.startswith(("head.", "decoder.")) for key in report["missing_keys"]):
                raise ValueError("it has no weights for estimating depth")
        self.model: Any = model.to(memory_format=torch.channels_last)
        self.can_boost = bool(dict(self.processor.size or {}).get("height"))
        if config.model_type == "depth_anything":
            model.forward = partial(_with_autocast, model.forward)
            model.head.conv3.forward = partial(_in_float32, model.head.conv3.forward)
        elif backbone := getattr(model, "backbone", None):
            backbone.forward = partial(_with_autocast, backbone.forward)

    def infer(self, images: Tensor, zoom: int = 1) -> Tensor:
        processor, size = self.processor, (images.shape[2], images.shape[3])
        sizes = {key: n * zoom for key, n in dict(processor.size or {}).items() if n}
        pixels = processor(
            list(images),
            return_tensors="pt",
            input_data_format="channels_first",
            **({"size": sizes} if zoom > 1 else {}),
        )["pixel_values"]
        with fastest_products(images.device):
            output = self.model(pixels.to(images.device, memory_format=torch.channels_last))
        finish = processor.post_process_depth_estimation
        if "source_sizes" in inspect.signature(finish).parameters:  # ZoeDepth pads its input.
            finished = finish(output, source_sizes=[size] * len(images))
        elif self.model.config.model_type == "depth_pro":
            finished = finish(output, target_sizes=[working_size(size)] * len(images))
        else:
            return output.predicted_depth
        return torch.stack([one["predicted_depth"] for one in finished])

    def infer_on_tensors(self, images: Tensor, zoom: int = 1) -> Tensor:
        pixels = preprocess(self.processor, images, zoom)
        with variable_head_size(self.model, pixels):
            depth = self.model(pixels).predicted_depth
        return postprocess(self.processor, depth, (images.shape[2], images.shape[3]))

    def identity_parts(self) -> Sequence[object]:
        config = self.model.config.to_dict() | {"_name_or_path": ""}
        return [sorted(config.items()), self.processor.to_json_string(), *super().identity_parts()]

    def store(self, folder: Path) -> Path:
        self.model.to(memory_format=torch.contiguous_format).save_pretrained(folder)
        self.model.to(memory_format=torch.channels_last)
        self.processor.save_pretrained(folder)
        return folder


def _with_autocast(forward: Any, pixels: Tensor, *more: Any, **named: Any) -> Any:
    return autocast(lambda: forward(pixels, *more, **named), pixels)


def _in_float32(forward: Any, maps: Tensor) -> Tensor:
    with torch.autocast(maps.device.type, enabled=False):
        return forward(maps.float())
