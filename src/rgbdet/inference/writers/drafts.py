"""Predictions as COCO and YOLO labels, which a labelling tool can take as a first draft."""

from __future__ import annotations

import itertools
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
        categories = [{"id": c.id, "name": c.name} for c in target.classes]
        head = json.dumps({"info": {"description": CREDIT}, "categories": categories})
        file.write(f'{head[:-1]}, "annotations": [\n')
        add_object, add_image = json_items(file), json_items(later)
        image_ids, object_ids = itertools.count(1), itertools.count(1)

        def write(result: FrameResult) -> None:
            found, image, (height, width) = result.found, next(image_ids), result.size
            add_image({"id": image, "file_name": result.name, "height": height, "width": width})
            for row, box in enumerate(found.xywh.round(2).tolist()):
                add_object(
                    {"id": next(object_ids), "image_id": image, "bbox": box, "iscrowd": 0}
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
