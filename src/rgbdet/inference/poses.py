"""The camera's pose in the robot's frame, fixed or for each frame, as robot software writes it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery.naming import natural
from rgbdet.progress import note
from rgbdet.storage.arrays import as_array
from rgbdet.storage.files import MAX_LABEL_BYTES, parsing, read_json, read_text, read_yaml
from rgbdet.structures import Pose

PoseLike = Any
"""A file, a 4x4 matrix, a dict or a ROS message; or a sequence of those, one for each frame."""

CURE = (
    "Give a 4x4 matrix from the camera to the robot in metres, {translation: {x, y, z}, "
    "rotation: {x, y, z, w}}, or a TUM trajectory."
)
WRAPPERS = ("transform", "pose", "transformation", "matrix", "poses", "camera_to_robot")
TRANSLATIONS = ("translation", "position")
ROTATIONS = ("rotation", "orientation", "quaternion", "quaternion_xyzw", "quaternion_wxyz")
RIGID = 0.01
"""How far from a rotation rounded numbers may be."""
MAX_GAP_S, MAX_OVERHANG_S = 1.0, 0.02


@dataclass(frozen=True, eq=False)
class Poses:
    """matrices: (N, 4, 4). times: (N,) seconds, if stated. fixed: one pose serves all frames."""

    where: str
    matrices: np.ndarray
    fixed: bool
    times: np.ndarray | None = None

    def require_count(self, frames: int | None) -> None:
        if not self.fixed and frames not in (None, len(self.matrices)):
            raise RgbdetError(
                self.where,
                f"it has {len(self.matrices)} poses for {frames} frames",
                "Give one pose, or one for each frame. A TUM trajectory is matched by time only "
                "to a bag, or to images that are named by their time in seconds.",
            )

    def of_frame(self, number: int, time: float | None = None) -> Pose:
        """At `time` if that and the poses' times are known, else by the frame's number from 0."""
        if self.fixed:
            return Pose(self.matrices[0])
        if time is not None and self.times is not None:
            return self._at(time, self.times)
        if number >= len(self.matrices):
            cause = f"the poses end before frame {number}"
            raise RgbdetError(self.where, cause, "Give one for each frame.")
        return Pose(self.matrices[number])

    def _at(self, time: float, times: np.ndarray) -> Pose:
        after = int(np.clip(times.searchsorted(time), 1, len(times) - 1))
        (start, end), pair = times[after - 1 : after + 1], self.matrices[after - 1 : after + 1]
        bracketed = start <= time <= end and end - start <= MAX_GAP_S
        if not bracketed and min(abs(time - start), abs(time - end)) > MAX_OVERHANG_S:
            raise RgbdetError(
                self.where,
                f"it has no pose near {time:.3f} s (it spans {times[0]:.3f} to {times[-1]:.3f})",
                "Give a trajectory of these frames, on their clock.",
            )
        share = float(np.clip((time - start) / (end - start), 0, 1))
        return Pose(pair[0]).interpolate(Pose(pair[1]), share)


def time_in_name(name: str) -> float | None:
    """Seconds, of an image named as TUM's `1305031102.175304.png` or by ROS's nanoseconds."""
    stem = re.sub(r"\.[A-Za-z]\w*$", "", Path(name).name)
    if re.fullmatch(r"\d{19}", stem):
        return int(stem) / 1e9
    return float(stem) if re.fullmatch(r"\d+\.\d+", stem) else None


def read_poses(source: PoseLike) -> Poses:
    if isinstance(source, Poses):
        return source
    where, times = str(source) if isinstance(source, str | PathLike) else "pose", None
    with parsing(where, "a camera's pose", CURE):
        if isinstance(source, str | PathLike):
            source, times = _read(Path(source))
        matrices = _matrices(source)
        stack = _rigid(matrices.reshape(-1, 4, 4))
    return Poses(where, stack, len(stack) == 1, times if len(stack) > 1 else None)


def read_pose(source: PoseLike) -> Pose:
    """That of one frame."""
    (poses := read_poses(source)).require_count(1)
    return poses.of_frame(0)


def _read(path: Path) -> tuple[Any, np.ndarray | None]:
    """What a file or a folder of files holds, and its times."""
    if path.is_dir():
        names = sorted((p.name for p in path.glob("[!.]*") if p.is_file()), key=natural)
        return [path / name for name in [n for n in names if "pose" in n.lower()] or names], None
    if (suffix := path.suffix.lower()) == ".npy":
        return np.load(path, allow_pickle=False), None
    if suffix in (".json", ".yaml", ".yml"):
        document = read_json(path) if suffix == ".json" else read_yaml(path)
        child = document.get("child_frame_id") if isinstance(document, dict) else None
        if child and "optical" not in child:
            note(f"note: {path} places {child!r}, which is taken to have z forward and y down")
        return document, None
    lines = re.sub(r"#.*|[][,;]", " ", read_text(path, MAX_LABEL_BYTES)).splitlines()
    rows = [line.split() for line in lines if line.strip()]
    if len(set(map(len, rows))) != 1:
        raise ValueError("its lines must all hold equally many numbers")
    table = np.array(rows, float)
    if table.shape[1] == 8:
        if not (np.diff(table[:, 0]) > 0).all():
            raise ValueError("its times do not rise")
        return np.array([_from_quaternion(row[1:4], row[4:]) for row in table]), table[:, 0]
    if table.shape[1] == 4 and len(table) % 4 == 0:
        return table.reshape(-1, 4, 4), None
    return table, None


def _field(value: Any, *names: str) -> tuple[str, Any]:
    """The one of these keys or attributes that `value` has, or ("", None)."""
    mapping = isinstance(value, Mapping)
    present = [n for n in names if (n in value if mapping else hasattr(value, n))]
    if len(present) > 1:
        raise ValueError(f"it has both {present[0]} and {present[1]}")
    if not present:
        return "", None
    return present[0], value[present[0]] if mapping else getattr(value, present[0])


def _numbers(value: Any, names: str | tuple[str, ...]) -> np.ndarray | None:
    """These fields of `value`, if it has them all."""
    found = [_field(value, name)[1] for name in names]
    return None if any(number is None for number in found) else np.array(found, float)


def _matrices(value: Any) -> np.ndarray:
    """(4, 4) or (N, 4, 4)."""
    if isinstance(value, str | PathLike):
        return read_poses(value).matrices
    if isinstance(value, list | tuple) and not value:
        raise ValueError("it holds no pose")
    if isinstance(value, list | tuple) and not _is_numeric(value):
        return np.concatenate([_matrices(item).reshape(-1, 4, 4) for item in value])
    if isinstance(value, list | tuple) or hasattr(value, "shape"):
        return _from_array(as_array(value).astype(float))
    parent, child = _field(_field(value, "header")[1], "frame_id"), _field(value, "child_frame_id")
    if "optical" in (parent[1] or "") and "optical" not in (child[1] or ""):
        raise ValueError(f"it is a pose in the camera's frame {parent[1]}, not the camera's own")
    if (inner := _field(value, *WRAPPERS))[0]:
        return _matrices(inner[1])
    if (flat := _numbers(value, ("x", "y", "z", "qx", "qy", "qz", "qw"))) is not None:
        return _from_quaternion(flat[:3], flat[3:])
    (_, shift), (name, turn) = _field(value, *TRANSLATIONS), _field(value, *ROTATIONS)
    if shift is None or turn is None:
        raise ValueError("it lacks a translation or a rotation")
    xyz, xyzw = _numbers(shift, "xyz"), _numbers(turn, "xyzw")
    if xyzw is None and name.endswith(("xyzw", "wxyz")):
        xyzw = np.roll(np.array(turn, float), -name.endswith("wxyz"))
    if xyzw is None and np.size(turn) == 4:
        raise ValueError("w may be first or last, so call it quaternion_xyzw or quaternion_wxyz")
    if xyzw is None and np.size(turn) != 9:
        raise ValueError("its rotation is neither a quaternion nor a 3x3 matrix")
    xyz = np.array(shift if xyz is None else xyz, float).reshape(3)
    if xyzw is None:
        return _joined(xyz, np.array(turn, float).reshape(3, 3))
    return _from_quaternion(xyz, xyzw)


def _is_numeric(value: Any) -> bool:
    """Of nested lists. YAML gives numbers as text."""
    if isinstance(value, list | tuple):
        return all(map(_is_numeric, value))
    if isinstance(value, str):
        return bool(re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", value, re.IGNORECASE))
    return isinstance(value, int | float | np.number | np.ndarray)


def _from_array(array: np.ndarray) -> np.ndarray:
    if array.ndim in (1, 2) and array.shape[-1] in (12, 16):
        array = array.reshape(*array.shape[:-1], -1, 4)
    if array.ndim in (2, 3) and array.size and array.shape[-2:] in ((3, 4), (4, 4)):
        return array if array.shape[-2] == 4 else _joined(array[..., 3], array[..., :3])
    if array.shape[-1:] in ((6,), (7,)):
        raise ValueError(f"{array.shape[-1]} bare numbers do not say in which order they turn")
    raise ValueError(f"its numbers have the shape {array.shape}")


def _from_quaternion(translation: np.ndarray, xyzw: np.ndarray) -> np.ndarray:
    if not abs(np.linalg.norm(xyzw) - 1) < RIGID:
        raise ValueError("a quaternion's length is not 1")
    return Pose.of(translation, xyzw.reshape(4)).matrix


def _joined(translations: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    matrices = np.zeros((*rotations.shape[:-2], 4, 4))
    matrices[..., :3, :3], matrices[..., :3, 3], matrices[..., 3, 3] = rotations, translations, 1
    return matrices


def _rigid(matrices: np.ndarray) -> np.ndarray:
    """The nearest rigid transforms, where these are off by no more than rounding."""
    if not np.isfinite(matrices).all():
        raise ValueError("a number is not finite")
    if np.abs(matrices[:, 3] - (0, 0, 0, 1)).max() > 1e-6:
        raise ValueError("a last row is not 0 0 0 1, so it may be transposed")
    left, scales, right = np.linalg.svd(matrices[:, :3, :3])
    if np.abs(scales - 1).max() > RIGID or (np.linalg.det(left @ right) < 0).any():
        raise ValueError("it is not rigid: it scales, shears or mirrors")
    return _joined(matrices[:, :3, 3], left @ right)
