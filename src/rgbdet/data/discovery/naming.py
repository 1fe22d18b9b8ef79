"""What the names of files and folders say about their content.

A name here is a file's path inside the dataset, with forward slashes.
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Literal, TypeVar

T = TypeVar("T")
K = TypeVar("K")

Role = Literal["rgb", "depth", "mask", "preview", "16-bit"]
"""`16-bit` is a grey stream beside the RGB one, whose name does not say what it measures."""

RGB_WORDS = frozenset(
    {"rgb", "color", "colour", "colors"}
    | {"image", "images", "img", "imgs", "jpegimages", "pngimages"}
)
DEPTH_WORDS = frozenset({"depth", "depths", "depthmap", "depthmaps", "depthimage", "depthimages"})
MASK_WORDS = frozenset(
    {"mask", "masks", "instance", "instances", "segmentation", "segmentationobject"}
    | {"segmentationclass", "pedmasks", "label", "labels"}
    | {"segmentationclassnpy", "segmentationobjectnpy", "seg"}
)
PREVIEW_WORDS = frozenset(
    {"vis", "viz", "preview", "previews", "colormap", "colorized", "colored", "coloured", "jet"}
)
OVERLAY_WORDS = frozenset({"vis", "viz", "preview", "previews", "overlay", "overlays"})
# `no_mask` and `with_depth` say what the images show or come with, not what they are.
DESCRIBING_WORDS = frozenset({"no", "non", "not", "with", "without", "has", "wearing"})
SPLITS = {
    "train": "train",
    "training": "train",
    "trainval": "trainval",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}

_WORD = re.compile(r"[^\W\d_]+|\d+")
_NUMBER = re.compile(r"\d+")
_NDDS_EXTRAS = re.compile(r"\d\.(cs|is|micon)$")
ROBOFLOW_SUFFIX = re.compile(r"_(jpe?g|png|bmp)\.rf\.\w+$", re.IGNORECASE)
UPLOAD_PREFIX = re.compile(r"^(\d+-)??[0-9a-f]{8}((-[0-9a-f]{4}){3}-[0-9a-f]{12})?(-|__?)(?=.)")
"""The hash or UUID that Label Studio and other tools put before an uploaded file's name."""


def fold(name: str) -> str:
    """A path with normalised slashes, letter case and accents."""
    name = name.replace("\\", "/").casefold()
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def steps(written: str) -> list[str]:
    """The case-folded parts of a path that a label file gives, without `.` and `..`."""
    return [step for step in fold(written).split("/") if step not in ("", ".", "..")]


def parts(name: str) -> tuple[str, str, str]:
    """Folder, stem and lower-case suffix."""
    folder, _, base = name.rpartition("/")
    stem, dot, suffix = base.rpartition(".")
    return (folder, stem, f".{suffix.lower()}") if dot else (folder, base, "")


def words(text: str) -> list[str]:
    """Runs of letters and runs of digits, without the suffix that Roboflow adds to a stem."""
    plain = ROBOFLOW_SUFFIX.sub("", fold(text))
    return _WORD.findall(plain.replace("distance_to_image_plane", "depth"))  # Isaac's name for it.


def own_words(name: str) -> list[str]:
    """The words of a stem, without numbers and words for RGB."""
    return [word for word in words(parts(name)[1]) if not word.isdigit() and word not in RGB_WORDS]


def stream(name: str) -> str:
    """What the names of one stream's files share: all but their numbers."""
    return _NUMBER.sub("#", name)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def prefer(candidates: list[T], *tests: Callable[[T], bool]) -> list[T]:
    """Narrow them by each test in turn, unless none would be left."""
    for test in tests if len(candidates) > 1 else ():
        candidates = list(filter(test, candidates)) or candidates
    return candidates


def _role_of(found: list[str], mask_words: frozenset[str]) -> Role | None:
    if not DESCRIBING_WORDS.isdisjoint(found):
        found = [word for before, word in pairwise(["", *found]) if before not in DESCRIBING_WORDS]
    if not DEPTH_WORDS.isdisjoint(found):
        return "depth" if PREVIEW_WORDS.isdisjoint(found) else "preview"
    if not mask_words.isdisjoint(found):
        return "mask" if OVERLAY_WORDS.isdisjoint(found) else "preview"
    if found == ["confidence"]:
        return "preview"
    return None if RGB_WORDS.isdisjoint(found) else "rgb"


def only_says_depth(folder: str) -> bool:
    """Whether a part of the path is `depth`, `depth_2` or the like, with no word of its own."""
    steps = ([w for w in words(step) if not w.isdigit()] for step in folder.split("/"))
    return any(step and DEPTH_WORDS.issuperset(step) for step in steps)


@lru_cache(maxsize=4096)
def _folder_role(folder: str) -> Role | None:
    roles = (_role_of(words(part), MASK_WORDS) for part in reversed(folder.split("/")))
    return next((role for role in roles if role), None)


def role(name: str) -> Role:
    """By the stem, else by the innermost folder that says. `depth/img_1.png` is still depth."""
    folder, stem, suffix = parts(name)
    if _NDDS_EXTRAS.search(stem):
        return "preview"
    found = [word for word in words(stem) if not word.isdigit()]
    # A photo may well show a mask or a label; `x_mask.png` ends with the word.
    masks = MASK_WORDS if suffix == ".png" else frozenset()
    own, around = _role_of(found, masks.intersection(found[-1:])), _folder_role(folder)
    if around == "mask" and suffix in (".jpg", ".jpeg"):
        around = None
    if own == "rgb" and around == "depth" and suffix in (".jpg", ".jpeg"):
        return own
    return (own if own != "rgb" else None) or around or "rgb"


def depth_names(names: list[str]) -> list[str]:
    """Those that are named as depth, or else all."""
    return prefer(names, lambda name: role(name) == "depth")


@lru_cache(maxsize=4096)
def split_in(text: str) -> str | None:
    """The split that a folder's path or a label file's stem names; the innermost one wins."""
    return next((SPLITS[word] for word in reversed(words(text)) if word in SPLITS), None)


def split_of(name: str) -> str | None:
    """The split that a file's folders name."""
    return split_in(parts(name)[0])


def split_of_labels(name: str) -> str | None:
    """The split of a label file for many images, by its stem or else its folder."""
    return split_in(parts(name)[1]) or split_of(name)


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key under which frame 9 comes before frame 10."""
    return [
        (len(word.lstrip("0")), word.lstrip("0")) if word.isdigit() else (99, word)
        for word in _WORD.findall(fold(name))
    ]
