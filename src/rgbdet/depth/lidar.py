"""KITTI's laser scans, seen from the left colour camera."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from rgbdet.depth.calibration.cameras import kitti_matrices
from rgbdet.storage.files import MAX_FRAME_BYTES, parsing, read_text, require_file
from rgbdet.structures import DepthMap, Size


def project_lidar(scan: Path, calibration: Path, size: Size) -> DepthMap:
    """Sparse depth at `size`. Where points share a pixel, the nearest one wins."""
    with parsing(calibration, "KITTI calibration"):
        table = kitti_matrices(read_text(calibration))
        camera, rectify, to_camera = (
            np.array(table[name], float).reshape(3, -1)
            for name in ("P2", "R0_rect", "Tr_velo_to_cam")
        )
    require_file(scan, MAX_FRAME_BYTES)
    with parsing(scan, "a Velodyne scan"):
        points = np.fromfile(scan, "<f4").reshape(-1, 4)[:, :3]
    points = (points @ to_camera[:, :3].T + to_camera[:, 3]) @ rectify.T
    points = points @ camera[:, :3].T + camera[:, 3]
    points = points[points[:, 2] > 0.1]
    x, y = np.rint(points[:, :2] / points[:, 2:]).astype(int).T
    seen = (x >= 0) & (x < size[1]) & (y >= 0) & (y < size[0])
    values = np.full(size, np.inf, np.float32)
    np.minimum.at(values, (y[seen], x[seen]), points[seen, 2].astype(np.float32))
    return DepthMap(np.nan_to_num(values, posinf=0), unit="m (lidar)")
