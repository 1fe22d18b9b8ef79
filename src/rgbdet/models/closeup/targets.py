"""A batch's targets in the form that both stages match against."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from rgbdet.models.boxes import lies_on
from rgbdet.models.padding import padded
from rgbdet.structures.batch import Target


class PaddedTargets(NamedTuple):
    boxes: Tensor  # (B, N, 4)
    classes: Tensor  # (B, N, classes) one-hot, all zero in padding
    valid: Tensor  # (B, N) bool: an object to be found
    ignored: Tensor  # (B, N) bool: a crowd or a difficult object

    @classmethod
    def of(cls, targets: list[Target], classes: int) -> PaddedTargets:
        return cls(
            padded([target.boxes for target in targets]),
            padded([F.one_hot(target.labels, classes).float() for target in targets]),
            padded([~target.ignored for target in targets]),
            padded([target.ignored for target in targets]),
        )

    def on_ignored(self, boxes: Tensor) -> Tensor:
        """(B, K, classes) bool: box k lies mostly on an ignored object of that class."""
        return (lies_on(boxes, self.boxes) & self.ignored[:, None]).float() @ self.classes > 0
