"""Reading a depth file or array."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.depth.calibration.cameras import CameraLike, camera_for, read_rig
from rgbdet.depth.estimate_files import embedded_unit
from rgbdet.depth.registration import register_depth
from rgbdet.depth.units import UnitLike, as_hints, interpret
from rgbdet.storage.arrays import as_array, channels_last, read_array
from rgbdet.structures import DepthMap

DepthLike: TypeAlias = str | PathLike[str] | np.ndarray | DepthMap


def read_depth(
    source: DepthLike, unit: UnitLike = None, camera: CameraLike | None = None
) -> DepthMap:
    """Read depth. Its `.values` are (H, W) float32 metres, with 0 at holes.

    source: a PNG, TIFF, PGM, PFM, EXR, .npy, .npz, HDF5 or RealSense .raw file, or an array.
        Of four channels, the last.
    unit: metres per stored unit, or a name: mm, cm, m, tum, kitti, sunrgbd, relative. By default
        the `depth_scale` of `camera` holds. Without one, integers are millimetres, floats are
        metres, and 8-bit or normalised values are relative. A file of `rgbdet depth estimate`
        states its own unit, which always holds.
    camera: intrinsics, as a file, a 3x3 matrix or a Camera; they are scaled to the depth's size.
        Where the file shows that depth is still in its own camera's view, it is registered.
    """
    where = str(source) if isinstance(source, str | PathLike) else "depth"
    rig = None if camera is None else read_rig(camera)
    if rig and rig.scale:
        unit = replace(as_hints(unit), scale=rig.scale)
    if isinstance(source, DepthMap):
        depth = source
    elif isinstance(source, str | PathLike):
        stored, stated = read_array(Path(source)), embedded_unit(Path(source))
        depth = interpret(_one_channel(stored, where), stated or unit, where)
        depth = replace(depth, estimated=stated is not None)
    else:
        depth = interpret(_one_channel(channels_last(as_array(source)), where), unit, where)
    if rig is None:
        return depth
    rgb = rig.rgb_at(depth.size)
    own = None if depth.estimated or depth.camera else rig.depth_at(depth.size)
    if own and rgb.size and rig.needs_registering(depth.size, rgb.size):
        return register_depth(depth, own, rgb, rig.depth_to_rgb)
    return replace(depth, camera=camera_for(rgb, depth.size, camera))


def fourth_channel_is_depth(array: np.ndarray) -> bool:
    """Tell depth from transparency, which is constant, or fully on or off in most pixels."""
    if array.ndim != 3 or array.shape[2] != 4:
        return False
    channel = np.nan_to_num(array[..., 3])
    top = channel.max()
    between = (channel > 0) & (channel < top)
    if between.mean() > 0.3 or (array.itemsize > 1 and top not in (0, 1, 255, 65535)):
        return True
    # Depth that is clipped at the far end still has whole objects at several levels. Transparency
    # has them along edges, at one level, or beside a transparent background.
    inner = channel[cv2.erode(between.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)]
    return bool(inner.size > 0.01 * channel.size and np.ptp(inner) and (channel == 0).mean() < 0.1)


def _one_channel(array: np.ndarray, where: str) -> np.ndarray:
    if array.dtype.kind not in "uif" or array.ndim not in (2, 3) or not array.size:
        raise RgbdetError(
            where, f"{array.dtype} of shape {array.shape} is no depth map", "Give H x W numbers."
        )
    if array.ndim == 2:
        return array
    if fourth_channel_is_depth(array):
        return array[..., 3]
    others = range(1, 3 if array.shape[2] > 2 else 1)
    if all(np.array_equal(array[..., 0], array[..., n], equal_nan=True) for n in others):
        return array[..., 0]
    raise RgbdetError(
        where,
        "this is a colour picture, and a colour picture of depth holds no distances",
        "Use the sensor's own 16-bit or float file.",
    )
