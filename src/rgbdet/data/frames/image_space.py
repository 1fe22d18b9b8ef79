"""Bringing depth and intrinsics into the view of the upright colour image."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery import naming
from rgbdet.data.frames.edges import CLEAR_AGREEMENT, CLEAR_LEAD, agreements, clearly_better
from rgbdet.data.frames.images import UPRIGHT, ExifTransform
from rgbdet.depth.calibration.cameras import CameraLike, camera_for, read_rig
from rgbdet.depth.calibration.rig import Rig
from rgbdet.depth.registration import register_depth
from rgbdet.structures import Camera, DepthMap, Size, same_shape

RECTIFIED_WORDS = frozenset({"rect", "rectified", "undistorted"})


def rig_of(camera: CameraLike, image: Path) -> Rig:
    """Without distortion where the image's name says so, as ROS's `image_rect_color` does."""
    rig, words = read_rig(camera), naming.words("/".join(image.parts[-2:]))
    return rig.undistorted() if RECTIFIED_WORDS.intersection(words) else rig


def registered(depth: DepthMap, rig: Rig, size: Size, camera: object) -> DepthMap:
    """From the depth camera's view to that of a colour image stored at `size`."""
    source = rig.depth_at(depth.size)
    assert source is not None
    rgb = camera_for(rig.rgb_at(size), size, camera)
    return register_depth(depth, source, rgb, rig.depth_to_rgb)


def looks_unregistered(
    frames: Iterable[tuple[np.ndarray, DepthMap]], rig: Rig, camera: object
) -> bool:
    """Whether these images, as stored, fit their depth better once it is registered.

    Recording scripts often save both cameras' intrinsics beside depth that the SDK has aligned.
    """
    fits = [
        agreements(image, registered(depth, rig, image.shape[:2], camera), depth)
        for image, depth in frames
    ]
    return bool(fits) and clearly_better(*np.mean(fits, 0))


def follows_exif(
    depth: DepthMap, size: Size, exif: ExifTransform, image: Callable[[], np.ndarray] | None
) -> bool:
    """Whether a depth file needs the EXIF orientation that takes its image to `size`.

    For 90 degrees its shape tells. Otherwise it does, unless its edges clearly say no.
    image: gives the upright image; None for depth that was made from that.
    """
    if exif == UPRIGHT or not same_shape(exif.size(depth.size), size):
        return False
    if not same_shape(depth.size, size):
        return True
    if image is None:
        return False
    return not clearly_better(*agreements(image(), depth, turned(depth, exif)))


def turned(depth: DepthMap, exif: ExifTransform) -> DepthMap:
    if exif == UPRIGHT:
        return depth
    camera = depth.camera and exif.camera(depth.camera.at(depth.size))
    return replace(depth, values=exif.pixels(depth.values), camera=camera)


def looks_stretched(frames: Iterable[tuple[np.ndarray, DepthMap]], image: Path) -> bool:
    """Whether images of another aspect ratio show their depth's whole view, and not a crop of it.

    Roboflow stretches by default, so its exports need only not to look cropped or letterboxed.
    """
    fits = []
    for pixels, depth in frames:
        (height, width), size = depth.size, (pixels.shape[0], pixels.shape[1])
        views = [depth.values]
        for scale in (height / size[0], width / size[1]):  # A centre crop and a letterbox.
            rows, columns = (max(1, round(side * scale)) for side in size)
            shift = np.array([[1, 0, (columns - width) // 2], [0, 1, (rows - height) // 2]], float)
            views.append(cv2.warpAffine(depth.values, shift, (columns, rows)))
        fits.append(agreements(pixels, *map(DepthMap, views)))
    whole, *others = np.mean(fits, 0)
    if _is_from_roboflow(image):
        return bool(max(others) <= max(whole, CLEAR_AGREEMENT))
    return bool(whole > max(2 * CLEAR_AGREEMENT, CLEAR_LEAD * max(others)))


def stretched(depth: DepthMap, size: Size, rig: Rig | None, source: object) -> DepthMap:
    """At the image's size. Intrinsics may describe the image before or after it was stretched."""
    if rig is None:
        return depth.at(size)
    camera = rig.rgb_at(depth.size)
    described = size if camera.size and same_shape(camera.size, size) else depth.size
    return replace(depth.at(size), camera=camera_for(camera, described, source).at(size))


def shape_error(depth: DepthMap, size: Size, where: Path, image: Path) -> RgbdetError:
    cause = (
        f"its {depth.size[1]}x{depth.size[0]} pixels have another shape than the image's "
        f"{size[1]}x{size[0]}"
    )
    cure = "Register depth to the RGB camera, or give both cameras' calibration with --camera."
    if _is_from_roboflow(image):
        cure = "In Roboflow, set Resize to Stretch or remove that step."
    return RgbdetError(where, cause, cure)


def _is_from_roboflow(image: Path) -> bool:
    return bool(naming.ROBOFLOW_SUFFIX.search(image.stem))


def upright_camera(
    rig: Rig, size: Size, exif: ExifTransform, source: object, as_stored: bool
) -> Camera:
    """At `size`. as_stored: whether to rotate intrinsics whose shape shows no orientation."""
    stored = exif.size(size)
    camera = rig.rgb_at(stored)
    if not same_shape(stored, size):
        wide = camera.size[1] > camera.size[0] if camera.size else camera.cx > camera.cy
        as_stored = wide == (stored[1] > stored[0])
    if as_stored and exif != UPRIGHT:
        return exif.camera(camera_for(camera, stored, source))
    return camera_for(camera, size, source)
