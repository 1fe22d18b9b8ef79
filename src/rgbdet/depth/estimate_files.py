"""Files of estimated depth, which state their own unit so that they cannot be misread."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from rgbdet.storage.files import replacing
from rgbdet.structures import DepthMap

STATEMENT = "rgbdet estimated depth, unit {};"
# Both formats put the statement before the pixels.
HEAD_BYTES = 1024
TOP = 65000
UNITS = 0.001, 0.01, 0.1


def embedded_unit(path: Path) -> str | None:
    with path.open("rb") as file:
        found = re.search(STATEMENT.format(r"([\w.]+)").encode(), file.read(HEAD_BYTES))
    return found[1].decode() if found else None


def write_estimate(path: Path, depth: DepthMap) -> None:
    """A float TIFF, or a 16-bit PNG: in millimetres wherever they fit, as most tools expect."""
    import tifffile
    from PIL import Image, PngImagePlugin

    relative, farthest = depth.kind == "relative", float(depth.values.max())
    with replacing(path) as scratch:
        if path.suffix == ".tiff":
            statement = STATEMENT.format("relative" if relative else "m")
            tifffile.imwrite(scratch, depth.values, description=statement, metadata=None)
            return
        fitting = next((unit for unit in UNITS if farthest / unit <= TOP), UNITS[-1])
        unit = max(farthest, 1e-9) / TOP if relative else fitting
        stored = (depth.values / unit).round().clip(depth.known, TOP).astype(np.uint16)
        notes = PngImagePlugin.PngInfo()
        notes.add_text("Description", STATEMENT.format("relative" if relative else unit))
        Image.fromarray(stored).save(scratch, pnginfo=notes, compress_level=1)
