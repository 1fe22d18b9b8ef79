"""Which pictures are colour images, where a word in their path says mask or depth."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery import naming
from rgbdet.data.frames.images import open_picture

ROWS_TESTED = 128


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
    stems = {naming.parts(name)[1] for name, role in roles.items() if role == "colour"}
    for (role, folder, _, by_stem), own in groups.items():
        ends = {own[0], own[-1]}
        # Coloured depth looks like a photo too. It lies in `depth/`, or has its image's name.
        if role == "depth" and (
            by_stem or naming.only_says_depth(folder) or naming.parts(own[0])[1] in stems
        ):
            continue
        if all(_is_photo(root / name, grey=role == "mask") for name in ends):
            roles |= dict.fromkeys(own, "colour")
    return roles


def _is_photo(path: Path, grey: bool) -> bool:
    """A mask is flat patches, mostly on black. `grey`: whether a grey picture can be a photo."""
    try:
        with open_picture(path) as picture:
            if picture.mode not in ("RGB", "RGBA", "L" if grey else "RGB"):
                return False
            pixels = np.asarray(picture.convert("RGB"))[:: picture.height // ROWS_TESTED + 1]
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
