"""Pascal VOC: an XML file an image, and lists of names in ImageSets/Main if there are splits."""

from __future__ import annotations

from dataclasses import replace
from xml.etree.ElementTree import Element

from rgbdet.data.discovery import naming
from rgbdet.data.readers.cvat import CVAT_ROOT
from rgbdet.data.readers.listing import FrameRecord, Label, Listing, ReadContext
from rgbdet.data.readers.shapes import rotated_box
from rgbdet.storage.files import parsing, read_text, read_xml

CURE = "Repair the file, or save it again from the labelling tool."
SIDES = "xmin", "ymin", "xmax", "ymax"


def read(context: ReadContext) -> Listing | None:
    tree = context.tree
    files = [name for name in tree.files([".xml"]) if not CVAT_ROOT.search(context.head(name))]
    pairs = context.pair_labels(files)
    if not pairs and not any("annotations" in name.lower() for name in files):
        return None
    images = {labels: image for image, labels in pairs.items()}
    records = []
    for name in files:
        with context.problems.catching():
            root = read_xml(path := tree.path(name))
            with parsing(path, "Pascal VOC XML", CURE):
                if root.tag != "annotation":
                    continue
                tree.claimed.add(name)
                # The file's own name goes first: <filename> goes stale when images are renamed.
                written = root.findtext("filename", "").strip()
                image = images.get(name) or tree.find_image(written, name, None)
                if image is None or pairs.setdefault(image, name) != name:
                    context.missing_image(name, written)
                    continue
                sides = (float(root.findtext(f"size/{n}") or 0) for n in ("height", "width"))
                record = context.record(image, name, sides)
                record.objects = [_label(element) for element in root.findall("object")]
                records.append(record)
    return Listing(_with_image_sets(context, records))


def _label(element: Element) -> Label:
    name = element.findtext("name", "").strip()
    box = element.find("bndbox")
    sides = [None if box is None else box.findtext(side) for side in SIDES]
    if not name or None in sides:
        raise ValueError("an object lacks its name or bndbox")
    left, top, right, bottom = (float(side or "") for side in sides)
    difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    # CVAT stores a rotated rectangle upright, with its angle among the attributes.
    degrees = float(element.findtext("attributes/attribute[name='rotation']/value") or 0)
    # VOC numbers pixels from 1 and includes both ends.
    corners = rotated_box((left - 1, top - 1, right, bottom), degrees)
    return Label(name, corners, difficult=difficult)


def _with_image_sets(context: ReadContext, records: list[FrameRecord]) -> list[FrameRecord]:
    by_stem: dict[tuple[str, str], FrameRecord] = {}
    for record in records:
        folder, stem, _ = naming.parts(naming.fold(record.name))
        by_stem[folder.rpartition("/")[0], stem] = record
    sets: dict[str, dict[str, str]] = {}
    for name in context.tree.files([".txt"]):
        folder, stem, _ = naming.parts(naming.fold(name))
        home, found, below = f"/{folder}".partition("/imagesets")
        if found and below in ("", "/main") and stem in naming.SPLITS:
            sets.setdefault(home[1:], {})[naming.SPLITS[stem]] = name

    listed = []
    for home, files in sets.items():
        if (both := files.pop("trainval", None)) and not files.keys() >= {"train", "val"}:
            files = {"train": both} | {k: v for k, v in files.items() if k == "test"}
        for split, name in files.items():
            lines = [line.strip() for line in read_text(context.tree.path(name)).splitlines()]
            found_entries = [
                by_stem.get((home, line)) or by_stem.get((home, naming.parts(line)[1]))
                for line in map(naming.fold, filter(None, lines))
            ]
            listed += [replace(record, split=split) for record in found_entries if record]
            if missing := found_entries.count(None):
                cause = f"{missing} of its names have no image with labels"
                context.problems.warn(context.tree.path(name), cause, "They are left out.")
    if listed:
        unlisted = {record.name for record in records} - {record.name for record in listed}
        context.leave_out(unlisted, "in no list of ImageSets")
    return listed or records
