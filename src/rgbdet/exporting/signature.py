"""The names, types and shapes of the tensors that enter and leave an exported file's stages."""

from __future__ import annotations

import onnx
from onnx import TensorProto

OPSET = 18
IR_VERSION = 8

TENSORS: dict[str, tuple[int, list[int | str]]] = {
    "image": (TensorProto.UINT8, ["height", "width", 3]),
    "depth": (TensorProto.FLOAT, ["depth_height", "depth_width"]),
    "intrinsics": (TensorProto.FLOAT, [3, 3]),
    "threshold": (TensorProto.FLOAT, []),
    "boxes": (TensorProto.FLOAT, ["objects", 4]),
    "scores": (TensorProto.FLOAT, ["objects"]),
    "labels": (TensorProto.INT64, ["objects"]),
    "masks": (TensorProto.BOOL, ["objects", "height", "width"]),
    "estimated_depth": (TensorProto.FLOAT, ["depth_height", "depth_width"]),
}
VARIABLE_AXES = {
    "image": (0, 1),
    "depth": (0, 1),
    "batch_image": (2, 3),
    "batch_depth": (2, 3),
}
"""Of the stages' inputs. The last two are a `Batch`'s, and stay inside the file."""


def declare(names: list[str]) -> list[onnx.ValueInfoProto]:
    return [onnx.helper.make_tensor_value_info(name, *TENSORS[name]) for name in names]
