"""Which image files are RGB images, where a word in their path says mask or depth."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery import naming
from rgbdet.data.frames.images import IMAGE_SUFFIXES, open_image

ROWS_TESTED, STREAMS_PROBED = 128, 64
# These mean depth only where the files have 16 bits and stand beside RGB images.
SHORT_DEPTH_WORDS = frozenset({"d", "z", "dep", "dpt", "dist", "distance", "range"})


def find_roles(root: Path, names: list[str]) -> dict[str, naming.Role]:
    """By name, but for photos: `mask/` may be a class of faces, and `depth_cam/` a recording.

    Two files of each folder are looked at.
    """
    roles = {name: naming.role(name) for name in names}
    groups = defaultdict(list)
    for name, role in roles.items():
        if role in ("mask", "depth"):
            folder, stem, suffix = naming.parts(name)
            groups[role, folder, suffix, naming.role(stem + suffix) == role].append(name)
    stems = {naming.parts(name)[1] for name, role in roles.items() if role == "rgb"}
    for (role, folder, _, by_stem), own in groups.items():
        ends = {own[0], own[-1]}
        # Coloured depth looks like a photo too. It lies in `depth/`, or has its image's name.
        if role == "depth" and (
            by_stem or naming.only_says_depth(folder) or naming.parts(own[0])[1] in stems
        ):
            continue
        if all(_is_photo(root / name, grey=role == "mask") for name in ends):
            roles |= dict.fromkeys(own, "rgb")
    return roles if "depth" in roles.values() else roles | _unnamed_streams(root, roles)


def bit_depth(path: Path) -> Literal["8-bit", "deep grey", "other"]:
    """From an image file's header. Deep grey is one channel of 16 or 32 bits."""
    if path.suffix.lower() in IMAGE_SUFFIXES:
        with suppress(RgbdetError), open_image(path) as image:
            if image.mode[0] in "IF":
                return "deep grey"
            return "other" if ";16" in str(image.tile) else "8-bit"
    return "other"


def _unnamed_streams(root: Path, roles: dict[str, naming.Role]) -> dict[str, naming.Role]:
    """16-bit grey streams whose files have the numbers of an 8-bit stream's."""
    streams = naming.grouped((n for n, role in roles.items() if role == "rgb"), naming.stream)
    if not 1 < len(streams) <= STREAMS_PROBED:
        return {}

    def numbers(name: str) -> tuple[int, ...]:
        return tuple(int(word) for word in naming.words(name) if word.isdecimal())[-1:]

    deep = {key for key, names in streams.items() if bit_depth(root / names[0]) == "deep grey"}
    known = {numbers(n) for key in streams.keys() - deep for n in streams[key]} if deep else set()
    found: dict[str, naming.Role] = {}
    for names in (streams[key] for key in deep):
        words = naming.words("/".join(names[0].rpartition(".")[0].split("/")[-2:]))
        short = SHORT_DEPTH_WORDS.intersection(words)
        paired = sum(numbers(name) in known for name in names) > min(len(names), len(known)) / 2
        if paired and (short or naming.RGB_WORDS.isdisjoint(words)):
            found |= dict.fromkeys(names, "depth" if short else "16-bit")
    return found


def _is_photo(path: Path, grey: bool) -> bool:
    """A mask is flat patches, mostly on black. `grey`: whether a grey image can be a photo."""
    try:
        with open_image(path) as image:
            if image.mode not in ("RGB", "RGBA", "L" if grey else "RGB"):
                return False
            pixels = np.asarray(image.convert("RGB"))[:: image.height // ROWS_TESTED + 1]
    except RgbdetError:
        return False  # Whatever reads it reports the damage.
    if not grey and not np.ptp(pixels, axis=2).any():
        return False
    colours = pixels @ np.array([1 << 16, 1 << 8, 1])
    flat = np.count_nonzero(colours[:, 1:] == colours[:, :-1]) / colours.size
    black = np.mean(colours == 0)
    if flat < 0.3 or black > 0.02:
        return flat < 0.3
    return flat < 0.9 and len(np.unique(colours)) > 32
