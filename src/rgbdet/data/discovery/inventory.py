"""How each image file is used in a dataset's folder."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from rgbdet.data.discovery import naming
from rgbdet.data.discovery.tree import walk
from rgbdet.data.frames.images import IMAGE_SUFFIXES
from rgbdet.data.readers.listing import FrameRecord, ReadContext

UNREAD_SUFFIXES = (".avif", ".dng", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jxl", ".tga")
REASONS = {
    "rgb": "no labels were read for them",
    "depth": "named as depth, but used for no frame",
    "mask": "named as masks, but not the labels that were read",
    "16-bit": "16-bit grey beside the RGB images, but not named as depth",
    "preview": "named as previews or confidence maps",
}
NAMES_SHOWN = 3


@dataclass
class Inventory:
    """Image files by their use. The three counts and those passed over add up to `found`."""

    found: int = 0
    frames: int = 0
    depth: int = 0
    masks: int = 0
    passed_over: dict[str, list[str]] = field(default_factory=dict)

    def notes(self) -> list[str]:
        if not self.passed_over:
            return []
        passed = sum(map(len, self.passed_over.values()))
        total = (
            f"{self.found} images: {self.frames} frames, {self.depth} depth maps, "
            f"{self.masks} masks, {passed} passed over"
        )
        return [total, *(describe(reason, names) for reason, names in self.passed_over.items())]


def some_names(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more


def describe(reason: str, names: list[str]) -> str:
    return f"{len(names)} passed over ({reason}): {some_names(names)}"


def unused_images(context: ReadContext, records: list[FrameRecord]) -> dict[str, list[str]]:
    """The RGB images that are not frames, by the reason."""
    frames, unused = {record.name for record in records}, defaultdict(list)
    for name in context.tree.images():
        if name not in frames and name not in context.tree.claimed:
            unused[context.left_out.get(name, REASONS["rgb"])].append(name)
    return dict(unused)


def take_inventory(context: ReadContext, frames: set[str], depth: set[Path]) -> Inventory:
    """`frames` by name, and the `depth` files that they use."""
    tree, inventory, passed = context.tree, Inventory(), defaultdict(list)
    depth = {path.resolve() for path in depth}
    for name, role in tree.roles.items():
        if name in frames:
            inventory.frames += 1
        elif name in tree.claimed:
            inventory.masks += 1
        elif tree.path(name).resolve() in depth:
            inventory.depth += 1
        else:
            passed[context.left_out.get(name, REASONS[role])].append(name)
    for name in tree.files(UNREAD_SUFFIXES):
        passed[f"{naming.parts(name)[2]} is not read; save them as PNG or JPEG"].append(name)
    for folder in tree.outputs:
        for name in sorted(walk(tree.root, folder)):
            if naming.parts(name)[2] in IMAGE_SUFFIXES:
                passed["in a folder that rgbdet wrote"].append(name)
    inventory.passed_over = dict(passed)
    used = inventory.frames + inventory.depth + inventory.masks
    inventory.found = used + sum(map(len, passed.values()))
    return inventory
