"""A rendered RGB-D dataset in which depth matters: solids beside flat prints of them.

A print is drawn exactly as its solid would be, but its depth is that of an upright card. Only the
solids are labelled, so colour alone cannot know which are objects.
"""

from __future__ import annotations

import colorsys
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rgbdet.storage.files import replacing, write_json
from rgbdet.structures import Camera, Masks, Size

SIZE = 192, 256
LIGHT = np.array([-0.45, 0.75, -0.48])

# Distance and normal for each ray (N, 3) from `origin`, in the frame of a solid of radius 1.
Hit = tuple[np.ndarray, np.ndarray]


def _quadric(
    origin: np.ndarray, rays: np.ndarray, axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where rays enter and leave the unit sphere, or a cylinder if `axes` leaves one out."""
    a, b = (rays**2) @ axes, rays @ (origin * axes)
    root = np.sqrt(b**2 - a * (origin**2 @ axes - 1))
    return (-b - root) / a, (-b + root) / a


def _slabs(origin: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ends = (np.array([-1, 1])[:, None, None] - origin) / rays
    return ends.min(0), ends.max(0)


def _ball(origin: np.ndarray, rays: np.ndarray) -> Hit:
    distance, _ = _quadric(origin, rays, np.ones(3))
    return distance, origin + distance[:, None] * rays


def _cube(origin: np.ndarray, rays: np.ndarray) -> Hit:
    enter, leave = _slabs(origin, rays)
    distance = np.where(enter.max(1) < leave.min(1), enter.max(1), np.nan)
    return distance, -np.sign(rays) * np.eye(3)[enter.argmax(1)]


def _can(origin: np.ndarray, rays: np.ndarray) -> Hit:
    around = np.array([1.0, 0, 1])
    side, out = _quadric(origin, rays, around)
    lid, base = (ends[:, 1] for ends in _slabs(origin, rays))
    enter, radial = np.maximum(side, lid), (origin + side[:, None] * rays) * around
    distance = np.where(enter < np.minimum(out, base), enter, np.nan)
    return distance, np.where((lid > side)[:, None], 1 - around, radial)


SOLIDS: dict[str, Callable[[np.ndarray, np.ndarray], Hit]] = {
    "ball": _ball,
    "cube": _cube,
    "can": _can,
}


def _random_colour(random: np.random.Generator, saturation: float) -> np.ndarray:
    return np.array(colorsys.hsv_to_rgb(random.random(), saturation, random.uniform(0.65, 1)))


@np.errstate(invalid="ignore", divide="ignore")
def render(
    random: np.random.Generator, size: Size = SIZE
) -> tuple[np.ndarray, np.ndarray, list[tuple[int, np.ndarray]]]:
    """A table top: colour (H, W, 3) uint8, depth (H, W) in metres, each solid's class and mask."""
    camera, pitch = Camera.typical(size), np.radians(random.uniform(22, 34))
    y, x = np.indices(size).reshape(2, -1)
    right, up = (x - camera.cx) / camera.fx, (camera.cy - y) / camera.fy
    # In the table's frame, y is up. Along the optical axis each ray has length 1.
    rays = np.column_stack(
        [right, up * np.cos(pitch) - np.sin(pitch), up * np.sin(pitch) + np.cos(pitch)]
    )
    eye = np.array([0, random.uniform(0.5, 0.6), 0])
    table, wall = np.where(rays[:, 1] < 0, -eye[1] / rays[:, 1], np.inf), 1.9 / rays[:, 2]
    depth = np.minimum(table, wall)
    squares = np.floor((eye + depth[:, None] * rays)[:, ::2] / random.uniform(0.1, 0.3)).sum(1) % 2
    colour = np.where(
        (table < wall)[:, None],
        _random_colour(random, 0.2) * (0.7 + 0.1 * squares[:, None]),
        _random_colour(random, 0.1) * 0.8,
    )

    owner, solids = np.full(len(rays), -1), {}
    places = random.permutation([(a, z) for a in (-0.33, 0, 0.33) for z in (0.78, 1.3)])[:5]
    for number, (across, z) in enumerate(places + random.uniform(-0.05, 0.05, places.shape)):
        label = int(random.integers(len(SOLIDS)))
        radius = random.uniform(0.06, 0.085) * z**0.5
        yaw = random.uniform(0.3, 1.2)
        rotation = np.array(
            [[np.cos(yaw), 0, np.sin(yaw)], [0, 1, 0], [-np.sin(yaw), 0, np.cos(yaw)]]
        )
        centre = np.array([across * z * 1.1, radius, z])
        distance, normal = list(SOLIDS.values())[label](
            (eye - centre) @ rotation / radius, rays @ rotation / radius
        )
        if random.random() < 0.5:
            solids[number] = label
        else:
            distance = np.where(np.isnan(distance), np.nan, (z - 1.5 * radius) / rays[:, 2])
        seen = distance < depth
        shade = 0.35 + 0.65 * (normal[seen] @ rotation.T @ LIGHT).clip(0)
        colour[seen] = shade[:, None] * _random_colour(random, 0.75)
        depth[seen], owner[seen] = distance[seen], number

    image = (255 * colour + random.normal(0, 3, colour.shape)).clip(0, 255).astype(np.uint8)
    depth = (depth + random.normal(0, 0.001, depth.shape)) * (random.random(depth.shape) > 0.005)
    masks = [(label, (owner == number).reshape(size)) for number, label in solids.items()]
    return image.reshape(*size, 3), depth.reshape(size), [(n, m) for n, m in masks if m.sum() > 20]


def _save(path: Path, pixels: np.ndarray, kind: str) -> None:
    Image.fromarray(pixels).save(encoded := io.BytesIO(), kind, quality=92)
    with replacing(path) as scratch:
        scratch.write_bytes(encoded.getbuffer())


def write_synthetic(
    folder: Path, train: int = 96, val: int = 48, size: Size = SIZE, seed: int = 0
) -> Path:
    """`images`, `depth` in millimetres, `train.json`, `val.json` and `camera.json`."""
    random, camera = np.random.default_rng(seed), Camera.typical(size)
    extent = {"height": size[0], "width": size[1]}
    write_json(
        folder / "camera.json", extent | {k: getattr(camera, k) for k in ("fx", "fy", "cx", "cy")}
    )
    for split, numbers in (
        ("train", range(1, train + 1)),
        ("val", range(train + 1, train + val + 1)),
    ):
        annotations: list[dict[str, Any]] = []
        for number in numbers:
            image, depth, objects = render(random, size)
            _save(folder / f"images/{number:04d}.jpg", image, "JPEG")
            millimetres = (1000 * depth).round().astype(np.uint16)
            _save(folder / f"depth/{number:04d}.png", millimetres, "PNG")
            masks = Masks.from_pixels((mask for _, mask in objects), size)
            for row, ((label, mask), (x1, y1, x2, y2)) in enumerate(
                zip(objects, masks.boxes().tolist(), strict=True)
            ):
                annotations.append(
                    {"id": len(annotations) + 1, "image_id": number, "category_id": label + 1}
                    | {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": int(mask.sum()), "iscrowd": 0}
                    | {"segmentation": masks.rle(row)}
                )
        document = {
            "info": {"description": "Synthetic scenes rendered by rgbdet"},
            "images": [{"id": n, "file_name": f"{n:04d}.jpg"} | extent for n in numbers],
            "annotations": annotations,
            "categories": [{"id": n, "name": name} for n, name in enumerate(SOLIDS, 1)],
        }
        write_json(folder / f"{split}.json", document, indent=-1)
    return folder
