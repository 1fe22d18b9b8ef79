"""Optimisers and the learning rate's schedule."""

from __future__ import annotations

import torch
from torch import nn
from torch.optim import Optimizer

from rgbdet.config.options import Recipe
from rgbdet.training.muon import Muon

NARROWEST_MUON = 32


def make_optimizers(detector: nn.Module, recipe: Recipe) -> list[Optimizer]:
    named = {name: weight for name, weight in detector.named_parameters() if weight.requires_grad}
    rate, decay = recipe.learning_rate, recipe.weight_decay
    # Muon suits hidden matrices; input, output and per-channel weights stay with AdamW.
    hidden = [
        named.pop(name)
        for name, weight in list(named.items())
        if recipe.optimizer == "muon"
        and weight.ndim > 1
        and min(weight.flatten(1).shape) >= NARROWEST_MUON
        and "classify" not in name
    ]
    groups = [
        {"params": [weight for weight in named.values() if weight.ndim > 1], "weight_decay": decay},
        {"params": [weight for weight in named.values() if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    if recipe.optimizer == "sgd":
        return [torch.optim.SGD(groups, rate, momentum=0.9)]
    return [
        torch.optim.AdamW(groups, rate, fused=True),
        *([Muon(hidden, rate, decay)] if hidden else []),
    ]


def learning_rate(recipe: Recipe, step: int) -> float:
    """It rises over the warm-up, then falls evenly to 0, or tenfold at each of `drops`."""
    assert recipe.steps is not None
    done = step / recipe.steps
    warmup = recipe.warmup if recipe.warmup >= 1 else recipe.warmup * recipe.steps
    rising = min(1, (step + 1) / max(1, warmup))
    if recipe.drops is None:
        return recipe.learning_rate * min(
            rising, (recipe.steps - step) / max(recipe.steps - warmup, 1e-9)
        )
    return recipe.learning_rate * rising * 0.1 ** sum(done >= drop for drop in recipe.drops)
