"""A batch's targets as padded tensors, so that matching needs no loop over images."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rgbdet.models.boxes import lies_on
from rgbdet.structures.batch import Target


class PaddedTargets(NamedTuple):
    boxes: Tensor  # (B, N, 4)
    classes: Tensor  # (B, N, classes) one-hot, all zero in padding
    valid: Tensor  # (B, N) bool: an object to be found
    ignored: Tensor  # (B, N) bool: a crowd or a difficult object

    @classmethod
    def of(cls, targets: list[Target], classes: int) -> PaddedTargets:
        rows = max(1, *(len(target.boxes) for target in targets))

        def padded(columns: list[Tensor]) -> Tensor:
            return torch.stack(
                [torch.cat([c, c.new_zeros(rows - len(c), *c.shape[1:])]) for c in columns]
            )

        return cls(
            padded([target.boxes for target in targets]),
            padded([F.one_hot(target.labels, classes).float() for target in targets]),
            padded([~target.ignored for target in targets]),
            padded([target.ignored for target in targets]),
        )

    def on_ignored(self, boxes: Tensor) -> Tensor:
        """(B, K, classes) bool: box k lies mostly on an ignored object of that class."""
        return (lies_on(boxes, self.boxes) & self.ignored[:, None]).float() @ self.classes > 0


def gather_rows(rows: Tensor, index: Tensor) -> Tensor:
    """Rows (B, N, C) at `index` (B, K): (B, K, C)."""
    return rows.gather(1, index[..., None].expand(-1, -1, rows.shape[2]))
