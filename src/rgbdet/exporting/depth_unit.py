"""Inside the ONNX graph: depth in metres or millimetres to metres, and an error for other units."""

from __future__ import annotations

from typing import Any

import onnx
import torch
from torch import Tensor, nn

from rgbdet.inference.predictor import BEYOND_TRAINING

# A little wider than `predict`'s, so that the file takes every frame that `predict` passes to it.
METRES_MARGIN = 1.1 * BEYOND_TRAINING
# Narrower, since cameras also count in tenths and quarters of a millimetre.
MILLIMETRES_MARGIN = 2.0


class ToMetres(nn.Module):
    """Tells the unit from the median depth. span: the least and greatest training depth."""

    def __init__(self, span: tuple[float, float]) -> None:
        super().__init__()
        self.span = span

    def forward(self, depth: Tensor) -> Tensor:
        """(H, W), with 0 at holes. A map that is all holes passes."""
        metres = self._median_in_range(depth, METRES_MARGIN)
        millimetres = self._median_in_range(depth / 1000, MILLIMETRES_MARGIN)
        ambiguous = metres & self._median_in_range(depth / 1000, 1.0) & (depth.amax() > 0)
        usable = (metres | millimetres) & ~ambiguous
        scale = torch.where(metres, depth.new_ones(1), depth.new_full((1,), 1000))
        # ONNX has no assertion, but every runtime refuses to reshape one number into four.
        # Both sides vary, since ONNX Runtime's optimiser turns a single variable side into -1.
        side: Any = 2 - usable.long()
        return depth / scale.reshape(side, side)

    def _median_in_range(self, depth: Tensor, margin: float) -> Tensor:
        known = (depth > 0).float()
        below = (known * (depth < self.span[0] / margin).float()).sum()
        above = (depth > self.span[1] * margin).float().sum()
        return 2 * below.maximum(above) <= known.sum()

    def name_the_error(self, model: onnx.ModelProto, scope: str) -> None:
        """ONNX Runtime's error quotes the name of the node that failed, so that is the message."""
        (node,) = (n for n in model.graph.node if n.name == f"/{scope}/Reshape")
        node.name = (
            "rgbdet: the unit of `depth` is wrong or unclear. This model was trained on "
            f"{self.span[0]:.3g} to {self.span[1]:.3g} m. Give depth in metres, with 0 at holes, "
            "or all zeros to run on colour alone."
        )
