"""Muon (Jordan et al. 2024): momentum, with each weight matrix's update made orthogonal.

`torch.optim.Muon` refuses all but 2D weights, so it takes no conv. It also always orthogonalises
in bfloat16, which is many times slower on a CPU that only emulates it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push every singular value to about 1, by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    # The steps act on the small Gram matrix, and touch the wide one only at the end.
    gram = matrix @ matrix.T
    identity = torch.eye(len(gram), device=gram.device)
    total = identity
    for _ in range(5):
        step = torch.addmm(3.4445 * identity - 4.7750 * gram, gram, gram, alpha=2.0315)
        total, gram = step @ total, step @ gram @ step
    return total @ matrix


class Muon(torch.optim.Optimizer):
    """For hidden weight matrices. Updates are sized like AdamW's, so both take one rate."""

    def __init__(self, weights: Iterable[Any], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                update = orthogonalise(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                size = 0.2 * math.sqrt(max(update.shape))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * size)
