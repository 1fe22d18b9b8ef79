"""BOP: a folder a scene, with `scene_gt.json`, `scene_camera.json`, `rgb`, `depth` and masks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from rgbdet.data.discovery import naming
from rgbdet.data.readers.listing import FrameRecord, Label, Listing, ReadContext, unnamed_classes
from rgbdet.data.readers.masks import read_ids
from rgbdet.data.readers.shapes import mask_label
from rgbdet.progress import track
from rgbdet.storage.files import parsing, read_json

CURE = "Keep scene_gt.json, scene_gt_info.json and mask_visib in step."
MIN_VISIBLE = 0.1  # The benchmark scores no object that shows less of itself.


class _Object(msgspec.Struct, gc=False):
    obj_id: int


class _Info(msgspec.Struct, gc=False):
    bbox_visib: tuple[float, float, float, float]
    visib_fract: float = 1


def read(context: ReadContext) -> Listing | None:
    tree = context.tree
    scenes = tree.called("scene_gt.json")
    if not scenes:
        return None
    files: dict[str, dict[str, str]] = defaultdict(dict)
    for name in tree.roles:
        folder, stem, _ = naming.parts(name)
        files[folder][stem] = name
    records: list[FrameRecord] = []
    for name in scenes:
        with context.problems.catching(), parsing(tree.path(name), "a BOP scene", CURE):
            records += _scene(context, name, files)
    return Listing(records, unnamed_classes(records))


def _scene(
    context: ReadContext, name: str, files: dict[str, dict[str, str]]
) -> Iterator[FrameRecord]:
    tree, home = context.tree, name[: -len("scene_gt.json")]

    def table(file: str, row: Any) -> Any:
        tree.claimed.add(home + file)
        path = tree.path(home + file)
        return read_json(path, dict[int, row]) if path.exists() else {}

    infos = table("scene_gt_info.json", list[_Info])
    images = files[f"{home}rgb"] or files[f"{home}gray"]
    truth = sorted(table("scene_gt.json", list[_Object]).items())
    for number, objects in track(truth, "reading masks"):
        if (stem := f"{number:06d}") not in images:
            context.missing_image(name, stem)
            continue
        record = context.record(images[stem], name)
        for row, item in enumerate(objects):
            info = infos[number][row] if infos else None
            if mask := files[f"{home}mask_visib"].get(f"{stem}_{row:06d}"):
                tree.claimed.add(mask)
                label = mask_label(str(item.obj_id), read_ids(tree.path(mask), record) != 0)
            elif info:
                x, y, width, height = info.bbox_visib
                label = Label(str(item.obj_id), (x, y, x + width, y + height))
            else:
                raise ValueError(f"image {number} has neither masks nor boxes")
            if label.box and label.box[2] > label.box[0]:  # Else it is wholly hidden.
                occluded = info is not None and info.visib_fract < MIN_VISIBLE
                record.objects.append(label._replace(difficult=occluded))
        yield record
