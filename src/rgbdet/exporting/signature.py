"""The names, types and shapes of the tensors that enter and leave an exported file's stages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import onnx
from onnx import TensorProto

OPSET = 18
IR_VERSION = 8

TENSORS: dict[str, tuple[int, list[int | str]]] = {
    "image": (TensorProto.UINT8, ["height", "width", 3]),
    "depth": (TensorProto.FLOAT, ["depth_height", "depth_width"]),
    "intrinsics": (TensorProto.FLOAT, [3, 3]),
    "threshold": (TensorProto.FLOAT, []),
    "full_masks": (TensorProto.BOOL, []),
    "boxes": (TensorProto.FLOAT, ["objects", 4]),
    "scores": (TensorProto.FLOAT, ["objects"]),
    "labels": (TensorProto.INT64, ["objects"]),
    "masks": (TensorProto.BOOL, ["full_masks", "height", "width"]),
    "distances": (TensorProto.FLOAT, ["objects"]),
    "positions": (TensorProto.FLOAT, ["objects", 3]),
    "roi_masks": (TensorProto.FLOAT, ["objects", "roi_height", "roi_width"]),
    "roi_windows": (TensorProto.FLOAT, ["objects", 4]),
    "estimated_depth": (TensorProto.FLOAT, ["depth_height", "depth_width"]),
}
VARIABLE_AXES = {"image": (0, 1), "depth": (0, 1), "batch_image": (2, 3), "batch_depth": (2, 3)}
"""Of the stages' inputs. The last two are a `Batch`'s, and stay inside the file."""


def declare(
    names: Iterable[str], shapes: Mapping[str, list[int]] | None = None
) -> list[onnx.ValueInfoProto]:
    """`shapes` fixes theirs."""
    return [
        onnx.helper.make_tensor_value_info(
            name, TENSORS[name][0], shapes[name] if shapes else TENSORS[name][1]
        )
        for name in names
    ]
