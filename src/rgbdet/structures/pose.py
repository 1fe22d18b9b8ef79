"""A rigid transform."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True, eq=False)
class Pose:
    """matrix: (4, 4). A camera's takes points from its optical frame to the robot's frame."""

    matrix: np.ndarray

    @classmethod
    def of(cls, translation: Sequence[float] | np.ndarray, turn: np.ndarray) -> Pose:
        """turn: a (3, 3) rotation, a rotation vector, or a quaternion as x, y, z, w."""
        if turn.size == 4:
            sine = math.hypot(*turn[:3])
            turn = turn[:3] * (sine and 2 * math.atan2(sine, turn[3]) / sine)
        matrix = np.eye(4)
        matrix[:3, :3] = cv2.Rodrigues(turn)[0] if turn.size == 3 else turn
        matrix[:3, 3] = translation
        return cls(matrix)

    @property
    def rotation(self) -> np.ndarray:
        return self.matrix[:3, :3]

    @property
    def translation(self) -> np.ndarray:
        return self.matrix[:3, 3]

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Of (..., 3) points."""
        return points @ self.rotation.T + self.translation

    def interpolate(self, other: Pose, share: float) -> Pose:
        """That share of the way to `other`, in a straight line and turning evenly."""
        turn = cv2.Rodrigues(share * cv2.Rodrigues(self.rotation.T @ other.rotation)[0])[0]
        translation = (1 - share) * self.translation + share * other.translation
        return Pose.of(translation, self.rotation @ turn)
