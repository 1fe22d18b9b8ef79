"""Predictions as COCO and YOLO labels, which a labelling tool can take as a first draft."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from rgbdet.inference.writers.common import (
    CREDIT,
    FrameResult,
    OutputSpec,
    Write,
    json_items,
    text_file,
)
from rgbdet.storage.files import write_text


@contextmanager
def coco(target: OutputSpec) -> Iterator[Write]:
    with (
        text_file(target.folder / "coco.json", draft=True) as file,
        tempfile.TemporaryFile("w+", encoding="utf-8", dir=target.folder) as later,
    ):
        head = {"info": {"description": CREDIT}}
        head |= {"categories": [{"id": c.id, "name": c.name} for c in target.classes]}  # type: ignore[dict-item]
        file.write(f'{json.dumps(head)[:-1]}, "annotations": [\n')
        add_object, add_image, counts = json_items(file), json_items(later), [0, 0]

        def write(result: FrameResult) -> None:
            found, counts[0] = result.found, counts[0] + 1
            add_image(
                {"id": counts[0], "file_name": result.name}
                | dict(zip(("height", "width"), result.size, strict=True))
            )
            for row, box in enumerate(found.xywh.round(2).tolist()):
                counts[1] += 1
                add_object(
                    {"id": counts[1], "image_id": counts[0], "bbox": box, "iscrowd": 0}
                    | {"category_id": target.classes[found.labels[row]].id}
                    | {"area": round(box[2] * box[3], 2), "score": result.records[row]["score"]}
                    | ({"segmentation": found.masks.rle(row)} if found.masks else {})
                    | ({"track_id": result.records[row]["track_id"]} if target.tracked else {})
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

    def write(result: FrameResult) -> None:
        boxes = result.found.xywh / (result.size[::-1] * 2)
        boxes[:, :2] += boxes[:, 2:] / 2
        rows = zip(result.found.labels, boxes, strict=True)
        lines = (f"{label} {' '.join(f'{n:.6f}' for n in box)}\n" for label, box in rows)
        write_text(target.folder / "labels" / f"{result.stem}.txt", "".join(lines), draft=True)

    yield write
