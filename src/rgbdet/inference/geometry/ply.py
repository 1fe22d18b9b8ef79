"""Writing points as a binary PLY file."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from rgbdet.storage.files import replacing


def write_ply(path: Path, points: np.ndarray, colours: np.ndarray | None) -> None:
    """points: (N, 3) metres. colours: (N, 3) uint8 RGB."""
    lines = [
        "ply",
        "format binary_little_endian 1.0",
        "comment metres in the camera's frame: x right, y down, z forward",
        f"element vertex {len(points)}",
        *(f"property float {name}" for name in "xyz"),
    ]
    rows = np.ascontiguousarray(points, "<f4").view(np.uint8)
    if colours is not None:
        lines += [f"property uchar {name}" for name in ("red", "green", "blue")]
        rows = np.hstack([rows, colours])
    with replacing(path) as scratch:
        scratch.write_bytes("\n".join([*lines, "end_header\n"]).encode() + rows.tobytes())
