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


def read(search: ReadContext) -> Listing | None:
    tree = search.tree
    files = [name for name in tree.files([".xml"]) if not CVAT_ROOT.search(search.head(name))]
    pairs = search.pair_labels(files)
    if not pairs and not any("annotations" in name.lower() for name in files):
        return None
    images = {labels: image for image, labels in pairs.items()}
    entries = []
    for name in files:
        with search.problems.catching():
            root = read_xml(path := tree.path(name))
            with parsing(path, "Pascal VOC XML", CURE):
                if root.tag != "annotation":
                    continue
                tree.claimed.add(name)
                # The file's own name goes first: <filename> goes stale when images are renamed.
                written = root.findtext("filename", "").strip()
                image = images.get(name) or tree.find_image(written, name, None)
                if image is None or pairs.setdefault(image, name) != name:
                    search.missing_image(name, written)
                    continue
                sides = (float(root.findtext(f"size/{n}") or 0) for n in ("height", "width"))
                entry = search.entry(image, name, sides)
                entry.objects = [_label(element) for element in root.findall("object")]
                entries.append(entry)
    return Listing(_with_image_sets(search, entries))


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


def _with_image_sets(search: ReadContext, entries: list[FrameRecord]) -> list[FrameRecord]:
    by_stem: dict[tuple[str, str], FrameRecord] = {}
    for entry in entries:
        folder, stem, _ = naming.parts(naming.fold(entry.name))
        by_stem[folder.rpartition("/")[0], stem] = entry
    sets: dict[str, dict[str, str]] = {}
    for name in search.tree.files([".txt"]):
        folder, stem, _ = naming.parts(naming.fold(name))
        home, found, below = f"/{folder}".partition("/imagesets")
        if found and below in ("", "/main") and stem in naming.SPLITS:
            sets.setdefault(home[1:], {})[naming.SPLITS[stem]] = name

    listed = []
    for home, files in sets.items():
        if (both := files.pop("trainval", None)) and not files.keys() >= {"train", "val"}:
            files = {"train": both} | {k: v for k, v in files.items() if k == "test"}
        for split, name in files.items():
            lines = [line.strip() for line in read_text(search.tree.path(name)).splitlines()]
            found_entries = [
                by_stem.get((home, line)) or by_stem.get((home, naming.parts(line)[1]))
                for line in map(naming.fold, filter(None, lines))
            ]
            listed += [replace(entry, split=split) for entry in found_entries if entry]
            if missing := found_entries.count(None):
                cause = f"{missing} of its names have no image with labels"
                search.problems.warn(search.tree.path(name), cause, "They are left out.")
    if listed:
        unlisted = {entry.name for entry in entries} - {entry.name for entry in listed}
        search.leave_out(unlisted, "in no list of ImageSets")
    return listed or entries
