"""Converting one stage of prediction to ONNX with `torch.export`."""

from __future__ import annotations

import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import onnx
import torch
from onnxscript import optimizer
from torch import Tensor, nn

from rgbdet.base.garbage import without_garbage_collection
from rgbdet.exporting.signature import OPSET, VARIABLE_AXES


def export_stage(
    stage: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], static: bool = False
) -> onnx.GraphProto:
    """`stage` takes `inputs` as keywords, and gives a tensor for each name in `outputs`."""
    axes = {
        name: dict.fromkeys(VARIABLE_AXES.get(name, ()), torch.export.Dim.DYNAMIC)
        for name in inputs
    }
    with without_warnings(), without_garbage_collection(), torch.no_grad():
        program = torch.onnx.export(
            stage.eval(),
            kwargs=inputs,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=None if static else axes,
            opset_version=OPSET,
            # Its rewriting is slow, and ONNX Runtime does the same when it opens the file.
            optimize=False,
            verbose=False,
        )
        assert program is not None
        # Quantisation needs each weight as one constant, already transposed and scaled.
        optimizer.fold_constants(
            program.model, input_size_limit=sys.maxsize, output_size_limit=sys.maxsize
        )
        optimizer.remove_unused_nodes(program.model)
        return program.model_proto.graph


@contextmanager
def without_warnings() -> Iterator[None]:
    """The exporter and the quantiser warn of their internals. The result is checked afterwards."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
