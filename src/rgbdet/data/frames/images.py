"""Reading RGB images."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile as PillowFile

from rgbdet.base.errors import RgbdetError
from rgbdet.storage.arrays import as_array, channels_last, read_array
from rgbdet.storage.files import MAX_FRAME_BYTES, parsing, require_file, require_pixels
from rgbdet.structures import Camera, Size

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm"})
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
MAX_UNIT_RANGE, OVERSHOOT = 8, 1.25


@dataclass(frozen=True)
class ExifTransform:
    """What an EXIF orientation does to stored pixels, in this order."""

    transpose: bool = False
    mirror: bool = False
    flip: bool = False

    def size(self, size: Size) -> Size:
        return (size[1], size[0]) if self.transpose else size

    def pixels(self, array: np.ndarray) -> np.ndarray:
        array = array.swapaxes(0, 1) if self.transpose else array
        return np.ascontiguousarray(array[:: -1 if self.flip else 1, :: -1 if self.mirror else 1])

    def camera(self, c: Camera) -> Camera:
        assert c.size is not None
        height, width = self.size(c.size)
        fx, fy, cx, cy = (c.fy, c.fx, c.cy, c.cx) if self.transpose else (c.fx, c.fy, c.cx, c.cy)
        cx, cy = width - 1 - cx if self.mirror else cx, height - 1 - cy if self.flip else cy
        lens = c.distortion and c.distortion.turned(self.transpose, self.mirror, self.flip)
        return Camera(fx, fy, cx, cy, (height, width), lens)


UPRIGHT = ExifTransform()
EXIF_TRANSFORMS = {
    code: ExifTransform(code >= 5, code in (2, 3, 6, 7), code in (3, 4, 7, 8))
    for code in range(2, 9)
}


@contextmanager
def open_image(path: Path) -> Iterator[PillowFile]:
    """A Pillow image whose pixels are not yet read, and whose size is within the limits."""
    require_file(path, MAX_FRAME_BYTES)
    with parsing(path, "an image"), Image.open(path, formats=FORMATS) as image:
        require_pixels(path, image.height, image.width)
        yield image


def _orientation(image: Image.Image) -> ExifTransform:
    if "exif" not in image.info:
        return UPRIGHT
    return EXIF_TRANSFORMS.get(image.getexif().get(ExifTags.Base.Orientation, 1), UPRIGHT)


def _is_tiff(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff")


def _plain_tiff(path: Path) -> bool:
    """Whether a TIFF holds grey, RGB or RGB-D numbers, rather than CMYK or palette entries."""
    import tifffile

    require_file(path, MAX_FRAME_BYTES)
    with parsing(path, "TIFF"), tifffile.TiffFile(path) as file:
        page = file.pages.first
        return page.photometric in (1, 2) and page.tags.valueof("Orientation", 1) == 1


@dataclass(frozen=True, slots=True)
class ImageFile:
    path: Path

    def size(self) -> Size:
        """As a viewer shows it, from the header alone where the format allows."""
        if _is_tiff(self.path):
            return self.read()[0].shape[:2]
        with open_image(self.path) as image:
            return _orientation(image).size((image.height, image.width))

    def read(self) -> tuple[np.ndarray, ExifTransform]:
        """(H, W, 3) uint8 RGB as stored, and the transform that shows it upright."""
        if _is_tiff(self.path) and _plain_tiff(self.path):
            return as_rgb(read_array(self.path), str(self.path)), UPRIGHT
        with open_image(self.path) as image:
            # Pillow would keep only the high byte, which is 0 where 8-bit colour shares a file
            # with 16-bit depth.
            if image.format == "PNG" and ";16" in str(image.tile[0].args):
                return as_rgb(read_array(self.path), str(self.path)), _orientation(image)
            if image.mode[0] in "FI":
                return as_rgb(image, str(self.path)), _orientation(image)
            rgb = image.convert("RGBA") if image.mode == "P" else image
            rgb = rgb if rgb.mode == "RGB" else rgb.convert("RGB")
            return np.asarray(rgb), _orientation(image)


def as_rgb(image: Any, where: str = "image") -> np.ndarray:
    """(H, W, 3) uint8 from a Pillow image or an array: grey, RGB or RGBA, of any number type."""
    # Pillow would clip floats and 16-bit grey, not scale them.
    if isinstance(image, Image.Image) and image.mode[0] not in "FI":
        return np.asarray(image.convert("RGB"))
    array = channels_last(as_array(image))
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if not shaped or not array.size or array.dtype.kind not in "buif":
        raise RgbdetError(
            where, f"{array.dtype} of shape {array.shape} is no image", "Give H x W x 3 in RGB."
        )
    array = np.atleast_3d(array)
    array = array[..., :3] if array.shape[2] > 2 else array[..., :1].repeat(3, 2)
    if array.dtype != np.uint8:
        scale = _scale(array, where)
        array = np.nan_to_num(array * np.float32(scale)).clip(0, 255).round().astype(np.uint8)
    return np.ascontiguousarray(array)


def _scale(array: np.ndarray, where: str) -> float:
    """The factor that takes white to 255."""
    if array.dtype.kind == "b":
        return 255
    top = array.max()
    if array.dtype.kind == "f":
        # Resampling overshoots white, and a render's highlights go far beyond it.
        sample = array[:: len(array) // 256 + 1]
        sample = sample[np.isfinite(sample)].astype(np.float64)
        low, top = np.percentile(sample, (1, 99)) if sample.size else (0, 0)
        if top <= MAX_UNIT_RANGE and low < -0.25:
            cause = f"its values run from {low:.2g} to {top:.2g}, as after normalisation"
            raise RgbdetError(where, cause, "Give the image from 0 to 1, or from 0 to 255.")
        if top <= MAX_UNIT_RANGE:
            return 255 if top <= 1 or (sample % 1).any() else 1
        top /= OVERSHOOT
    return 1 if top <= 255 else 255 / (2 ** int(top).bit_length() - 1)
