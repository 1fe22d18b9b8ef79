"""From stored numbers to metres."""

from __future__ import annotations

import math

import numpy as np

from rgbdet.base.errors import RgbdetError, suggest
from rgbdet.structures import DepthMap

METRES_PER_UNIT = {"mm": 0.001, "cm": 0.01, "m": 1.0, "tum": 1 / 5000, "kitti": 1 / 256}
UNIT_NAMES = (*METRES_PER_UNIT, "sunrgbd", "relative")
SPELLINGS = {"millimetres": "mm", "millimeters": "mm", "metres": "m", "meters": "m"}

# Medians in metres that a real scene can have. A named unit gets more trust than a default.
PLAUSIBLE_BY_DEFAULT, PLAUSIBLE_IF_NAMED = (0.05, 150.0), (0.005, 1000.0)
# What sensors and renderers write for "too far": the tops of uint16 and float16, and 1e10 or so.
SATURATED, BEYOND_ANY_SCENE = 65535, 1e7
SUNRGBD_FARTHEST = 8.0

Unit = str | float | None


def parse_unit(unit: Unit) -> Unit:
    """One of UNIT_NAMES, a positive number of metres, or None."""
    if unit is None:
        return None
    name = SPELLINGS.get(str(unit).lower(), str(unit).lower())
    if name in UNIT_NAMES:
        return name
    try:
        top, _, bottom = name.partition("/")
        number = float(top) / float(bottom or 1)
    except (ValueError, ZeroDivisionError):
        number = math.nan
    if not 0 < number < math.inf:
        raise RgbdetError(
            "--depth-unit",
            f"unknown value {unit!r}",
            f"Give metres per stored unit, such as 0.0001, or a name. {suggest(name, UNIT_NAMES)}",
        )
    return number


def interpret(stored: np.ndarray, unit: Unit, where: str) -> DepthMap:
    """Depth from one channel (H, W). Integers are millimetres, floats metres, 8 bits relative."""
    named = parse_unit(unit)
    integers = stored.dtype.kind in "ui"
    unit = named or ("relative" if stored.itemsize == 1 else "mm" if integers else "m")

    real = (stored > 0) & (stored < _ceiling(stored.dtype, unit))
    if stored.itemsize > 2:
        real &= stored != SATURATED
    if unit == "sunrgbd":
        if stored.dtype != np.uint16:
            raise RgbdetError(where, "sunrgbd depth has 16 bits", "Name another --depth-unit.")
        stored = np.minimum((stored >> 3) | (stored << 13), int(SUNRGBD_FARTHEST * 1000))
    values = np.where(real, stored, 0).astype(np.float32)
    if unit == "relative":
        return DepthMap(values, "relative", unit="relative")

    scale = METRES_PER_UNIT.get(unit, 0.001) if isinstance(unit, str) else unit
    values *= np.float32(scale)
    described = unit if isinstance(unit, str) else f"{unit:g} m"
    depth = DepthMap(values, unit=described)
    low, high = PLAUSIBLE_BY_DEFAULT if named is None else PLAUSIBLE_IF_NAMED
    if (median := depth.median) and not low <= median <= high:
        raise RgbdetError(
            where,
            f"read in units of {described}, the median depth is {median:,.4g} m, which is absurd",
            "Name the unit with --depth-unit (in Python: unit=): mm, cm, m, relative, "
            "or metres per stored unit.",
        )
    return depth


def _ceiling(dtype: np.dtype, unit: Unit) -> float:
    if dtype.itemsize == 1 and unit == "relative":
        return 256  # Such a map was stretched to fit, so its top value is no saturation.
    return min(float((np.iinfo if dtype.kind in "ui" else np.finfo)(dtype).max), BEYOND_ANY_SCENE)
