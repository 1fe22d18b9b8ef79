"""Make3D: `img-NAME.jpg` with laser range in `depth_sph_corr-NAME.mat`. It labels no objects."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rgbdet.data.discovery import naming
from rgbdet.data.readers.listing import Listing, ReadContext
from rgbdet.data.readers.matlab import read_mat
from rgbdet.depth.units import interpret
from rgbdet.storage.files import parsing
from rgbdet.structures import DepthMap, Size
from rgbdet.structures.resampling import resize_nearest

PREFIX = "depth_sph_corr-"
LASER_LIMIT = 80.0


@dataclass(frozen=True, slots=True)
class _Range:
    path: Path
    size: Size

    def read(self) -> DepthMap:
        (grid,) = read_mat(self.path, "Position3DGrid")
        with parsing(self.path, "Make3D range", "Download it again."):
            metres = np.asarray(grid[..., 3], np.float32)
        metres[metres > LASER_LIMIT] = 0
        # The laser's grid has its own proportions. Stretch it to the image's, losing no sample.
        scale = min(1.0, max(metres.shape) / min(self.size))
        size = round(self.size[0] * scale), round(self.size[1] * scale)
        return interpret(resize_nearest(metres, size), "m", str(self.path))


def read(context: ReadContext) -> Listing | None:
    tree = context.tree
    stems = {naming.parts(name)[1]: name for name in tree.files([".mat"])}
    ranges = {s.replace(PREFIX, "img-", 1): n for s, n in stems.items() if s.startswith(PREFIX)}
    records = []
    for image in tree.files([".jpg"]):
        if name := ranges.get(naming.parts(image)[1]):
            with context.problems.catching():
                record = context.record(image)
                record.depth = _Range(tree.path(name), record.image_size())
                records.append(record)
    return Listing(records, own_depth=context.options.depth is None) if records else None
