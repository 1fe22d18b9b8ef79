"""Tracing a graph into an ONNX model.

This uses PyTorch's TorchScript exporter, for which torchvision's detection parts were written, and
which keeps sizes variable where they are computed as tensors.
"""

from __future__ import annotations

import io
import warnings
from typing import Any

import numpy as np
import onnx
import torch

from rgbdet.estimation.external import PLACEHOLDER, OnnxEstimator
from rgbdet.exporting.graph import Graph

OPSET = 18


def _resize(**settings: Any) -> Any:
    """The exporter lacks some kinds of resizing that ONNX has."""

    def symbolic(graph: Any, maps: Any, size: Any, *_: Any) -> Any:
        from torch.onnx import symbolic_helper

        if symbolic_helper._is_packed_list(size):
            sides = symbolic_helper._unpack_list(size)
            sides = [symbolic_helper._unsqueeze_helper(graph, side, [0]) for side in sides]
            size = graph.op("Concat", *sides, axis_i=0)
        absent = symbolic_helper._optional_input_placeholder_tensor(graph)
        resized = graph.op("Resize", maps, absent, absent, size, axes_i=[2, 3], **settings)
        return resized.setType(maps.type().with_sizes([None] * 4))

    return symbolic


SMOOTH = {"antialias_i": 1, "exclude_outside_i": 1}
OPERATORS = {
    "aten::_upsample_bilinear2d_aa": _resize(mode_s="linear", **SMOOTH),
    "aten::_upsample_bicubic2d_aa": _resize(mode_s="cubic", cubic_coeff_a_f=-0.5, **SMOOTH),
    "aten::_upsample_nearest_exact2d": _resize(nearest_mode_s="round_prefer_ceil"),
}


def trace(graph: Graph, example: dict[str, np.ndarray]) -> onnx.ModelProto:
    """`threshold` becomes an input that may be left out, with the example's value."""
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # What they warn of is what the export's check tests.
        for name, symbolic in OPERATORS.items():
            torch.onnx.register_custom_op_symbolic(name, symbolic, OPSET)
        torch.onnx.export(
            graph.eval(),
            tuple(torch.tensor(example[name]) for name in graph.inputs),
            data := io.BytesIO(),  # type: ignore[arg-type]
            input_names=list(graph.inputs),
            output_names=list(graph.outputs),
            dynamic_axes=graph.inputs | graph.outputs,
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(data.getvalue())
    model.graph.initializer.append(onnx.numpy_helper.from_array(example["threshold"], "threshold"))
    if "intrinsics" in graph.inputs.keys() - {own.name for own in model.graph.input}:
        # An encoding that ignores them takes them all the same, so that one program fits all files.
        model.graph.input.append(
            onnx.helper.make_tensor_value_info("intrinsics", onnx.TensorProto.FLOAT, [3, 3])
        )
    for node in model.graph.node:
        node.doc_string = ""
    if graph.to_metres is not None:
        graph.to_metres.name_the_error(model, "to_metres")
    if isinstance(graph.estimator, OnnxEstimator):
        _splice(model, onnx.load_from_string(graph.estimator.path.read_bytes()))
    return model


def _splice(model: onnx.ModelProto, estimator: onnx.ModelProto) -> None:
    """Put an estimator's own nodes in each placeholder's place."""
    estimator, nodes = onnx.version_converter.convert_version(estimator, OPSET), []
    for number, node in enumerate(model.graph.node):
        if f"{node.domain}::{node.op_type}" != PLACEHOLDER:
            nodes.append(node)
            continue
        own = onnx.compose.add_prefix_graph(estimator.graph, f"estimator{number}/")
        model.graph.initializer.extend(own.initializer)
        enter = onnx.helper.make_node("Identity", node.input, [own.input[0].name])
        leave = onnx.helper.make_node(
            "Cast", [own.output[0].name], node.output, to=onnx.TensorProto.FLOAT
        )
        nodes += [enter, *own.node, leave]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    standard = [opset for opset in model.opset_import if not opset.domain]
    model.ClearField("opset_import")
    model.opset_import.extend(standard)
