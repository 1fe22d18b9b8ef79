"""A transformers detector behind our interface, with depth merged into its backbone's maps."""

from __future__ import annotations

import json
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoConfig, AutoModelForObjectDetection

from rgbdet.models.backbone import Standardise, downloading
from rgbdet.models.boxes import centre_and_size, corners
from rgbdet.models.detectors import PYRAMID
from rgbdet.models.hub.loading import from_config, from_pretrained
from rgbdet.models.interface import Detector, ModelSpec
from rgbdet.models.streams import light_stream
from rgbdet.structures.batch import Batch, Losses, Mean, RawDetections


def _model(model_spec: ModelSpec) -> Any:
    """With another number of classes than the checkpoint's, the last layers are reinitialised."""
    spec = model_spec.spec
    config = AutoConfig.for_model(**json.loads(spec.settings["config"]))
    config.num_labels = model_spec.classes
    if not (model_spec.load and spec.weights):
        return from_config(AutoModelForObjectDetection, config, model_spec.recipe.detector)
    with downloading(spec.weights):
        return from_pretrained(
            AutoModelForObjectDetection,
            config,
            spec.weights,
            ignore_mismatched_sizes=True,
            use_safetensors=True,
        )


class HubDetector(Detector):
    size_step = 1

    def __init__(self, model_spec: ModelSpec) -> None:
        super().__init__()
        settings = model_spec.spec.settings
        self.classes, self.model = model_spec.classes, _model(model_spec)
        self.standardise = Standardise(settings["statistics"])
        size = settings["size"]
        self.fixed_size = (size["height"], size["width"]) if size.get("height") else None
        self.max_detections = model_spec.max_detections()
        self._depth: Tensor | None = None
        if model_spec.fusion.uses_depth:
            channels = self.model.model.backbone.intermediate_channel_sizes
            channels = channels[-1:] if self.model.config.model_type == "detr" else channels
            self.stream = light_stream(model_spec, PYRAMID[-len(channels) :])
            self.merges = nn.ModuleList(
                map(model_spec.fusion.merge, channels, self.stream.channels)
            )
            self.model.model.backbone.register_forward_hook(self._fuse)

    def _fuse(self, _module: Any, _inputs: Any, levels: list[tuple[Tensor, Tensor]]) -> Any:
        first = len(levels) - len(self.merges)
        parts = zip(levels[first:], self.merges, self.stream(self._depth), strict=True)
        return levels[:first] + [
            (merge(rgb, F.interpolate(depth, rgb.shape[2:])), mask)
            for (rgb, mask), merge, depth in parts
        ]

    def _forward(self, batch: Batch, labels: list[dict[str, Tensor]] | None = None) -> Any:
        inside, depth = batch.inside, batch.depth
        image = self.standardise(batch.image).mul_(inside)
        if self.fixed_size:
            image = self._resize_unpadded(image, batch, "bilinear")
            depth = None if depth is None else self._resize_unpadded(depth, batch, "nearest-exact")
            inside = torch.ones_like(image[:, :1])
        self._depth = None if depth is None else depth[:, :-1]
        return self.model(pixel_values=image, pixel_mask=inside[:, 0].long(), labels=labels)

    def _resize_unpadded(self, maps: Tensor, batch: Batch, mode: str) -> Tensor:
        unpadded = (one[None, :, :h, :w] for one, (h, w) in zip(maps, batch.sizes, strict=True))
        antialias = mode == "bilinear"
        return torch.cat(
            [F.interpolate(x, self.fixed_size, mode=mode, antialias=antialias) for x in unpadded]
        )

    def loss(self, batch: Batch) -> Losses:
        labels = []
        for target, size in zip(batch.targets, batch.sizes, strict=True):
            objects = target.take(~target.ignored)
            boxes = torch.cat(centre_and_size(objects.boxes), 1) / _extent(size, objects.boxes)
            labels.append({"class_labels": objects.labels, "boxes": boxes})
        # Not the sum of `loss_dict`, whose terms are unweighted and include a plain count.
        count = max(1, sum(len(label["boxes"]) for label in labels))
        return {"set": Mean(self._forward(batch, labels).loss * count, count)}

    def predict(self, batch: Batch) -> list[RawDetections]:
        output, found = self._forward(batch), []
        for logits, normalised, size in zip(
            output.logits, output.pred_boxes, batch.sizes, strict=True
        ):
            if logits.shape[1] > self.classes:  # DETR: one class a query, beside "no object".
                probabilities = logits.softmax(1)[:, :-1]
                probabilities = probabilities * (
                    probabilities == probabilities.amax(1, keepdim=True)
                )
            else:
                probabilities = logits.sigmoid()
            scores, flat = probabilities.flatten().topk(
                min(self.max_detections, len(probabilities))
            )
            boxes = corners(normalised[:, :2], normalised[:, 2:]) * _extent(size, normalised)
            found.append(RawDetections(boxes[flat // self.classes], flat % self.classes, scores))
        return found


def _extent(size: tuple[int, int], like: Tensor) -> Tensor:
    return like.new_tensor(size[::-1]).repeat(2)
