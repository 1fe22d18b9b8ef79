"""Predictions as a draft in CVAT's own XML ("CVAT 1.1" in its Upload annotations dialog)."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from xml.etree.ElementTree import Element, SubElement

import cv2
import numpy as np

from rgbdet.inference.writers.common import (
    CREDIT,
    FrameResult,
    OutputSpec,
    Write,
    json_list,
    run_lengths,
    text_file,
    xml_text,
)


@contextmanager
def draft(target: OutputSpec) -> Iterator[Write]:
    """A task must have its labels before the upload, so they are written for its Raw editor too."""
    meta = Element("meta")
    task = SubElement(meta, "task")
    SubElement(task, "name").text = CREDIT
    labels = SubElement(task, "labels")
    with json_list(target.folder / "cvat_labels.json", draft=True) as add:
        for category in target.classes:
            add({"name": category.name, "attributes": []})
            SubElement(SubElement(labels, "label"), "name").text = category.name
    with text_file(target.folder / "cvat.xml", draft=True) as file:
        file.write('<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n')
        file.write(f"<version>1.1</version>\n{xml_text(meta)}")
        numbers = itertools.count()
        yield lambda result: file.write(xml_text(_image(result, next(numbers))))
        file.write("</annotations>\n")


def _image(result: FrameResult, number: int) -> Element:
    height, width = map(str, result.size)
    name = PurePath(result.name).as_posix()
    image = Element("image", id=str(number), name=name, width=width, height=height)
    found = result.found
    for label, box, mask in zip(found.names, found.boxes, result.masks(), strict=True):
        common = {"label": label, "source": "auto", "occluded": "0", "z_order": "0"}
        if mask is None:
            sides = zip(("xtl", "ytl", "xbr", "ybr"), box, strict=True)
            SubElement(image, "box", common | {key: f"{side:.2f}" for key, side in sides})
        else:
            SubElement(image, "mask", common | _mask_attributes(mask))
    return image


def _mask_attributes(mask: np.ndarray) -> dict[str, str]:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    runs = run_lengths(mask[top : top + height, left : left + width])
    place = {"left": left, "top": top, "width": width, "height": height}
    return {"rle": ", ".join(map(str, runs))} | {key: str(n) for key, n in place.items()}
