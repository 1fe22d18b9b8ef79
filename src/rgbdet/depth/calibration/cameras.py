"""Reading intrinsics from the files that cameras and calibration tools write."""

from __future__ import annotations

import re
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.depth.calibration.devices import zed
from rgbdet.depth.calibration.documents import DEPTH, RGB, SCALE_KEY, from_document
from rgbdet.depth.calibration.intrinsics import from_matrix, plain_key
from rgbdet.depth.calibration.rig import Rig
from rgbdet.storage.arrays import read_realsense_metadata
from rgbdet.storage.files import MAX_SMALL_BYTES, parsing, read_json, read_text, read_xml, read_yaml
from rgbdet.structures import Camera, Size, same_shape

CameraLike: TypeAlias = (
    str | PathLike[str] | Camera | np.ndarray | list[list[float]] | dict[str, Any]
)

CURE = (
    'Give {"width", "height", "fx", "fy", "cx", "cy"} as JSON, a 3x3 matrix as text, ROS or OpenCV '
    "YAML, RealSense JSON or KITTI calib, or pass --camera none."
)
# Width and height of the modes that RGB-D cameras and webcams commonly offer.
COMMON_SIZES = (
    *((320, 180), (320, 240), (424, 240), (480, 270), (512, 424), (640, 360), (640, 400)),
    *((640, 480), (640, 576), (672, 376), (720, 480), (720, 540), (752, 480), (800, 600)),
    *((848, 480), (960, 540), (960, 720), (1024, 768), (1280, 720), (1280, 800), (1280, 960)),
    *((1280, 1024), (1440, 1080), (1920, 1080), (1920, 1200), (1920, 1440), (2048, 1536)),
    (2208, 1242),
)
# How far the principal point lies from the middle, as a share of the image's side.
USUALLY_WITHIN, ALWAYS_WITHIN = 0.04, 0.1


def read_camera(source: CameraLike) -> Camera:
    """The colour camera."""
    return read_rig(source).rgb[0]


def read_rig(source: CameraLike) -> Rig:
    if isinstance(source, Camera):
        return Rig((source,))
    with parsing(_name(source), "camera intrinsics", CURE):
        if isinstance(source, dict):
            return from_document(source)
        if not isinstance(source, str | PathLike):
            return Rig((from_matrix(np.ravel(source).tolist()),))
        files = {"color": Path(source)} | _companions(Path(source))
        return _parse(tuple((role, path, read_text(path)) for role, path in files.items()))


def chosen_camera(option: str | None, found: CameraLike | None) -> CameraLike | None:
    """The file that `--camera` names, or nothing for `none`. Without that option, `found`."""
    if not option:
        return found
    return None if option == "none" else Path(option)


def states_depth_format(path: Path) -> bool:
    """Whether a file, parsed or not, has a key for depth's unit or registration."""
    try:
        keys = set(map(plain_key, re.findall(r"([\w.]+)[\"']?\s*[:=>]", read_text(path))))
    except RgbdetError:
        return False
    return "depthregistered" in keys or any(map(SCALE_KEY.fullmatch, keys))


def _companions(path: Path) -> dict[str, Path]:
    """Beside `color_camera_info.yaml`: `depth_camera_info.yaml` and `depth_to_color.yaml`."""
    if not (word := re.search(RGB, path.stem, re.IGNORECASE)) or DEPTH in path.stem:
        return {}
    depth = path.with_stem(path.stem.replace(word[0], DEPTH if word[0].islower() else "Depth"))
    between = (path.with_stem(f"{start}depth_to_{word[0]}") for start in ("", "extrinsics_"))
    if not depth.is_file():
        return {}
    transform = next(filter(Path.is_file, between), None)
    return {"depth": depth} | ({"depth_to_color": transform} if transform else {})


@lru_cache(maxsize=32)
def _parse(files: tuple[tuple[str, Path, str], ...]) -> Rig:
    """Each file's role, path and text. Cached, since each frame of a dataset reads its camera."""
    (_, path, text), *others = files
    if path.suffix.lower() == ".conf":
        return zed(text)
    document = _document(path, text)
    for role, path, text in others:
        with parsing(path, "camera intrinsics", CURE):
            other = _document(path, text)
            document = {role: other.get("K", other) if role != DEPTH else other} | document
    return from_document(document)


def _document(path: Path, text: str) -> Any:
    """The file as a mapping. A bare matrix becomes its `K`."""
    if (suffix := path.suffix.lower()) in (".json", ".yaml", ".yml"):
        document = read_json(path, limit=MAX_SMALL_BYTES) if suffix == ".json" else read_yaml(path)
        return {"K": document} if isinstance(document, list) else document
    if suffix == ".xml":  # OpenCV's FileStorage.
        return {e.tag: e.findtext("data", "").split() or e.text for e in read_xml(path)}
    if "Resolution x," in text:
        rows = read_realsense_metadata(path)
        size = {"width": rows["resolution x"], "height": rows["resolution y"]}
        return size | {key: rows[key] for key in ("fx", "fy", "ppx", "ppy")}
    kitti = kitti_matrices(text)
    return {
        "K": kitti.get("P2") or kitti.get("P_rect_02") or re.sub(r'#.*|[][,;"]', " ", text).split()
    }


def camera_for(camera: Camera, size: Size, source: object) -> Camera:
    """The camera at `size`, or an error if it cannot be the camera of such an image."""
    if camera.size is not None and not same_shape(camera.size, size):
        raise RgbdetError(
            _name(source),
            f"it describes {camera.size[1]}x{camera.size[0]} pixels, "
            f"another shape than the frame's {size[1]}x{size[0]}",
            "Give the intrinsics of these frames with --camera, or pass --camera none.",
        )
    if camera.size is None and _of_another_size(camera, size):
        raise RgbdetError(
            _name(source),
            f"its centre ({camera.cx:.0f}, {camera.cy:.0f}) is far from the middle of "
            f"{size[1]}x{size[0]} pixels, so it was probably measured at another size",
            "State the width and height that it was measured at, in a camera.json or a Camera.",
        )
    return camera.at(size)


def _of_another_size(camera: Camera, size: Size) -> bool:
    def off_centre(width: int, height: int) -> float:
        return max(abs((camera.cx + 0.5) / width - 0.5), abs((camera.cy + 0.5) / height - 0.5))

    if (off := off_centre(*size[::-1])) <= USUALLY_WITHIN:
        return False
    return off > ALWAYS_WITHIN or any(off_centre(*other) < off / 3 for other in COMMON_SIZES)


def kitti_matrices(text: str) -> dict[str, list[str]]:
    """The `name: numbers` lines of a KITTI calibration file."""
    return {name: values.split() for name, values in re.findall(r"(?m)^(\w+):(.*)$", text)}


def _name(source: object) -> str:
    return str(source) if isinstance(source, str | PathLike) else "camera"
