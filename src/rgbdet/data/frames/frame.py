"""One frame on disk, and how it becomes a Sample."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Protocol

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.frames import image_space
from rgbdet.data.frames.images import UPRIGHT, ExifTransform
from rgbdet.depth.calibration.cameras import CameraLike
from rgbdet.depth.calibration.rig import Rig
from rgbdet.depth.files import DepthLike, fourth_channel_is_depth, read_depth
from rgbdet.depth.units import UnitLike, as_hints, interpret
from rgbdet.storage.arrays import read_array
from rgbdet.structures import DepthMap, Detections, Sample, Size, same_shape


class ImageSource(Protocol):
    @property
    def path(self) -> Path: ...
    def read(self) -> tuple[np.ndarray, ExifTransform]: ...


class DepthSource(Protocol):
    """Anything that gives a frame's depth: a file, a laser scan, a row of a .mat file."""

    @property
    def path(self) -> Path: ...
    def read(self) -> DepthMap | None: ...


@dataclass(frozen=True, slots=True)
class DepthFile:
    """registered, stretched: what several frames have shown together. None to judge this alone.

    The first says that depth is in the RGB camera's view, the second that an export resized the
    image to another aspect ratio.
    """

    path: Path
    unit: UnitLike = None
    registered: bool | None = None
    stretched: bool | None = None

    def read(self) -> DepthMap:
        return read_depth(self.path, self.unit)


@dataclass(frozen=True, slots=True)
class GivenDepth:
    """A file, an array or a DepthMap that was passed in."""

    source: DepthLike
    unit: UnitLike

    @property
    def path(self) -> Path:
        return Path(self.source if isinstance(self.source, str | PathLike) else "depth")

    def read(self) -> DepthMap:
        return read_depth(self.source, self.unit)


@dataclass(frozen=True, slots=True)
class FourthChannel:
    """Depth inside the image's own file, if this one has any."""

    path: Path
    unit: UnitLike = None

    def read(self) -> DepthMap | None:
        array = read_array(self.path)
        if not fourth_channel_is_depth(array):
            return None
        return interpret(array[..., 3], self.unit, str(self.path))


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """id: the user's own image id, else `name`. name: the image's path inside the dataset.

    size: the image that the labels were drawn on; None where there are no labels.
    labels: the file that `truth` came from.
    recording: shared by frames known to come from one recording, which no seeded split divides.
    time: its stamp in seconds, in a bag.
    """

    id: int | str
    name: str
    image: ImageSource
    size: Size | None = None
    truth: Detections | None = None
    labels: Path | None = None
    depth: DepthSource | None = None
    camera: CameraLike | None = None
    recording: str | None = None
    time: float | None = None

    def load(self, with_depth: bool = True) -> Sample:
        image, exif = self.load_image()
        if not with_depth:
            return Sample(image, None, self.truth, self.name)
        size = image.shape[0], image.shape[1]
        depth = self.load_depth(size, exif, image)
        camera = depth.camera if depth else None
        if camera is None and (rig := self.rig()):
            camera = image_space.upright_camera(rig, size, exif, self.camera, as_stored=True)
        return Sample(image, depth, self.truth, self.name, camera and camera.at(size))

    def load_image(self) -> tuple[np.ndarray, ExifTransform]:
        """The upright image, and the EXIF transform that made it so."""
        stored, exif = self.image.read()
        size = stored.shape[0], stored.shape[1]
        if self.size == size != exif.size(size):
            exif = UPRIGHT  # The labelling tool ignored the EXIF orientation, so we must too.
        if self.size not in (None, exif.size(size)):
            height, width = exif.size(size)
            raise RgbdetError(
                self.image.path,
                f"it has {width}x{height} pixels, but {self.labels} labels it at "
                f"{self.size[1]}x{self.size[0]}",
                "Use the image that was labelled, or export the labels again.",
            )
        return exif.pixels(stored), exif

    def rig(self) -> Rig | None:
        return None if self.camera is None else image_space.rig_of(self.camera, self.image.path)

    def read_depth(self, rig: Rig | None) -> DepthMap | None:
        """As it is stored, in the unit that `rig` states."""
        source = self.depth
        if rig and rig.scale and isinstance(source, DepthFile | GivenDepth | FourthChannel):
            source = replace(source, unit=replace(as_hints(source.unit), scale=rig.scale))
        return source.read() if source else None

    def load_depth(
        self, size: Size, exif: ExifTransform, image: np.ndarray | None = None
    ) -> DepthMap | None:
        """Depth in the view of the upright image, whose size this is, with its camera."""
        rig = self.rig() if self.depth else None
        if self.depth is None or (depth := self.read_depth(rig)) is None:
            return None

        def upright() -> np.ndarray:
            return self.load_image()[0] if image is None else image

        # Estimated depth is made from the upright image, and a sensor's may be neither rotated
        # nor registered yet.
        raw = isinstance(self.depth, DepthFile | GivenDepth) and not depth.estimated
        stored_size, stored = exif.size(size), image if exif == UPRIGHT else None
        if rig and raw and self._needs_registering(depth, rig, stored_size, stored):
            depth = image_space.registered(depth, rig, stored_size, self.camera)
            return image_space.turned(depth, exif)
        as_stored = isinstance(self.depth, FourthChannel) or image_space.follows_exif(
            depth, size, exif, upright if raw else None
        )
        depth = image_space.turned(depth, exif) if as_stored else depth
        if not same_shape(depth.size, size):
            stretched = isinstance(self.depth, DepthFile) and self.depth.stretched
            if stretched is None:
                stretched = image_space.looks_stretched([(upright(), depth)], self.image.path)
            if not stretched:
                raise image_space.shape_error(depth, size, self.depth.path, self.image.path)
            return image_space.stretched(depth, size, rig, self.camera)
        if rig is None:
            return depth
        camera = image_space.upright_camera(rig, size, exif, self.camera, as_stored or not raw)
        return replace(depth, camera=camera.at(depth.size))

    def _needs_registering(
        self, depth: DepthMap, rig: Rig, stored_size: Size, stored: np.ndarray | None
    ) -> bool:
        if depth.camera:
            return False
        if (needed := rig.needs_registering(depth.size, stored_size)) is not None:
            return needed
        if isinstance(self.depth, DepthFile) and self.depth.registered is not None:
            return not self.depth.registered
        stored = self.image.read()[0] if stored is None else stored
        return image_space.looks_unregistered([(stored, depth)], rig, self.camera)
