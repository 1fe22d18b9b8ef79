"""CVAT's own XML, for images or for video. Shapes that share a label and a group are one object."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from xml.etree.ElementTree import Element

import numpy as np

from rgbdet.data.discovery import naming
from rgbdet.data.readers import shapes
from rgbdet.data.readers.listing import (
    FrameRecord,
    Label,
    Listing,
    ReadContext,
    class_names,
    numbered_classes,
)
from rgbdet.storage.files import parsing, read_xml, require_pixels
from rgbdet.structures import Size

CURE = "Export it again as CVAT for images 1.1."
AREAS = ("box", "polygon", "ellipse", "mask")
FRAME_SUFFIXES = (".png", ".jpg", ".jpeg")
CVAT_ROOT = re.compile(rb"<annotations[\s>]")


def read(context: ReadContext) -> Listing | None:
    if not (files := context.claim(".xml", CVAT_ROOT.search)):
        return None
    records: list[FrameRecord] = []
    class_lists = []
    for name in files:
        path = context.tree.path(name)
        with context.problems.catching(), parsing(path, "CVAT XML", CURE):
            root = read_xml(path)
            class_lists.append([n.text for n in root.iterfind("meta//labels/label/name") if n.text])
            for image in [*root.iterfind("image"), *_video_frames(root)]:
                with context.problems.catching():
                    records += _records(context, name, image)
    names = dict.fromkeys(chain(*class_lists, class_names(records)))
    return Listing(records, numbered_classes(names), class_lists=class_lists)


def _video_frames(root: Element) -> Iterator[Element]:
    """Tracks as <image> elements, under the names that CVAT gives the frames it exports."""
    frames = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if "frame" in shape.attrib and shape.get("outside") != "1":
                shape.attrib = track.attrib | shape.attrib
                frames[int(shape.attrib["frame"])].append(shape)
    for number, own in sorted(frames.items()):
        image = Element("image", name=f"frame_{number:06d}")
        image.extend(own)
        yield image


def _records(context: ReadContext, name: str, image: Element) -> Iterator[FrameRecord]:
    path, written = context.tree.path(name), image.attrib["name"]
    split = naming.split_in(image.get("subset", "")) or naming.split_of_labels(name)
    places = (context.tree.find_image(written + end, name, split) for end in ("", *FRAME_SUFFIXES))
    if (found := next(filter(None, places), None)) is None:
        context.missing_image(name, written)
        return
    sides = (float(image.get(side, 0)) for side in ("height", "width"))
    record = context.record(found, name, sides, split)
    assert record.size
    groups = defaultdict(list)
    for number, shape in enumerate(image):
        if shape.tag in AREAS:
            group = shape.get("group_id", "0")
            label = _label(shape, record.size)
            groups[label.category, number if group == "0" else group].append(label)
        elif shape.tag != "tag":
            cause = f"a {shape.tag} of {found} is no box, polygon, ellipse or mask"
            context.problems.warn(path, cause, "It is left out.")
    record.objects = [shapes.merge_labels(parts, record.size) for parts in groups.values()]
    yield record


def _label(shape: Element, size: Size) -> Label:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    name, degrees = shape.attrib["label"], float(shape.get("rotation", 0))
    if shape.tag == "box":
        return Label(name, shapes.rotated_box(tuple(numbers("xtl", "ytl", "xbr", "ybr")), degrees))
    if shape.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        return shapes.polygon_label(name, shapes.ellipse(x, y, rx, ry, degrees))
    if shape.tag == "polygon":
        return shapes.polygon_label(name, [*map(float, re.split("[,;]", shape.attrib["points"]))])
    # Runs of background and object in turn, row by row, inside the mask's own box.
    left, top, width, height = map(int, numbers("left", "top", "width", "height"))
    require_pixels(f"a mask of {name}", height, width)
    runs = [*map(int, shape.attrib["rle"].split(","))]
    if sum(runs) != height * width or min(runs) < 0:
        raise ValueError("a mask's run lengths do not fill its box")
    patch = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
    return shapes.patch_label(name, patch, left, top, size)
