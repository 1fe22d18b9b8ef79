"""One class under several spellings, and names that stand for no class."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict

from rgbdet.data.readers.listing import Listing
from rgbdet.structures import Category

RESERVED = frozenset({"__ignore__", "_background_", "__background__"})
"""LabelMe's and torchvision's names for what is no object."""


def visible(name: str) -> str:
    """The name as it looks on a screen, without stray spaces or invisible characters."""
    shown = (c for c in unicodedata.normalize("NFC", name) if unicodedata.category(c) != "Cf")
    return " ".join("".join(shown).split())


def class_key(name: str) -> str:
    """What spellings of one class share. The case of a single letter matters, as in OCR."""
    name = visible(name)
    return re.sub(r"(?<=[^\W_])[ _-](?=[^\W_])", " ", name.casefold()) if len(name) > 1 else name


def merge_spellings(listing: Listing, notes: list[str]) -> None:
    """Give each class its commonest spelling. Names that one class list tells apart stay apart."""
    used = Counter(label.category for record in listing.records for label in record.objects)
    declared = [category.name for category in listing.classes or ()]
    distinct = set()
    for names in listing.class_lists or [declared]:
        keys = Counter(map(class_key, set(map(visible, names))))
        distinct |= {key for key, count in keys.items() if count > 1}
    groups = defaultdict(list)
    for name in dict.fromkeys([*declared, *sorted(used)]):
        key = class_key(name)
        groups[key, visible(name) if key in distinct else ""].append(name)
    for key in sorted(distinct):
        twins = " and ".join(repr(name) for own, name in groups if own == key)
        notes.append(f"{twins} stand in one class list, so they are separate classes")

    renamed: dict[str, str] = {}
    for names in groups.values():
        if len(names) > 1:
            chosen = visible(max(names, key=used.__getitem__))
            renamed |= dict.fromkeys(names, chosen)
            notes.append(f"{' and '.join(map(repr, names))} are read as one class, {chosen!r}")
    if not renamed:
        return
    for record in listing.records:
        record.objects = [
            label._replace(category=renamed.get(label.category, label.category))
            for label in record.objects
        ]
    if listing.classes:
        ids: dict[str, int | str] = {}
        for category in listing.classes:
            ids.setdefault(renamed.get(category.name, category.name), category.id)
        listing.classes = [Category(id, name) for name, id in ids.items()]
