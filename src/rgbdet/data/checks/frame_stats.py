"""Reading one frame in full, and what is kept of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.checks.problems import Problems
from rgbdet.data.frames.frame import DepthFile, Frame
from rgbdet.data.frames.images import UPRIGHT, ExifTransform
from rgbdet.data.labels.ground_truth import MASK_CURE
from rgbdet.data.splitting.signature import Signature
from rgbdet.storage.arrays import read_array
from rgbdet.storage.files import parsing
from rgbdet.storage.hashing import array_digest, fingerprint
from rgbdet.structures import Camera, DepthKind, DepthMap, Sample, Size

THUMBNAIL = 16, 12
# Neighbours on a real surface differ by about 1% on average, swapped bytes by ten times that.
ROUGH, FAR_METRES = 0.03, 15.0


@dataclass(frozen=True, slots=True)
class DepthStats:
    digest: str
    kind: DepthKind
    unit: str
    near: float
    far: float
    median: float
    holes: float
    size: Size
    camera: Camera | None
    estimated: bool


@dataclass(frozen=True, slots=True)
class FrameStats:
    """digest: of the decoded pixels. depth: None where there is none, or it is all holes."""

    digest: str
    size: Size
    exif: ExifTransform
    thumbnail: np.ndarray
    depth: DepthStats | None
    masks_read: bool
    signature: Signature

    def depth_of(self, frame: Frame) -> DepthMap | None:
        """The frame's depth, without decoding its image again."""
        return frame.load_depth(self.size, self.exif)


def image_digest(image: np.ndarray) -> str:
    return array_digest(image)[:32]


def examine(frame: Frame, problems: Problems) -> tuple[Sample, FrameStats] | None:
    """Decode a frame's image, depth and masks. None if the image cannot be read."""
    image, exif, depth = None, UPRIGHT, None
    with problems.catching():
        image, exif = frame.load_image()
    size = frame.size if image is None else (image.shape[0], image.shape[1])
    with problems.catching():
        depth = frame.load_depth(size, exif) if size else None
    masks_read = True
    if frame.truth and frame.truth.masks:
        masks_read = False
        where = frame.labels or frame.name
        with problems.catching(), parsing(where, f"a mask of {frame.name}", MASK_CURE):
            frame.truth.masks.boxes()
            masks_read = True
    stats = None if depth is None else describe_depth(depth)
    if depth and isinstance(frame.depth, DepthFile) and _may_be_swapped(depth):
        with problems.catching():
            _require_byte_order(frame.depth)
    if image is None:
        return None
    thumbnail = cv2.resize(image, THUMBNAIL, interpolation=cv2.INTER_AREA)
    digest = image_digest(image)
    signature = Signature.of(digest, image, frame.truth)
    sample = Sample(image, depth, frame.truth, frame.name)
    return sample, FrameStats(digest, sample.size, exif, thumbnail, stats, masks_read, signature)


def signatures_of(
    frames: Iterable[Frame], stats: Mapping[Frame, FrameStats]
) -> tuple[Signature, ...]:
    return tuple(stats[frame].signature for frame in frames)


def describe_depth(depth: DepthMap) -> DepthStats | None:
    if (span := depth.span) is None:
        return None
    digest = fingerprint(depth.values, depth.kind, depth.camera)[:32]
    holes = 1 - np.count_nonzero(depth.known) / depth.values.size
    return DepthStats(
        digest,
        depth.kind,
        depth.unit,
        *span,
        depth.median,
        holes,
        depth.size,
        depth.camera,
        depth.estimated,
    )


def _roughness(values: np.ndarray) -> float:
    """The mean relative step between known neighbours, down and across, on a few lines."""
    step = len(values) // 16 + 1
    lines = values[::step].astype(np.float32), values[:, ::step].T.astype(np.float32)
    first = np.concatenate([own[:, 1:].ravel() for own in lines])
    second = np.concatenate([own[:, :-1].ravel() for own in lines])
    both = np.minimum(first, second) > 0
    return float(np.abs(np.log(first[both] / second[both])).mean()) if both.any() else 0.0


def _may_be_swapped(depth: DepthMap) -> bool:
    return depth.median > FAR_METRES or _roughness(depth.values) > ROUGH


def _require_byte_order(file: DepthFile) -> None:
    stored = read_array(file.path)
    stored = stored[..., 0] if stored.ndim == 3 else stored
    if stored.dtype == np.uint16 and 3 * _roughness(stored.byteswap()) < _roughness(stored):
        raise RgbdetError(
            file.path,
            "its values are noise, but form a surface when swapped: the byte order is likely wrong",
            "Save it again with the two bytes of each value swapped (NumPy: array.byteswap()).",
        )
