"""Named sets of classes, and the spellings that their data uses for them."""

from __future__ import annotations

import re
from collections.abc import Iterable

_SETS = {
    "sunrgbd-19": "bathtub bed bookshelf box chair counter desk door dresser garbage_bin lamp "
    "monitor night_stand pillow sink sofa table tv toilet",
    "sunrgbd-37": "wall floor cabinet bed chair sofa table door window bookshelf picture counter "
    "blinds desk shelves curtain dresser pillow mirror floor_mat clothes ceiling books fridge tv "
    "paper towel shower_curtain box whiteboard person night_stand toilet sink lamp bathtub bag",
}
CLASS_SETS = {name: classes.split() for name, classes in _SETS.items()}
SYNONYMS = {
    "shelf": "shelves",
    "bookshelves": "bookshelf",
    "television": "tv",
    "refrigerator": "fridge",
    "refridgerator": "fridge",
}


def _letters(name: str) -> str:
    letters = re.sub(r"[\W_]", "", name.partition(":")[0].casefold())
    return SYNONYMS.get(letters, letters)


def spellings(found: Iterable[str], wanted: list[str]) -> dict[str, str]:
    """Which of `wanted` each found name is, whatever its case, spaces or plural."""
    table: dict[str, str] = {}
    for name in wanted:
        letters = _letters(name)
        table |= dict.fromkeys((letters.removesuffix("s"), letters + "s", letters + "es"), name)
    table |= {_letters(name): name for name in wanted}
    return {name: table[_letters(name)] for name in found if _letters(name) in table}
