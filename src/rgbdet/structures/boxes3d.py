"""Oriented boxes in metres."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

import cv2
import numpy as np

from rgbdet.structures.pose import Pose

CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
EDGES = [(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]


@dataclass(frozen=True, eq=False)
class Boxes3D:
    """One box a row, NaN where it is unknown. Index it as an array.

    centres: (N, 3). sizes: (N, 3), the whole length along each of the box's own axes.
    rotations: (N, 3, 3) right-handed, whose columns are those axes.
    """

    centres: np.ndarray
    sizes: np.ndarray
    rotations: np.ndarray

    @classmethod
    def unknown(cls, count: int) -> Boxes3D:
        return cls(*(np.full((count, *shape), np.nan) for shape in ((3,), (3,), (3, 3))))

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, index: Any) -> Boxes3D:
        rows = np.atleast_1d(np.arange(len(self))[index])
        return Boxes3D(self.centres[rows], self.sizes[rows], self.rotations[rows])

    @property
    def known(self) -> np.ndarray:
        """(N,) bool."""
        return np.isfinite(self.centres).all(1)

    @property
    def corners(self) -> np.ndarray:
        """(N, 8, 3), joined by `EDGES`."""
        return CORNERS * self.sizes[:, None] @ self.rotations.swapaxes(1, 2) + self.centres[:, None]

    @property
    def quaternions(self) -> np.ndarray:
        """(N, 4) the rotations as x, y, z, w, which is ROS's order."""
        quaternions = np.full((len(self), 4), np.nan)
        for row in np.flatnonzero(self.known):
            half = cv2.Rodrigues(self.rotations[row])[0].ravel() / 2
            angle = np.linalg.norm(half)
            quaternions[row] = *half * np.sinc(angle / np.pi), np.cos(angle)
        return quaternions

    def moved(self, pose: Pose) -> Boxes3D:
        return Boxes3D(pose.apply(self.centres), self.sizes, pose.rotation @ self.rotations)

    def to_records(self) -> list[dict[str, Any] | None]:
        # Seven decimals keep a rotation orthonormal for libraries that check it.
        columns = self.centres.round(4), self.sizes.round(4), self.rotations.round(7)
        return [
            {"centre": centre.tolist(), "size": size.tolist(), "rotation": rotation.tolist()}
            if known
            else None
            for known, centre, size, rotation in zip(self.known, *columns, strict=True)
        ]
