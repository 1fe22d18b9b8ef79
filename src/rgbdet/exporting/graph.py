"""All of prediction as one module that can be traced: from a frame to its final detections."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbdet.data.loading.resizing import resize_images, resize_nearest_maps
from rgbdet.exporting.depth_unit import ToMetres
from rgbdet.inference.model import Model
from rgbdet.models.boxes import vector
from rgbdet.structures import Camera, Size
from rgbdet.structures.batch import Batch
from rgbdet.structures.sizes import real, within


class Graph(nn.Module):
    """`inputs` and `outputs` give the names of its tensors, and of their axes that vary."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.detector, self.estimator = model.detector, model.estimator
        self.run, self.preprocessor = model.run, model.preprocessor
        self.inputs: dict[str, dict[int, str]] = {"image": {0: "height", 1: "width"}}
        self.outputs = {name: {0: "objects"} for name in ("boxes", "scores", "labels")}
        if self.run.masks:
            self.outputs["masks"] = {0: "objects", 1: "height", 2: "width"}
        if model.uses_depth:
            own = (self.outputs, "estimated_depth") if model.estimator else (self.inputs, "depth")
            own[0][own[1]] = {0: "depth_height", 1: "depth_width"}
            self.inputs["intrinsics"] = {}
        self.inputs["threshold"] = {}
        encoder, self.to_metres = self.run.encoder, None
        if encoder and encoder.kind == "metres" and "depth" in self.inputs:
            self.to_metres = ToMetres(encoder.span)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        given, results = dict(zip(self.inputs, tensors, strict=True)), {}
        images, depth = given["image"].permute(2, 0, 1)[None], None
        size = images.shape[2], images.shape[3]
        seen = self.preprocessor.input_size(size)
        if "intrinsics" in given:
            values = given["depth"] if self.estimator is None else self.estimator(images)[0]
            results["estimated_depth"] = values
            depth = resize_nearest_maps(self._encoded(values, given["intrinsics"], size), seen)
        (found,) = self.detector.predict(Batch(resize_images(images, seen), depth, [seen], []))

        scores = self.run.calibration.apply(found.scores)
        kept = (scores >= given["threshold"]).nonzero()[:, 0]
        limits = vector(size[::-1] * 2, scores)
        scale = limits / vector(seen[::-1] * 2, scores)
        boxes = (found.boxes[kept] * scale).clamp_min(0).minimum(limits)
        results |= {"boxes": boxes, "scores": scores[kept], "labels": found.labels[kept]}
        if found.masks is not None and found.windows is not None:
            patches, windows = found.masks[kept], found.windows[kept] * scale
            down = _stretch(patches.shape[1], size[0], windows[:, 1::2], boxes[:, 1::2])
            across = _stretch(patches.shape[2], size[1], windows[:, ::2], boxes[:, ::2])
            results["masks"] = down @ patches @ across.transpose(1, 2) > 0.5
        return tuple(results[name] for name in self.outputs)

    def _encoded(self, values: Tensor, intrinsics: Tensor, size: Size) -> Tensor:
        encoder = self.run.encoder
        assert encoder is not None
        own = within((values.shape[0], values.shape[1]), encoder.short_side)
        values = resize_nearest_maps(values[None, None], own)[0, 0]
        known = (values > 0) & (values < 1e7)  # False for NaN too.
        values = torch.where(known, values, torch.zeros_like(values))
        values = values if self.to_metres is None else self.to_metres(values)
        levels = encoder.apply(values[None], [self._camera(intrinsics, size, own)])
        encoded = encoder.standardise(levels[0].permute(1, 2, 0), known.float())
        return encoded.half().float().permute(2, 0, 1)[None]

    def _camera(self, matrix: Tensor, size: Size, at: Size) -> Camera:
        """Zeros stand for the training camera if it has this shape, and else for a typical lens."""
        size, at = (real(size[0]), real(size[1])), (real(at[0]), real(at[1]))

        def numbers(camera: Camera) -> Tensor:
            c = camera.at(at)
            return vector((c.fx, c.fy, c.cx, c.cy), matrix).float()

        chosen = numbers(Camera.typical(at))
        if (trained := self.run.camera) and trained.size:
            alike = abs(at[0] / at[1] * trained.size[1] / trained.size[0] - 1) < 0.01
            chosen = torch.where(torch.as_tensor(alike), numbers(trained), chosen)
        stated = Camera(matrix[0, 0], matrix[1, 1], matrix[0, 2], matrix[1, 2], size)  # type: ignore[arg-type]
        return Camera(*torch.where(matrix[0, 0] > 0, numbers(stated), chosen).unbind(), at)  # type: ignore[arg-type,call-arg]


def _stretch(cells: int, pixels: int, windows: Tensor, boxes: Tensor) -> Tensor:
    """(N, pixels, cells): along one axis, the weights that stretch a patch over its window.

    They are zero outside the box. Windows and boxes are (N, 2), a start and an end.
    """
    centres, steps = torch.arange(pixels).float() + 0.5, torch.arange(cells).float()
    at = (centres - windows[:, :1]) * cells / (windows[:, 1:] - windows[:, :1]) - 0.5
    inside = (centres > boxes[:, :1].round()) & (centres < boxes[:, 1:].round())
    weights = 1 - (at.clamp_min(0).minimum(steps[-1])[:, :, None] - steps).abs()
    return weights.clamp_min(0) * inside.float()[:, :, None]
