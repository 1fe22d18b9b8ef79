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
BOX3D = [f"{part}_{axis}_m" for part in ("centre", "size") for axis in "xyz"]
BOX3D += [f"r{row}{column}" for row in "123" for column in "123"]
AXES |= {key: tuple(f"{key}_{name}" for name in BOX3D) for key in ("box3d", "robot_box3d")}
AXES |= {"robot_position_m": ("robot_x_m", "robot_y_m", "robot_z_m")}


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
def point_clouds(target: OutputSpec) -> Iterator[Write]:
    """A file for each object that has a position, numbered as its frame's records are, from 0."""

    def write(result: FrameResult) -> None:
        for row, record in enumerate(result.records):
            if record["position_m"]:
                result.found[row].save_ply(target.folder / "points" / f"{result.stem}-{row}.ply")

    yield write


@contextmanager
def records_json(target: OutputSpec) -> Iterator[Write]:
    with json_list(target.folder / "predictions.json") as add:
        yield lambda result: [add(record) for record in result.records]


@contextmanager
def records_csv(target: OutputSpec) -> Iterator[Write]:
    keys = ["image", *["frame"] * bool(target.rate), "label", "score", "box", "distance_m"]
    keys += ["position_m", "size_m", *["track_id"] * target.tracked, "box3d"]
    keys += ["robot_position_m", "robot_box3d"] * target.posed

    def numbers(value: Any) -> list[object]:
        if isinstance(value, dict | list):
            parts = value.values() if isinstance(value, dict) else value
            return [number for part in parts for number in numbers(part)]
        return [value]

    def cells(record: dict[str, Any]) -> list[object]:
        return numbers(
            [record[k] or [None] * len(AXES[k]) if k in AXES else record[k] for k in keys]
        )

    with text_file(target.folder / "predictions.csv") as file:
        file.write(as_csv([[name for key in keys for name in AXES.get(key, [key])]]))
        yield lambda result: file.write(as_csv(map(cells, result.records)))
