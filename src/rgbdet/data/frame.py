"""One frame on disk, and how it becomes a Sample."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from rgbdet.base.arrays import read_array
from rgbdet.base.errors import RgbdetError
from rgbdet.data.images import Turn
from rgbdet.depth.cameras import CameraLike, camera_for, read_camera
from rgbdet.depth.files import fourth_channel_is_depth, read_depth
from rgbdet.depth.units import Unit, interpret
from rgbdet.structures import Camera, DepthMap, Detections, Sample, Size, same_shape


class ImageSource(Protocol):
    @property
    def path(self) -> Path: ...
    def size(self) -> Size: ...
    def read(self) -> tuple[np.ndarray, Turn]: ...


class DepthSource(Protocol):
    """Anything that gives a frame's depth: a file, a laser scan, a row of a .mat file."""

    @property
    def path(self) -> Path: ...
    def read(self) -> DepthMap | None: ...


@dataclass(frozen=True, slots=True)
class DepthFile:
    path: Path
    unit: Unit = None

    def read(self) -> DepthMap:
        return read_depth(self.path, self.unit)


@dataclass(frozen=True, slots=True)
class FourthChannel:
    """Depth inside the picture's own file, if this one has any."""

    path: Path
    unit: Unit = None

    def read(self) -> DepthMap | None:
        array = read_array(self.path)
        if not fourth_channel_is_depth(array):
            return None
        return interpret(array[..., 3], self.unit, str(self.path))


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """id: the user's own image id, else `name`. name: the image's path inside the data set.

    size: the picture that the labels were drawn on; None where there are no labels.
    labels: the file that `truth` came from.
    """

    id: int | str
    name: str
    image: ImageSource
    size: Size | None = None
    truth: Detections | None = None
    labels: Path | None = None
    depth: DepthSource | None = None
    camera: CameraLike | None = None

    def load(self, with_depth: bool = True) -> Sample:
        image, turn = self.load_image()
        if not with_depth:
            return Sample(image, None, self.truth, self.name)
        size = image.shape[0], image.shape[1]
        depth = self.load_depth(size, turn)
        camera = depth.camera if depth else None
        if camera is None and self.camera is not None:
            camera = _upright_camera(self.camera, size, turn)
        return Sample(image, depth, self.truth, self.name, camera and camera.at(size))

    def load_image(self) -> tuple[np.ndarray, Turn]:
        """The upright picture, and the turn that made it so."""
        stored, turn = self.image.read()
        size = stored.shape[0], stored.shape[1]
        if self.size == size != turn.size(size):
            turn = Turn()  # The labelling tool ignored the EXIF orientation, so we must too.
        if self.size not in (None, turn.size(size)):
            height, width = turn.size(size)
            raise RgbdetError(
                self.image.path,
                f"it has {width}x{height} pixels, but {self.labels} labels it at "
                f"{self.size[1]}x{self.size[0]}",
                "Use the picture that was labelled, or export the labels again.",
            )
        return turn.pixels(stored), turn

    def load_depth(self, size: Size, turn: Turn) -> DepthMap | None:
        if self.depth is None or (depth := self.depth.read()) is None:
            return None
        if isinstance(self.depth, FourthChannel):
            depth = replace(depth, values=turn.pixels(depth.values))
        return register(depth, size, self.camera, str(self.depth.path), turn)


def register(
    depth: DepthMap, size: Size, camera: CameraLike | None, where: str, turn: Turn
) -> DepthMap:
    """Make sure that depth shows the view of a picture of `size`, and give it that camera.

    Depth and intrinsics may still lie as the sensor did, where EXIF data turned the picture.
    """
    if _sideways(depth.size, size, turn):
        depth = replace(depth, values=turn.pixels(depth.values))
    if not same_shape(depth.size, size):
        raise RgbdetError(
            where,
            f"its {depth.size[1]}x{depth.size[0]} pixels have another shape than the image's "
            f"{size[1]}x{size[0]}",
            "Register depth to the colour camera. It may be smaller, but must show the same view.",
        )
    if camera is None:
        return depth
    return replace(depth, camera=_upright_camera(camera, size, turn).at(depth.size))


def _sideways(other: Size, size: Size, turn: Turn) -> bool:
    return not same_shape(other, size) and same_shape(turn.size(other), size)


def _upright_camera(camera: CameraLike, size: Size, turn: Turn) -> Camera:
    intrinsics = read_camera(camera)
    if (
        not intrinsics.size
        and turn.transpose
        and (intrinsics.cx > intrinsics.cy) != (size[1] > size[0])
    ):
        intrinsics = camera_for(intrinsics, turn.size(size), camera)
    if intrinsics.size is not None and _sideways(intrinsics.size, size, turn):
        intrinsics = turn.camera(intrinsics)
    return camera_for(intrinsics, size, camera)
