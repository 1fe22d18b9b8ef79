"""Exporting with PyTorch's deprecated TorchScript exporter, for what `torch.export` does not take.

These are runs with a detector other than `closeup`, or with a depth estimator. torchvision's
detection parts were written for this tracer, and our code around them and around the transformers
models relies on its treating a size as a tensor.
"""

from __future__ import annotations

import copy
import io
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import roi_align

from rgbdet.estimation.estimator import Estimator
from rgbdet.estimation.external import OnnxEstimator
from rgbdet.exporting.operators import OnnxOperators
from rgbdet.exporting.signature import OPSET, VARIABLE_AXES
from rgbdet.models.rcnn.pooling import SAMPLING_RATIO, RoiAlign

PLACEHOLDER = "rgbdet::Estimator"


def export_stage(
    stage: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str]
) -> onnx.GraphProto:
    """`stage` takes `inputs` in their order, and gives a tensor for each name in `outputs`."""
    # A copy that shares the weights, and has another module in the place of each RoiAlign.
    memo: dict[int, Any] = {id(weight): weight for weight in stage.parameters()}
    for module in stage.modules():
        if isinstance(module, RoiAlign):
            memo[id(module)] = _OnnxRoiAlign(module.strides, module.side)
    return _trace(copy.deepcopy(stage, memo), inputs, outputs)


def export_estimator(estimator: Estimator, image: Tensor) -> onnx.GraphProto:
    """From `image` (H, W, 3) to `estimated_depth`."""
    graph = _trace(_Estimation(estimator), {"image": image}, ["estimated_depth"])
    if isinstance(estimator, OnnxEstimator):
        _splice(graph, onnx.load_from_string(estimator.path.read_bytes()))
    return graph


def _trace(stage: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str]) -> onnx.GraphProto:
    # The tracer warns of sizes that may have been frozen. The export's check tests for that.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        for name, symbolic in RESIZES.items():
            torch.onnx.register_custom_op_symbolic(name, symbolic, OPSET)
        torch.onnx.export(
            stage.eval(),
            tuple(inputs.values()),
            data := io.BytesIO(),  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={
                name: {axis: f"{name}_{axis}" for axis in VARIABLE_AXES.get(name, ())}
                for name in inputs
            },
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(data.getvalue()).graph


def _resize(**attributes: Any) -> Callable[..., Any]:
    """This exporter lacks some kinds of resizing that ONNX has."""

    def symbolic(graph: Any, maps: Any, size: Any, *_: Any) -> Any:
        from torch.onnx import symbolic_helper

        if symbolic_helper._is_packed_list(size):
            sides = symbolic_helper._unpack_list(size)
            sides = [symbolic_helper._unsqueeze_helper(graph, side, [0]) for side in sides]
            size = graph.op("Concat", *sides, axis_i=0)
        absent = symbolic_helper._optional_input_placeholder_tensor(graph)
        resized = graph.op("Resize", maps, absent, absent, size, axes_i=[2, 3], **attributes)
        return resized.setType(maps.type().with_sizes([None] * 4))

    return symbolic


ANTIALIAS = {"antialias_i": 1, "exclude_outside_i": 1}
RESIZES = {
    "aten::_upsample_bilinear2d_aa": _resize(mode_s="linear", **ANTIALIAS),
    "aten::_upsample_bicubic2d_aa": _resize(mode_s="cubic", cubic_coeff_a_f=-0.5, **ANTIALIAS),
    "aten::_upsample_nearest_exact2d": _resize(nearest_mode_s="round_prefer_ceil"),
}


class _OnnxRoiAlign(RoiAlign):
    """For one image. ONNX has a RoI Align of its own, and only a slow `embedding_bag`."""

    def forward(self, maps: list[Tensor], boxes: list[Tensor], sizes: Any = None) -> Tensor:
        flat = torch.cat(boxes)
        level = self.levels(flat)
        rows = [(level == n).nonzero()[:, 0] for n in range(len(self.strides))]
        pooled = [
            roi_align(one, F.pad(flat[own], (1, 0)), self.side, 1 / stride, SAMPLING_RATIO)
            for one, own, stride in zip(maps, rows, self.strides, strict=False)
        ]
        return torch.cat(pooled)[torch.cat(rows).argsort()]


class _Estimation(nn.Module):
    def __init__(self, estimator: Estimator) -> None:
        super().__init__()
        self.estimator = estimator

    def forward(self, image: Tensor) -> Tensor:
        infer = self.estimator.infer_on_tensors
        if isinstance(self.estimator, OnnxEstimator):
            infer = partial(_infer_by_placeholder, self.estimator)
        with OnnxOperators():
            return self.estimator.depth_from(infer, image.permute(2, 0, 1)[None])[0]


def _infer_by_placeholder(estimator: OnnxEstimator, images: Tensor, zoom: int) -> Tensor:
    (pixels,) = estimator.model_inputs(images, zoom)
    return _Placeholder.apply(pixels, estimator.run_session)[None]


class _Placeholder(torch.autograd.Function):
    """A call to ONNX Runtime. It leaves one node, which the called model's own nodes replace."""

    @staticmethod
    def forward(context: Any, pixels: Tensor, run: Callable[[np.ndarray], Tensor]) -> Tensor:
        return run(pixels.contiguous().numpy())

    @staticmethod
    def symbolic(graph: Any, pixels: Any, run: Any) -> Any:
        values = graph.op("Squeeze", graph.op(PLACEHOLDER, pixels))
        return values.setType(pixels.type().with_dtype(torch.float32).with_sizes([None, None]))


def _splice(graph: onnx.GraphProto, estimator: onnx.ModelProto) -> None:
    """Put an estimator's own nodes in each placeholder's place."""
    estimator, nodes = onnx.version_converter.convert_version(estimator, OPSET), []
    for number, node in enumerate(graph.node):
        if f"{node.domain}::{node.op_type}" != PLACEHOLDER:
            nodes.append(node)
            continue
        own = onnx.compose.add_prefix_graph(estimator.graph, f"estimator{number}/")
        graph.initializer.extend(own.initializer)
        enter = onnx.helper.make_node("Identity", node.input, [own.input[0].name])
        leave = onnx.helper.make_node(
            "Cast", [own.output[0].name], node.output, to=onnx.TensorProto.FLOAT
        )
        nodes += [enter, *own.node, leave]
    graph.ClearField("node")
    graph.node.extend(nodes)
