"""The gradient of one step, the same however its frames are divided.

They are divided among processes, and into parts when a GPU's memory runs out.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rgbdet.base.errors import RgbdetError
from rgbdet.parallel import distributed
from rgbdet.progress import note
from rgbdet.structures.batch import Losses, Mean
from rgbdet.training.data_loader import SampleKey, TrainingSet


class Gradients:
    """`network.loss(batch)` gives named terms: a `Mean` each, or a mean over its frames."""

    def __init__(
        self, network: nn.Module, training_set: TrainingSet, device: torch.device, most: int
    ) -> None:
        self.network: Any = network
        self.training_set, self.device, self.most = training_set, device, most

    def compute(self, step: list[SampleKey], loaded: list[Any]) -> dict[str, float]:
        """Leave the whole step's gradient on the weights, and give its losses."""
        # Once known, they are kept: every process must ask the others exactly once.
        self._counts: dict[str, float] | None = None
        while True:
            try:
                losses = self._in_parts(step, loaded)
                break
            except torch.OutOfMemoryError as error:
                if min(self.most, len(loaded)) == 1:
                    cure = "Use a smaller --size or --backbone, or --device cpu."
                    cause = "its memory does not hold one frame"
                    raise RgbdetError(str(self.device), cause, cure) from error
            self.most = (min(self.most, len(loaded)) + 1) // 2
            note(f"note: memory ran out, so each step now runs in parts of {self.most} frames")
        if distributed.world_size() > 1:
            _add_up_gradients(
                [weight for weight in self.network.parameters() if weight.requires_grad]
            )
        return _added(distributed.gather(losses))

    def _in_parts(self, step: list[SampleKey], loaded: list[Any]) -> dict[str, float]:
        self.network.zero_grad()
        own, values = distributed.shard(step), []
        parts = [slice(n, n + self.most) for n in range(0, len(own), self.most)]

        def run(part: slice) -> Losses:
            torch.manual_seed(own[part][0].seed)
            batch = self.training_set.batch(loaded[part], own[part], step).to(self.device)
            count = len(own[part])
            return {
                name: term if isinstance(term, Mean) else Mean(term * count, count)
                for name, term in self.network.loss(batch).items()
            }

        if len(parts) != 1 and self._counts is None:
            with torch.no_grad():
                self._count(map(run, parts))
        for losses in map(run, parts):
            counts = self._counts or self._count([losses])
            terms = torch.stack([t.total / max(counts[name], 1) for name, t in losses.items()])
            terms.sum().backward()
            values.append(dict(zip(losses, terms.tolist(), strict=True)))
        return _added(values)

    def _count(self, parts: Iterable[Losses]) -> dict[str, float]:
        def counts(part: Losses) -> dict[str, float]:
            """In one transfer, since each one waits for the device."""
            values = torch.stack([torch.zeros_like(t.total) + t.over for t in part.values()])
            return dict(zip(part, values.tolist(), strict=True))

        own = _added(map(counts, parts))
        self._counts = _added(distributed.gather(own))
        return self._counts


def _added(parts: Iterable[dict[str, float]]) -> dict[str, float]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return dict(total)


def _add_up_gradients(weights: Sequence[Tensor]) -> None:
    """A weight that no process gave a gradient keeps none, and so does not decay."""
    used = weights[0].new_tensor([weight.grad is not None for weight in weights])
    grads = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
    flat = torch.cat([*(grad.flatten() for grad in grads), used])
    distributed.process_group().all_reduce(flat)
    *sums, used = flat.split([*(grad.numel() for grad in grads), len(weights)])
    for weight, grad, total, count in zip(weights, grads, sums, used.tolist(), strict=True):
        weight.grad = grad.copy_(total.view(grad.shape)) if count else None
