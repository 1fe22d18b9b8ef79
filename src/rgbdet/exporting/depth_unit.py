"""Inside the ONNX graph: depth in metres or millimetres to metres, and an error for other units."""

from __future__ import annotations

import onnx
import torch
from torch import Tensor

from rgbdet.depth.channels import Span
from rgbdet.inference.predictor import BEYOND_TRAINING

# A little wider than `predict`'s, so that the file takes every frame that `predict` passes to it.
METRES_MARGIN = 1.1 * BEYOND_TRAINING
# Narrower, since cameras also count in tenths and quarters of a millimetre.
MILLIMETRES_MARGIN = 2.0
SAMPLING = 7  # A prime, so that the pixels come from all rows of a scanner's pattern.
# ONNX has no assertion, but every runtime refuses to reshape one number into four. Both sides
# vary, since ONNX Runtime's optimiser turns a single variable side into -1.
UNIT_CHECK = """
unit_check (float threshold, bool unit_is_clear) => (float checked_threshold)
<int64[2] fits = {1, 1}, int64[2] fails = {2, 2}> {
    shape = Where(unit_is_clear, fits, fails)
    reshaped = Reshape(threshold, shape)
    checked_threshold = Squeeze(reshaped)
}
"""


def units_per_metre(depth: Tensor, span: Span) -> tuple[Tensor, Tensor]:
    """1 or 1000, and whether the median of (H, W) told it. A map that is all holes passes.

    span: the least and greatest training depth.
    """
    depth = depth.flatten()[::SAMPLING]
    metres = _median_in_range(depth, span, METRES_MARGIN)
    millimetres = _median_in_range(depth / 1000, span, MILLIMETRES_MARGIN)
    ambiguous = metres & _median_in_range(depth / 1000, span, 1.0) & (depth.max() > 0)
    scale = torch.where(metres, depth.new_ones(()), depth.new_full((), 1000))
    return scale, (metres | millimetres) & ~ambiguous


def _median_in_range(depth: Tensor, span: Span, margin: float) -> Tensor:
    known = (depth > 0).float()
    below = (known * (depth < span[0] / margin).float()).sum()
    above = (depth > span[1] * margin).float().sum()
    return 2 * below.maximum(above) <= known.sum()


def unit_check(span: Span) -> onnx.GraphProto:
    """Fails unless `unit_is_clear`. It passes the threshold on, which every output depends on."""
    graph = onnx.parser.parse_graph(UNIT_CHECK)
    (reshape,) = (node for node in graph.node if node.op_type == "Reshape")
    # ONNX Runtime's error quotes the name of the node that failed, so that is the message.
    reshape.name = (
        "rgbdet: the unit of `depth` is wrong or unclear. This model was trained on "
        f"{span[0]:.3g} to {span[1]:.3g} m. Give depth in metres, with 0 at holes, "
        "or all zeros to run on RGB alone."
    )
    return graph
