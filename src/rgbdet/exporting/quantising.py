"""Eight-bit weights and activations for the wide layers of an exported model."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization, set_default_logger_severity

# Smaller layers take little of the time, and hold the geometry that needs all its bits.
MIN_WEIGHTS = 100_000


class _CalibrationFrames(quantization.CalibrationDataReader):
    def __init__(self, feeds: Iterable[dict[str, np.ndarray]]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Any:
        return next(self.feeds, None)


def quantise(source: Path, target: Path, feeds: Iterable[dict[str, np.ndarray]]) -> None:
    """`feeds` are inputs on which the range of each layer's activations is measured."""
    model = onnx.load_from_string(source.read_bytes())
    large = {w.name for w in model.graph.initializer if np.prod(w.dims) >= MIN_WEIGHTS}
    nodes = [
        n.name
        for n in model.graph.node
        if n.op_type in ("Conv", "MatMul", "Gemm") and n.input[1] in large
    ]
    logging.disable(logging.WARNING)
    set_default_logger_severity(3)  # Or it warns that `threshold` has a default.
    try:
        quantization.quantize_static(
            source,
            target,
            _CalibrationFrames(feeds),
            op_types_to_quantize=["Conv", "MatMul", "Gemm"],
            nodes_to_quantize=nodes,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul", "Gemm"]},
        )
    finally:
        logging.disable(logging.NOTSET)
