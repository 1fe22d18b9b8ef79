"""From stored numbers to metres."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from rgbdet.base.errors import RgbdetError, suggest
from rgbdet.structures import DepthMap

METRES_PER_UNIT = {"mm": 0.001, "cm": 0.01, "m": 1.0, "tum": 1 / 5000, "kitti": 1 / 256}
UNIT_NAMES = (*METRES_PER_UNIT, "sunrgbd", "relative")
SPELLINGS = {"millimetres": "mm", "millimeters": "mm", "metres": "m", "meters": "m"}

# Medians in metres that a real scene can have. A named unit gets more trust than a default.
PLAUSIBLE_BY_DEFAULT, PLAUSIBLE_IF_NAMED = (0.05, 150.0), (0.005, 1000.0)
# What sensors and renderers write for "too far": the tops of uint16 and float16, and 1e10 or so.
SATURATED, MAX_STORED_VALUE = 65535, 1e7
SUNRGBD_FARTHEST = 8.0

# Floats that would be nearer than this in a stated unit are in metres already.
NEAREST_SCALED_FLOATS = 0.15
UNIT_CURE = (
    "Name the unit with --depth-unit (in Python: unit=): mm, cm, m, relative, "
    "or metres per stored unit."
)

Unit = str | float | None


@dataclass(frozen=True)
class DepthScale:
    """A scale in a camera file. units: what it may mean, as names or metres per stored unit."""

    statement: str
    units: tuple[str | float, ...]


@dataclass(frozen=True)
class UnitHints:
    """All that is known of a depth file's unit, the strongest first.

    given: by the user. scale, format: stated by the frame's camera file, and by its dataset.
    given_in_training, of_training_set: the same, for the training frames of the model.
    """

    given: Unit = None
    scale: DepthScale | None = None
    format: Unit = None
    given_in_training: Unit = None
    of_training_set: Unit = None


UnitLike = Unit | UnitHints


def as_hints(unit: UnitLike) -> UnitHints:
    return unit if isinstance(unit, UnitHints) else UnitHints(unit)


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


def interpret(stored: np.ndarray, unit: UnitLike, where: str) -> DepthMap:
    """Depth from one channel (H, W). Integers are millimetres, floats metres, 8 bits relative."""
    hints = as_hints(unit)
    given, trained = parse_unit(hints.given), parse_unit(hints.given_in_training)
    scale = hints.scale or _as_scale(hints.format)
    units = _fitting(scale, stored)
    stated = units[0] if len(units) == 1 else None
    if scale and len(units) > 1 and not (given or trained):
        meanings = " or ".join(f"{unit:g}" for unit in units)
        cause = f"{scale.statement} may mean {meanings} metres per stored unit"
        raise RgbdetError(where, cause, UNIT_CURE)
    # A statement that the user overruled in training stays overruled.
    own = None if trained and stated == hints.of_training_set else stated
    named = given or own or trained
    if not named and (usual := _fitting(_as_scale(hints.of_training_set), stored)):
        # SUN RGB-D's lowest three bits are zero up to 8 m, which tells it from millimetres.
        plain = usual[0] == "sunrgbd" and (
            stored.dtype != np.uint16 or (stored & 7 > 0).mean() > 0.5
        )
        named = None if plain else usual[0]
    source = f", as {scale.statement} states" if scale and own and not given else ""
    return replace(_in_unit(stored, named, where, source), dataset_unit=stated)


def _as_scale(unit: Unit) -> DepthScale | None:
    return DepthScale("its format", (unit,)) if unit else None


def _metres(unit: str | float) -> float:
    return METRES_PER_UNIT.get(unit, 0.001) if isinstance(unit, str) else unit


def _fitting(scale: DepthScale | None, stored: np.ndarray) -> list[str | float]:
    """The meanings of a stated scale that suit these numbers.

    A scale describes a sensor's raw output, and not a copy in 8 bits or one converted to metres.
    """
    if scale is None or stored.itemsize == 1:
        return []
    floats = stored.dtype.kind == "f"
    if len(scale.units) == 1 and not floats:
        return list(scale.units)
    if not len(known := _some_known(stored)):
        return list(scale.units[:1])
    median, (low, high) = float(np.median(known)), PLAUSIBLE_BY_DEFAULT
    if floats and median <= high:
        return [u for u in scale.units if median * _metres(u) >= NEAREST_SCALED_FLOATS]
    return [u for u in scale.units if low <= median * _metres(u) <= high] or list(scale.units)


def _some_known(stored: np.ndarray) -> np.ndarray:
    known = stored[(stored > 0) & (stored < _ceiling(stored.dtype, None))]
    return known[:: len(known) // 4000 + 1].astype(float)


def _normalised(stored: np.ndarray) -> bool:
    """Whether floats were stretched to end at 1, or are 8- or 16-bit levels over their top."""
    if (stored[::8, ::8] > 1.001).any() and np.isfinite(stored[::8, ::8]).all():
        return False
    finite, known = stored[np.isfinite(stored)], _some_known(stored)
    if not len(known) or finite.max() > 1 + 1e-6:
        return False
    precision = max(float(np.finfo(stored.dtype).eps), float(np.finfo(np.float32).eps))

    def whole(levels: int) -> bool:
        tolerance = precision * levels
        return tolerance < 1 and np.abs(known * levels - (known * levels).round()).max() < tolerance

    # A sensor's millimetres, divided by 1000, can end at 1 m too.
    if known.min() >= PLAUSIBLE_BY_DEFAULT[0] and whole(1000) and precision < 1e-6:
        return False
    top = finite.max()
    stretched = top > 1 - 1e-6 and (finite.min() == 0 or (finite == top).mean() < 0.01)
    return bool(stretched or (np.ptp(known) > 0 and (whole(255) or whole(65535))))


def _in_unit(stored: np.ndarray, named: Unit, where: str, source: str) -> DepthMap:
    integers = stored.dtype.kind in "ui"
    relative = not named and (stored.itemsize == 1 if integers else _normalised(stored))
    unit = named or ("relative" if relative else "mm" if integers else "m")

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

    values *= np.float32(_metres(unit))
    described = unit if isinstance(unit, str) else f"{unit:g} m"
    depth = DepthMap(values, unit=described)
    low, high = PLAUSIBLE_BY_DEFAULT if named is None else PLAUSIBLE_IF_NAMED
    if (median := depth.median) and not low <= median <= high:
        cause = f"read in units of {described}{source}, the median depth is {median:,.4g} m"
        raise RgbdetError(where, f"{cause}, which is absurd", UNIT_CURE)
    return depth


def _ceiling(dtype: np.dtype, unit: Unit) -> float:
    if dtype.itemsize == 1 and unit == "relative":
        return 256  # Such a map was stretched to fit, so its top value is no saturation.
    return min(float((np.iinfo if dtype.kind in "ui" else np.finfo)(dtype).max), MAX_STORED_VALUE)
