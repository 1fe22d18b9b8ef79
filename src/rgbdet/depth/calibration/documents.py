"""A rig from a parsed calibration file, wherever in it the cameras stand."""

from __future__ import annotations

import contextlib
import re
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rgbdet.depth.calibration.devices import azure_kinect, oak, rigid
from rgbdet.depth.calibration.intrinsics import (
    Fields,
    from_fields,
    from_projection,
    from_unusual_fields,
    is_array,
    number,
    numbers,
    plain_key,
)
from rgbdet.depth.calibration.rig import Rig, Transform
from rgbdet.depth.units import METRES_PER_UNIT, SPELLINGS, DepthScale
from rgbdet.structures import Camera

RGB, DEPTH = "colou?r|rgb", "depth"
SCALE_KEY = re.compile(
    r"(png|integer|rgbd)?depth(map)?(scale|units?|factor|shift|unitscalefactor|scalefactor)"
    r"|factordepth"
)
# Metres per stored unit. Sensors' steps lie between these.
FINEST, COARSEST = 1e-5, 0.02
MAX_NODES, MAX_NESTING = 100_000, 4


class Node(NamedTuple):
    """One mapping of a document. path: the keys that lead to it. around: its parents' fields."""

    path: str
    fields: Fields
    around: Fields


def from_document(document: Any) -> Rig:
    nodes = _nodes(document)
    top = nodes[0].fields
    if "calibrationinformation" in top:
        rig = azure_kinect(top["calibrationinformation"])
    elif "cameradata" in top:
        rig = oak(top)
    else:
        rig = _from_nodes(nodes)
    rig = replace(rig, scale=_scale(nodes), registered=_flag(top, "depthregistered"))
    if rig.registered is False and not rig.depth:
        raise ValueError("it says that depth is not registered, but has no usable depth camera")
    return rig.undistorted() if _flag(top, "rectified") else rig


def _nodes(document: Any) -> list[Node]:
    """Outermost first. Flat keys such as `K_depth` and `color_fx` are grouped by their camera."""
    if not isinstance(document, dict):
        raise ValueError("no focal length in it")
    nodes: list[Node] = []
    pending: deque[tuple[tuple[str, ...], Any, Fields]] = deque([((), document, {})])
    while pending:
        path, value, around = pending.popleft()
        if len(nodes) + len(pending) > MAX_NODES:
            raise ValueError("it has too many entries")
        if isinstance(value, list):
            children: list[tuple[Any, Any]] = list(enumerate(value))
        else:
            fields = {plain_key(key): entry for key, entry in value.items()}
            nodes.append(Node("/".join(path), fields, around))
            children, around = list(fields.items()), around | fields
            for stream, pattern in (("color", RGB), ("depth", DEPTH)):
                own = {
                    re.sub(pattern, "", k): v for k, v in fields.items() if re.search(pattern, k)
                }
                own = {k: v for k, v in own.items() if not isinstance(v, dict) or "data" in v}
                nodes += [Node("/".join((*path, stream)), own, around)] if own else []
        if len(path) < MAX_NESTING:
            pending += [
                ((*path, str(k)), v, around) for k, v in children if isinstance(v, dict | list)
            ]
    return nodes


def _from_nodes(nodes: list[Node], read: Callable[..., Camera | None] = from_fields) -> Rig:
    def of_depth(node: Node) -> bool:
        return bool(re.search(DEPTH, node.path)) and not re.search(RGB, node.path)

    def cameras(among: list[Node]) -> dict[Camera, Node]:
        found = [(read(node.fields, node.around), node) for node in among]
        return {camera: node for camera, node in reversed(found) if camera}

    rgb = (
        cameras(nodes[:1])
        or cameras([n for n in nodes if re.search(RGB, n.path) and DEPTH not in n.path])
        or cameras([n for n in nodes if not of_depth(n)])
        or cameras(nodes)
    )
    if not rgb and read is from_fields:
        return _from_nodes(nodes, from_unusual_fields)
    if len(rgb) != 1:
        names = sorted(node.path for node in rgb.values())[:5]
        raise ValueError(f"it holds several cameras: {names}" if names else "no focal length in it")
    ((camera, node),) = rgb.items()
    has_matrix = node.fields.keys() & {"k", "cameramatrix"}
    rig = Rig(
        (camera,), rectified=from_projection(node.fields, node.around) if has_matrix else None
    )
    # Depth that is registered already needs none of this. Other depth fails the alignment check.
    with contextlib.suppress(ValueError, TypeError, KeyError):
        lensless = {k: v for k, v in nodes[0].fields.items() if re.search("width|height", k)}
        depth = cameras([n._replace(around=lensless) for n in nodes if of_depth(n)])
        if len(depth) == 1:
            rig = replace(rig, depth=tuple(depth), depth_to_rgb=_extrinsics(nodes))
    return rig


def _extrinsics(nodes: list[Node]) -> Transform | None:
    """From depth to colour. A name such as `color_to_depth` gives the other direction."""
    found: list[tuple[str, list[float], list[float]]] = []
    for path, fields, _ in nodes:
        between = re.search(DEPTH, path) and re.search(RGB, path)
        rotation = fields.get("rotation", fields.get("r"))
        translation = fields.get("translation", fields.get("t"))
        named = between or path in ("", "extrinsics", "extrinsic", "depthextrinsics")
        if named and rotation is not None and translation is not None:
            matrix = np.reshape(numbers(rotation), (3, 3))
            # RealSense lists its `rotation` column by column.
            flat = "rotation" in fields and isinstance(rotation, list) and len(rotation) == 9
            found.append(
                (path, (matrix.T if flat else matrix).ravel().tolist(), numbers(translation))
            )
        for key, value in fields.items():
            if re.search(DEPTH, key) and re.search(RGB, key) and is_array(value):
                matrix = np.reshape(numbers(value), (-1, 4))[:3]
                found.append((key, matrix[:, :3].ravel().tolist(), matrix[:, 3].tolist()))
    if not found:
        return None
    name, rotation, translation = max(found, key=lambda entry: bool(re.search(RGB, entry[0])))
    # No two lenses of one device are half a metre apart, or nearer than 8 mm.
    length = float(np.linalg.norm(translation))
    beside = sum(rotation[::4]) > 2.9 and (length < 0.2 or 8 <= length < 200)
    if not (beside or re.search(RGB, name)):
        return None  # Extrinsics that name no cameras may be the device's pose in the world.
    if 0.5 < length < 8:
        raise ValueError("the translation's unit is unclear")
    backward = re.search(f"({RGB})(to|2){DEPTH}|{DEPTH}(from|t)?({RGB})", name)
    return rigid(rotation, translation, 0.001 if length >= 8 else 1, inverse=bool(backward))


def _scale(nodes: list[Node]) -> DepthScale | None:
    """`depth_scale` is metres a unit to RealSense, mm a unit to BOP, units a metre to Open3D."""
    scales = {
        _meanings(key, value, node.around | node.fields)
        for node in nodes
        for key, value in node.fields.items()
        if value is not None and (SCALE_KEY.fullmatch(key) or _is_bare_scale(key, value, node))
    }
    if len(units := {scale.units for scale in scales}) > 1:
        raise ValueError(f"it states several depth scales: {sorted(units, key=str)[:3]}")
    return min(scales, key=str, default=None)


def _is_bare_scale(key: str, value: Any, node: Node) -> bool:
    """`scale` or `unit` under `depth`, or Replica's `scale` of 6553.5 beside the focal length."""
    if node.path == DEPTH:
        return key in ("scale", "unit", "units")
    return (
        key == "scale" and "fx" in node.fields and isinstance(value, int | float) and value >= 256
    )


def _meanings(key: str, value: Any, fields: Fields) -> DepthScale:
    name = SPELLINGS.get(str(value).lower().removesuffix("s") + "s", str(value).lower())
    if name in METRES_PER_UNIT:
        return DepthScale(f"the camera file's depth unit {name}", (name,))
    if (scale := number(value)) <= 0:
        raise ValueError("depth_scale must be positive")
    meanings = [scale / 1000] if "camk" in fields else [scale, scale / 1000, 1 / scale]
    if key.endswith("units"):
        meanings.append(scale / 1e6)  # RealSense's advanced mode counts in micrometres.
    # Rounded, since RealSense prints a float32 as a double.
    units = sorted({float(f"{unit:.7g}") for unit in meanings if FINEST <= unit <= COARSEST})
    if not units:
        raise ValueError(f"a depth_scale of {scale:g} fits no depth camera")
    return DepthScale(f"the camera file's depth_scale {scale:g}", tuple(units))


def _flag(fields: Fields, key: str) -> bool | None:
    if fields.get(key) is None:
        return None
    if (text := str(fields[key]).lower()) not in ("true", "false", "1", "0"):
        raise ValueError(f"{key} must be true or false")
    return text in ("true", "1")
