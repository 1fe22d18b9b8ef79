"""Predictions to look at, and as records."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from rgbdet.draw.overlays import save_image
from rgbdet.inference.video_file import video_file
from rgbdet.inference.writers.common import FrameResult, OutputSpec, Write, json_list, text_file
from rgbdet.storage.tables import as_csv

AXES = {"box": ("x1", "y1", "x2", "y2"), "position_m": ("x_m", "y_m", "z_m")}
AXES |= {"size_m": ("width_m", "height_m", "thickness_m")}


@contextmanager
def overlays(target: OutputSpec) -> Iterator[Write]:
    if target.rate is None:
        yield lambda result: save_image(target.folder / f"{result.stem}.jpg", result.found.draw())
        return
    with ExitStack() as held:
        rate, append = target.rate, None

        def write(result: FrameResult) -> None:
            nonlocal append
            if append is None:
                path = target.folder / f"{target.title}.mp4"
                append = held.enter_context(video_file(path, rate, result.size))
            append(result.found.draw())

        yield write


@contextmanager
def records_json(target: OutputSpec) -> Iterator[Write]:
    with json_list(target.folder / "predictions.json") as add:
        yield lambda result: [add(record) for record in result.records]


@contextmanager
def records_csv(target: OutputSpec) -> Iterator[Write]:
    keys = ["image", *["frame"] * bool(target.rate), "label", "score", "box", "distance_m"]
    keys += ["position_m", "size_m"]

    def cells(record: dict[str, Any]) -> list[object]:
        parts = (record[k] or [None] * len(AXES[k]) if k in AXES else [record[k]] for k in keys)
        return [cell for part in parts for cell in part]

    with text_file(target.folder / "predictions.csv") as file:
        file.write(as_csv([[name for key in keys for name in AXES.get(key, [key])]]))
        yield lambda result: file.write(as_csv(map(cells, result.records)))
