"""Boxes, masks and names over an image, and depth in colour."""

from __future__ import annotations

import io
import zlib
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rgbdet.storage.files import replacing
from rgbdet.structures import Boxes3D, Camera, DepthMap, Detections, Size, box_scale
from rgbdet.structures.boxes3d import EDGES

# Okabe and Ito's colours, then Tol's light ones: distinct with any common colour blindness.
PALETTE = (
    (230, 159, 0), (86, 180, 233), (0, 190, 140), (240, 228, 66), (238, 119, 51), (204, 121, 167),
    (119, 170, 221), (187, 204, 51), (255, 170, 187), (153, 221, 255), (221, 221, 221),
)  # fmt: skip
MASK_OPACITY, JPEG_QUALITY = 0.3, 88
NO_DEPTH = (40, 40, 40)


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def resized(picture: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(picture, size[::-1], interpolation=cv2.INTER_AREA)


def _draw_box3d(
    canvas: np.ndarray, corners: np.ndarray, camera: Camera, colour: tuple[int, int, int]
) -> None:
    """A 3D box's edges, in pieces since a lens bends them. Those at its back are thinner."""
    size = canvas.shape[0], canvas.shape[1]
    camera, width = camera.at(size), max(2, round(max(size) / 500))
    axes = corners[[4, 2, 1]] - corners[0]
    # A lens model folds back outside the view, and would bring far points into it.
    view = camera.rays(np.array([0, size[1]] * 2), np.repeat([0, size[0]], 2))
    reach = 1.05 * np.nan_to_num(np.hypot(*view), nan=2).max()
    for a, b in EDGES:
        line = np.linspace(corners[a], corners[b], 12)
        line = line[np.hypot(line[:, 0], line[:, 1]) < reach * line[:, 2]]
        faces = (
            axis if a & bit else -axis
            for bit, axis in zip((4, 2, 1), axes, strict=True)
            if bit != a ^ b
        )
        front = any(normal @ corners[a] < 0 for normal in faces)
        pixels = (16 * camera.project(line).T).astype(np.int32, order="C")
        cv2.polylines(canvas, [pixels], False, colour, width if front else 1, cv2.LINE_AA, 4)


def draw_detections(
    image: np.ndarray,
    found: Detections,
    size: Size | None = None,
    scores: bool = True,
    boxes3d: tuple[Boxes3D, Camera] | None = None,
) -> np.ndarray:
    """A copy of `image`, (H, W, 3) uint8, at `size` if given, with the objects drawn on it.

    boxes3d: their 3D boxes, which are drawn in place of the 2D ones where they are known.
    """
    size = size or (image.shape[0], image.shape[1])
    boxes = found.boxes * box_scale(image.shape[:2], size)
    canvas = resized(image, size)
    kinds = found.labels if found.track_ids is None else found.track_ids
    if boxes3d and found.track_ids is None and len(found.classes) == 1:
        kinds = np.arange(len(found))  # Wireframes of one colour cannot be told apart.
    colours = [PALETTE[kind % len(PALETTE)] for kind in kinds]
    masks = found.masks.cropped(size) if found.masks else ()
    for (window, inside), colour in zip(masks, colours, strict=False):
        if not inside.size:
            continue
        tint = np.column_stack([np.eye(3) * (1 - MASK_OPACITY), np.multiply(colour, MASK_OPACITY)])
        cv2.copyTo(cv2.transform(canvas[window], tint), inside.view(np.uint8), canvas[window])

    rows = np.argsort(found.scores, kind="stable")  # The best object is drawn last, on top.
    in_3d = boxes3d[0].known if boxes3d else np.zeros(len(found), bool)
    if boxes3d:
        corners = boxes3d[0].corners
        for row in rows[in_3d[rows]]:
            _draw_box3d(canvas, corners[row], boxes3d[1], colours[row])

    picture = Image.fromarray(canvas)
    pen, typeface = ImageDraw.Draw(picture), font(max(11, round(max(size) / 44)))
    thickness = max(2, round(max(size) / 350))
    for row in rows[~in_3d[rows]]:
        pen.rectangle(boxes[row].tolist(), outline=colours[row], width=thickness)
    for row in rows:
        text = " ".join(found.classes[found.labels[row]].name.split())
        text += "" if found.track_ids is None else f" #{found.track_ids[row]}"
        text += f" {found.scores[row]:.2f}" if scores else ""
        if found.distances is not None and not np.isnan(found.distances[row]):
            text += f", {found.distances[row]:.2f} m"
        width = pen.textlength(text, typeface) + 4
        height = pen.textbbox((0, 0), "Ag", typeface)[3] + 1
        x, y = max(0, min(boxes[row, 0], size[1] - width)), max(0, boxes[row, 1] - height)
        pen.rectangle((x, y, x + width, y + height), fill=colours[row])
        pen.text((x + 2, y), text, fill="black", font=typeface)
    return np.asarray(picture)


def colour_depth(depth: DepthMap | None, size: Size) -> np.ndarray:
    """Near is bright and far is dark, over this map's own range. Holes are dark grey."""
    picture = np.full((*size, 3), NO_DEPTH, np.uint8)
    if depth is None:
        return picture
    values = depth.at(size).values
    if (known := values > 0).any():
        logs = np.log(values[known])
        near, far = np.quantile(logs, (0.01, 0.99))
        levels = (255 * (far - logs) / max(far - near, 1e-6)).clip(0, 255).astype(np.uint8)
        picture[known] = cv2.applyColorMap(levels[:, None], cv2.COLORMAP_VIRIDIS)[:, 0, ::-1]
    return picture


def save_image(path: Path, picture: np.ndarray) -> None:
    """In the format that the suffix names."""
    # Encoded in memory: when Pillow writes a JPEG itself, it misses a full disk's short write.
    encoded, kind = io.BytesIO(), Image.registered_extensions()[path.suffix.lower()]
    # As PNG, run lengths take under half the time of zlib's usual search.
    Image.fromarray(picture).save(encoded, kind, quality=JPEG_QUALITY, compress_type=zlib.Z_RLE)
    with replacing(path) as scratch:
        scratch.write_bytes(encoded.getbuffer())
