"""A batch's targets as padded tensors, so that matching needs no loop over images."""

from __future__ import annotations

from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def padded(columns: list[Tensor]) -> Tensor:
    """Each image's (N, ...) as (B, most N, ...), with zeros. There is at least one row."""
    return pad_sequence([*columns, columns[0].new_zeros(1, *columns[0].shape[1:])], True)[:-1]


def gather_rows(rows: Tensor, index: Tensor) -> Tensor:
    """Rows (B, N, C) at `index` (B, K): (B, K, C)."""
    return rows.gather(1, index[..., None].expand(-1, -1, rows.shape[2]))
