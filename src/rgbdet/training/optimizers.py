"""Optimisers and the learning rate's schedule."""

from __future__ import annotations

from collections import defaultdict

import torch
from torch import nn
from torch.optim import Optimizer

from rgbdet.config.options import Schedule
from rgbdet.models.backbone import backbone_weights
from rgbdet.training.muon import Muon

NARROWEST_MUON = 32


def make_optimizers(network: nn.Module, schedule: Schedule) -> list[Optimizer]:
    """Each group of weights has a `share`: its part of the learning rate."""
    rate, in_backbone = schedule.learning_rate, set(map(id, backbone_weights(network)))
    hidden, sorted_out = [], defaultdict(list)
    for name, weight in network.named_parameters():
        if not weight.requires_grad:
            continue
        # Muon suits new hidden matrices; input, output and per-channel weights stay with AdamW.
        wide = weight.ndim > 1 and min(weight.flatten(1).shape) >= NARROWEST_MUON
        if id(weight) in in_backbone:
            sorted_out[schedule.backbone_rate, weight.ndim > 1].append(weight)
        elif schedule.optimizer == "muon" and wide and "classify" not in name:
            hidden.append(weight)
        else:
            sorted_out[1.0, weight.ndim > 1].append(weight)
    groups = [
        {"params": weights, "share": share, "weight_decay": schedule.weight_decay * decays}
        for (share, decays), weights in sorted_out.items()
    ]
    if schedule.optimizer == "sgd":
        return [torch.optim.SGD(groups, rate, momentum=0.9)]
    return [
        torch.optim.AdamW(groups, rate, fused=True),
        *(
            [Muon([{"params": hidden, "share": 1.0}], rate, schedule.weight_decay)]
            if hidden
            else []
        ),
    ]


def learning_rate(schedule: Schedule, step: int) -> float:
    """It rises over the warm-up, then falls evenly to 0, or tenfold at each of `drops`."""
    assert schedule.steps is not None
    done = step / schedule.steps
    warmup = schedule.warmup if schedule.warmup >= 1 else schedule.warmup * schedule.steps
    rising = min(1, (step + 1) / max(1, warmup))
    if schedule.drops is None:
        return schedule.learning_rate * min(
            rising, (schedule.steps - step) / max(schedule.steps - warmup, 1e-9)
        )
    return schedule.learning_rate * rising * 0.1 ** sum(done >= drop for drop in schedule.drops)
