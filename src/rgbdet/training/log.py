"""A run's losses by step: log.csv, and TensorBoard's events on request."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import Any

from typing_extensions import Self

from rgbdet.base.extras import optional
from rgbdet.parallel import distributed
from rgbdet.storage.files import parsing, read_text, write_text

LOG_FILE = "log.csv"
Row = dict[str, float]


def require_tensorboard() -> Any:
    optional("tensorboard", "tensorboard", "--tensorboard")
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter


class Log:
    """It appends to `rows`, which a checkpoint keeps."""

    def __init__(self, folder: Path, tensorboard: bool, rows: list[Row]) -> None:
        self.folder, self.rows, self.events = folder, rows, None
        if tensorboard and distributed.is_main_process():
            # Events after the checkpoint that a run resumes from are hidden.
            resumed = int(rows[-1]["step"]) + 1 if rows else 0
            self.events = require_tensorboard()(folder / "tensorboard", purge_step=resumed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.events:
            self.events.close()

    def add(self, row: Row) -> None:
        self.rows.append(row)
        for name in row.keys() - {"step"} if self.events else ():
            self.events.add_scalar(name, row[name], row["step"])  # type: ignore[union-attr]

    def save(self) -> None:
        names = {name: None for row in self.rows for name in row}  # A release may add a loss.
        lines = (",".join(f"{row.get(name, 0):.6g}" for name in names) for row in self.rows)
        write_text(self.folder / LOG_FILE, "\n".join([",".join(names), *lines, ""]))


def read_log(folder: Path) -> list[Row]:
    with parsing(folder / LOG_FILE, "a run's log"):
        rows = csv.DictReader(read_text(folder / LOG_FILE).splitlines())
        return [{name: float(value) for name, value in row.items()} for row in rows]
