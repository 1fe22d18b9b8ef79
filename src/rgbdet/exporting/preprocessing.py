"""An exported file's first stage: what `Preprocessor` does with arrays, on tensors."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from rgbdet.exporting.depth_unit import units_per_metre
from rgbdet.exporting.operators import OnnxOperators, resize_images, resize_nearest
from rgbdet.inference.model import Model
from rgbdet.models.boxes import vector
from rgbdet.structures import Camera
from rgbdet.structures.sizes import real, within


class Preprocessing(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.preprocessor, self.camera = model.preprocessor, model.run.camera
        encoder, self.outputs = model.preprocessor.encoder, ["batch_image"]
        if encoder and model.uses_depth:
            self.outputs.append("batch_depth")
            if encoder.kind == "metres" and model.estimator is None:
                self.outputs += ["per_metre", "unit_is_clear"]

    def forward(
        self, image: Tensor, depth: Tensor | None = None, intrinsics: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        """The tensors that `outputs` names. The batch's image is float."""
        size = real(image.shape[0]), real(image.shape[1])
        input_size = self.preprocessor.input_size(size)
        images = resize_images(image.float().permute(2, 0, 1)[None], input_size)
        encoder = self.preprocessor.encoder
        if encoder is None or depth is None or intrinsics is None:
            return (images,)

        if encoder.short_side:
            reduced = within((real(depth.shape[0]), real(depth.shape[1])), encoder.short_side)
            depth = resize_nearest(depth[None, None], reduced)[0, 0]
        known = (depth > 0) & (depth < 1e7)  # False for NaN too.
        depth = torch.where(known, depth, torch.zeros_like(depth))
        checks: tuple[Tensor, ...] = ()
        if "unit_is_clear" in self.outputs:
            checks = units_per_metre(depth, encoder.span)
            depth = depth / checks[0]
        camera = self._camera(intrinsics, size, (real(depth.shape[0]), real(depth.shape[1])))
        with OnnxOperators():
            levels = encoder.apply(depth[None], [camera])
        encoded = encoder.standardise(levels[0], known.float()).half().float()
        return images, resize_nearest(encoded[None], input_size), *checks

    def _camera(self, matrix: Any, image_size: Any, size: Any) -> Camera:
        """At `size`. Zeros mean the training camera if its aspect fits, else a typical lens."""

        def numbers(camera: Camera) -> Tensor:
            c = camera.at(size)
            return vector((c.fx, c.fy, c.cx, c.cy), matrix).float()

        default = numbers(Camera.typical(size))
        if self.camera and (trained := self.camera.size):
            same_aspect = abs(size[0] / size[1] * trained[1] / trained[0] - 1) < 0.01
            default = torch.where(torch.as_tensor(same_aspect), numbers(self.camera), default)
        given = Camera(matrix[0, 0], matrix[1, 1], matrix[0, 2], matrix[1, 2], image_size)
        chosen: Any = torch.where(matrix[0, 0] > 0, numbers(given), default)
        return Camera(chosen[0], chosen[1], chosen[2], chosen[3], size)
