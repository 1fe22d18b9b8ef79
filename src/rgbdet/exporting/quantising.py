"""Eight-bit weights and activations for the wide layers of an exported model."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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


def quantise_transformer(source: Path, target: Path) -> None:
    """With no data: each activation's range is measured as the file runs."""
    with _quiet():
        quantization.quantize_dynamic(
            source,
            target,
            op_types_to_quantize=["MatMul"],
            nodes_to_quantize=_wide_layers(source, ["MatMul"]),
            per_channel=True,
            reduce_range=True,  # Seven-bit weights, or sums overflow on a CPU without VNNI.
        )


def quantise(source: Path, target: Path, feeds: Iterable[dict[str, np.ndarray]]) -> None:
    """`feeds` are inputs on which the range of each layer's activations is measured."""
    kinds = ["Conv", "MatMul", "Gemm"]
    with _quiet():
        quantization.quantize_static(
            source,
            target,
            _CalibrationFrames(feeds),
            op_types_to_quantize=kinds,
            nodes_to_quantize=_wide_layers(source, kinds),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul", "Gemm"]},
        )


def _wide_layers(path: Path, kinds: list[str]) -> list[str]:
    graph = onnx.load_from_string(path.read_bytes()).graph
    ranks = {w.name: len(w.dims) for w in graph.initializer if np.prod(w.dims) >= MIN_WEIGHTS}
    return [
        node.name
        for node in graph.node
        if node.op_type in kinds
        and ranks.get(node.input[1]) == (4 if node.op_type == "Conv" else 2)
    ]


@contextmanager
def _quiet() -> Iterator[None]:
    logging.disable(logging.WARNING)
    set_default_logger_severity(3)  # Or it warns that `threshold` has a default.
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
