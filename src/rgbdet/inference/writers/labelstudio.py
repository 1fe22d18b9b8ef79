"""Predictions as Label Studio tasks with pre-annotations, and the interface that shows them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from rgbdet.inference.writers.common import (
    CREDIT,
    FrameResult,
    OutputSpec,
    Write,
    json_list,
    run_lengths,
    xml_text,
)
from rgbdet.progress import note
from rgbdet.storage.files import write_text

LENGTH_BITS = (3, 4, 8, 16)


@contextmanager
def draft(target: OutputSpec) -> Iterator[Write]:
    """Tasks name their images as local files, below a root that is usually the working folder."""
    images = Path(os.path.abspath(target.images))
    root = Path.cwd() if Path.cwd() in images.parents else images.parent
    kinds: set[str] = set()

    def task(result: FrameResult) -> dict[str, Any]:
        regions = list(_regions(result))
        kinds.update(region["type"] for region in regions)
        path = (images / result.name).relative_to(root).as_posix()
        return {
            "data": {"image": f"/data/local-files/?d={quote(os.fsencode(path))}"},
            "predictions": [{"model_version": CREDIT, "result": regions}],
        }

    with json_list(target.folder / "labelstudio.json", draft=True) as add:
        yield lambda result: add(task(result))
    write_text(target.folder / "labelstudio.xml", _interface(target, kinds), draft=True)
    note(f"Label Studio needs LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={root}")


def _interface(target: OutputSpec, used: set[str]) -> str:
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    for tag in ("BrushLabels", "RectangleLabels"):
        if tag.lower() in (used or {"rectanglelabels"}):
            control = SubElement(view, tag, name=tag.lower(), toName="image")
            for category in target.classes:
                SubElement(control, "Label", value=category.name)
    return xml_text(view)


def _regions(result: FrameResult) -> Iterator[dict[str, Any]]:
    found, (height, width) = result.found, result.size
    percent = (100 * found.xywh.astype(float) / (width, height, width, height)).round(6).tolist()
    for row, (name, mask) in enumerate(zip(found.names, result.masks(), strict=True)):
        value: dict[str, Any]
        if mask is None:
            kind, keys = "rectanglelabels", ("x", "y", "width", "height")
            value = dict(zip(keys, percent[row], strict=True)) | {"rotation": 0}
        else:
            kind, value = "brushlabels", {"format": "rle", "rle": brush_rle(mask)}
        yield {
            "id": f"object{row}",
            "type": kind,
            "from_name": kind,
            "to_name": "image",
            "original_width": width,
            "original_height": height,
            "image_rotation": 0,
            "score": round(float(found.scores[row]), 4),
            "value": value | {kind: [name]},
        }


def brush_rle(mask: np.ndarray) -> list[int]:
    """The bytes of Label Studio's run-length code for RGBA, with 255 in all four under the mask.

    The header has the count of values, their width and four widths for lengths. A run is a set bit,
    which of those widths its length has, that length less one, and the value.
    """
    bits = [f"{4 * mask.size:032b}", f"{8 - 1:05b}", *(f"{n - 1:04b}" for n in LENGTH_BITS)]
    longest = 1 << LENGTH_BITS[-1]
    for number, pixels in enumerate(run_lengths(mask)):
        for start in range(0, 4 * pixels, longest):
            length = min(4 * pixels - start, longest)
            choice = next(n for n, width in enumerate(LENGTH_BITS) if length <= 1 << width)
            bits.append(f"1{choice:02b}{length - 1:0{LENGTH_BITS[choice]}b}{number % 2 * 255:08b}")
    text = "".join(bits)
    return list((int(text, 2) << (-len(text) % 8)).to_bytes((len(text) + 7) // 8, "big"))
