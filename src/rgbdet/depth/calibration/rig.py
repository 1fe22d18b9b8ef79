"""What a calibration file says about an RGB-D camera."""

from __future__ import annotations

from dataclasses import dataclass, replace

from rgbdet.depth.units import DepthScale
from rgbdet.structures import Camera, Size, same_shape

Transform = tuple[float, ...]
"""The rows of the 3x4 matrix [R | t], with t in metres."""


@dataclass(frozen=True)
class Rig:
    """rgb, depth: each camera's intrinsics, one for each sensor mode that the file covers.

    depth_to_rgb: takes a point p of the depth camera to R p + t; None if it is not stated.
    registered: whether depth files are in the colour camera's view already, if that is stated.
    rectified: the colour camera of undistorted images, where it has its own matrix (ROS's P).
    """

    rgb: tuple[Camera, ...]
    depth: tuple[Camera, ...] = ()
    depth_to_rgb: Transform | None = None
    registered: bool | None = None
    scale: DepthScale | None = None
    rectified: Camera | None = None

    def undistorted(self) -> Rig:
        """The rig of colour images that were rectified."""
        cameras = (self.rectified,) if self.rectified else self.rgb
        return replace(self, rgb=tuple(replace(c, distortion=None) for c in cameras))

    def rgb_at(self, size: Size) -> Camera:
        """The mode that fits images of this size, else the first. It is not scaled."""
        return _mode(self.rgb, size) or self.rgb[0]

    def depth_at(self, size: Size) -> Camera | None:
        """The depth camera at this size, if such a map can be its own."""
        camera = _mode(self.depth, size)
        return camera and camera.at(size)

    def needs_registering(self, depth: Size, image: Size) -> bool | None:
        """Whether depth of this size is in its own camera's view. None if only pixels can tell."""
        if (own := self.depth_at(depth)) is None or self.registered:
            return False
        if self.registered is False or not same_shape(depth, image):
            return True
        same = own == self.rgb_at(image).at(image).at(depth) and not self.depth_to_rgb
        return False if same else None


def _mode(cameras: tuple[Camera, ...], size: Size) -> Camera | None:
    def fits(camera: Camera) -> bool:
        if camera.size:
            return same_shape(camera.size, size)
        return abs(camera.cx / size[1] - 0.5) < 0.1 and abs(camera.cy / size[0] - 0.5) < 0.1

    exact = (camera for camera in cameras if camera.size == size)
    return next(exact, None) or next(filter(fits, cameras), None)
