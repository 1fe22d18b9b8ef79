"""Eight-bit weights and activations for the wide layers of an exported model."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization, set_default_logger_severity

from rgbdet.exporting.torch_export import without_warnings

# Smaller layers take little of the time, and hold the geometry that needs all its bits.
MIN_WEIGHTS = 100_000


class _CalibrationFrames(quantization.CalibrationDataReader):
    def __init__(self, feeds: Iterable[dict[str, np.ndarray]]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Any:
        return next(self.feeds, None)


def quantise_dynamic(source: Path, target: Path) -> bool:
    """With no data: each activation's range is measured as the file runs.

    False, with nothing written, if it has no wide matrix product.
    """
    return _quantise(
        quantization.quantize_dynamic,
        source,
        target,
        ["MatMul"],
        reduce_range=True,  # Seven-bit weights, or sums overflow on a CPU without VNNI.
    )


def quantise_static(source: Path, target: Path, feeds: Iterable[dict[str, np.ndarray]]) -> bool:
    """`feeds` are inputs on which the range of each layer's activations is measured.

    False, with nothing written, if it has no wide layer.
    """
    return _quantise(
        quantization.quantize_static,
        source,
        target,
        ["Conv", "MatMul", "Gemm"],
        calibration_data_reader=_CalibrationFrames(feeds),
        activation_type=quantization.QuantType.QUInt8,
        extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul", "Gemm"]},
    )


def _quantise(method: Any, source: Path, target: Path, kinds: list[str], **settings: Any) -> bool:
    if not (layers := _wide_layers(source, kinds)):
        return False  # ONNX Runtime reads an empty list as all nodes.
    settings |= {"op_types_to_quantize": kinds, "nodes_to_quantize": layers, "per_channel": True}
    set_default_logger_severity(3)  # Or it warns that `threshold` has a default.
    with without_warnings():
        method(source, target, **settings)
    return True


def _wide_layers(path: Path, kinds: list[str]) -> list[str]:
    graph = onnx.load_from_string(path.read_bytes()).graph
    ranks = {w.name: len(w.dims) for w in graph.initializer if np.prod(w.dims) >= MIN_WEIGHTS}
    return [
        node.name
        for node in graph.node
        if node.op_type in kinds
        and ranks.get(node.input[1]) == (4 if node.op_type == "Conv" else 2)
    ]
