"""Small copies of large frames, so that training decodes each once and not in every epoch."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.base.version import ARITHMETIC
from rgbdet.data.checks.frame_stats import FrameStats
from rgbdet.data.frames.frame import Frame
from rgbdet.data.loading.resizing import resize_image
from rgbdet.storage.cache import ArrayCache, fingerprint, stamp
from rgbdet.structures import DepthMap, Size

LARGE = 1 << 19
"""A frame with fewer pixels is decoded about as quickly as its copy would be read."""


def downscaled_image(frame: Frame, stats: FrameStats, size: Size) -> np.ndarray:
    """A large image at `size`, and any other as it is."""
    if math.prod(stats.size) <= max(LARGE, math.prod(size)):
        return frame.load_image()[0]
    path = frame.image.path
    return _cached(lambda: resize_image(frame.load_image()[0], size), path, stats.digest, size)


def downscaled_depth(frame: Frame, stats: FrameStats, short_side: int | None) -> DepthMap | None:
    """Its depth `within` that short side. None where it has none, or only holes."""
    if (known := stats.depth) is None or frame.depth is None:
        return None
    path = frame.depth.path

    def read() -> DepthMap:
        if (depth := stats.depth_of(frame)) is None:
            raise RgbdetError(path, "its depth is gone", "Put the file back as it was.")
        return depth.within(short_side)

    if math.prod(known.size) <= LARGE or short_side is None or min(known.size) <= short_side:
        return read()
    values = _cached(lambda: read().values, path, known.digest, stats.size, short_side)
    camera = known.camera and known.camera.at(values.shape)
    return DepthMap(values, known.kind, camera, known.unit, known.estimated)


def _cached(compute: Callable[[], np.ndarray], path: Path, *content: object) -> np.ndarray:
    # With the stamp, a file that changed after it was checked is not cached under its old digest.
    key = fingerprint(ARITHMETIC, stamp([path]), *content)
    return ArrayCache.named("frames").fetch(key, compute)
