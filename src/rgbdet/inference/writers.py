"""The files that `predict` writes. Each takes one frame at a time, so memory stays flat."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from rgbdet.draw.overlays import save_picture
from rgbdet.inference.predictor import Prediction
from rgbdet.inference.video_file import video_file
from rgbdet.storage.files import replacing, write_text
from rgbdet.storage.tables import as_csv
from rgbdet.structures import Category, Size

AXES = {"box": ("x1", "y1", "x2", "y2"), "position_m": ("x_m", "y_m", "z_m")}
AXES |= {"size_m": ("width_m", "height_m", "thickness_m")}


class OutputSpec(NamedTuple):
    """rate: frames a second, or None for still pictures."""

    folder: Path
    classes: tuple[Category, ...]
    rate: float | None


class FrameResult(NamedTuple):
    """One frame's objects. name: its picture's, and stem: that of its own output files."""

    found: Prediction
    records: list[dict[str, Any]]
    name: str
    stem: str
    size: Size


Write = Callable[[FrameResult], object]


@contextmanager
def _text_file(path: Path, draft: bool = False) -> Iterator[IO[str]]:
    with replacing(path, draft) as scratch, scratch.open("w", encoding="utf-8") as file:
        yield file


def _json_items(file: IO[str]) -> Callable[[Any], None]:
    start = file.tell()
    return lambda item: print("," * (file.tell() > start) + json.dumps(item), file=file)


@contextmanager
def pictures(target: OutputSpec) -> Iterator[Write]:
    if target.rate is None:
        yield lambda answer: save_picture(target.folder / f"{answer.stem}.jpg", answer.found.draw())
        return
    with ExitStack() as held:
        rate, append = target.rate, None

        def write(answer: FrameResult) -> None:
            nonlocal append
            if append is None:
                path = target.folder / f"{answer.stem.rpartition('-')[0]}.mp4"
                append = held.enter_context(video_file(path, rate, answer.size))
            append(answer.found.draw())

        yield write


@contextmanager
def records_json(target: OutputSpec) -> Iterator[Write]:
    with _text_file(target.folder / "predictions.json") as file:
        file.write("[\n")
        add = _json_items(file)
        yield lambda answer: [add(record) for record in answer.records]
        file.write("]\n")


@contextmanager
def records_csv(target: OutputSpec) -> Iterator[Write]:
    keys = ["image", *["frame"] * bool(target.rate), "label", "score", "box", "distance_m"]
    keys += ["position_m", "size_m"]

    def cells(record: dict[str, Any]) -> list[object]:
        parts = (record[k] or [None] * len(AXES[k]) if k in AXES else [record[k]] for k in keys)
        return [cell for part in parts for cell in part]

    with _text_file(target.folder / "predictions.csv") as file:
        file.write(as_csv([[name for key in keys for name in AXES.get(key, [key])]]))
        yield lambda answer: file.write(as_csv(map(cells, answer.records)))


@contextmanager
def coco(target: OutputSpec) -> Iterator[Write]:
    """A whole label file, which a labelling tool can take as a first draft."""
    with (
        _text_file(target.folder / "coco.json", draft=True) as file,
        tempfile.TemporaryFile("w+", encoding="utf-8", dir=target.folder) as later,
    ):
        head = {"info": {"description": "Model-labelled by rgbdet"}}
        head |= {"categories": [{"id": c.id, "name": c.name} for c in target.classes]}  # type: ignore[dict-item]
        file.write(f'{json.dumps(head)[:-1]}, "annotations": [\n')
        add_object, add_image, counts = _json_items(file), _json_items(later), [0, 0]

        def write(answer: FrameResult) -> None:
            found, counts[0] = answer.found, counts[0] + 1
            add_image(
                {"id": counts[0], "file_name": answer.name}
                | dict(zip(("height", "width"), answer.size, strict=True))
            )
            for row, box in enumerate(found.xywh.round(2).tolist()):
                counts[1] += 1
                add_object(
                    {"id": counts[1], "image_id": counts[0], "bbox": box, "iscrowd": 0}
                    | {"category_id": target.classes[found.labels[row]].id}
                    | {"area": round(box[2] * box[3], 2), "score": answer.records[row]["score"]}
                    | ({"segmentation": found.masks.rle(row)} if found.masks else {})
                )

        yield write
        file.write('], "images": [\n')
        later.seek(0)
        shutil.copyfileobj(later, file)
        file.write("]}\n")


@contextmanager
def yolo(target: OutputSpec) -> Iterator[Write]:
    names = (" ".join(category.name.split()) + "\n" for category in target.classes)
    write_text(target.folder / "classes.txt", "".join(names), draft=True)

    def write(answer: FrameResult) -> None:
        boxes = answer.found.xywh / (answer.size[::-1] * 2)
        boxes[:, :2] += boxes[:, 2:] / 2
        rows = zip(answer.found.labels, boxes, strict=True)
        lines = (f"{label} {' '.join(f'{n:.6f}' for n in box)}\n" for label, box in rows)
        write_text(target.folder / "labels" / f"{answer.stem}.txt", "".join(lines), draft=True)

    yield write


WRITERS: dict[str, Callable[[OutputSpec], AbstractContextManager[Write]]] = {
    "pictures": pictures,
    "json": records_json,
    "csv": records_csv,
    "coco": coco,
    "yolo": yolo,
}
