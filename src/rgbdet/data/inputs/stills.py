"""Images to predict on, with the depth and intrinsics that are given or lie beside them."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.config.options import DataOptions, DepthOptions
from rgbdet.data.dataset import unlabelled_records
from rgbdet.data.discovery import naming
from rgbdet.data.discovery.camera_files import CAMERA_SUFFIXES, in_camera_folder
from rgbdet.data.discovery.frame_keys import related_names
from rgbdet.data.discovery.sidecars import attach_cameras, attach_depth
from rgbdet.data.discovery.tree import Tree, require_exists, walk
from rgbdet.data.frames.frame import Frame, GivenDepth
from rgbdet.data.frames.images import IMAGE_SUFFIXES, UPRIGHT, ExifTransform, as_rgb
from rgbdet.data.readers.listing import Listing, ReadContext
from rgbdet.depth.calibration.cameras import CameraLike
from rgbdet.depth.files import DepthLike
from rgbdet.depth.units import UnitLike, as_hints
from rgbdet.structures import Sample


def open_source(
    source: Path, options: DepthOptions, camera_without_depth: bool = False, unit: UnitLike = None
) -> list[Frame]:
    """Frames named by their paths below `source`; a single image by its own name.

    unit: what the model knows of the unit, for depth whose own files state none.
    """
    require_exists(source)
    if source.is_file() and source.suffix.lower() not in IMAGE_SUFFIXES:
        kinds = ", ".join(sorted(IMAGE_SUFFIXES))
        cure = f"Give a folder, a video, a recording or one of {kinds}."
        raise RgbdetError(source, "this kind of file is not read", cure)
    folder = (source if source.is_dir() else source.parent).absolute()
    root = _surroundings(folder)
    inside = folder.relative_to(root).as_posix().removeprefix(".")
    prefix = f"{inside}/" if inside else ""

    names = [*walk(root, inside, source.is_dir()), *walk(root, recursive=False)]
    for beside in _sidecar_folders(root, folder):
        names += walk(root, beside.relative_to(root).as_posix())
    if source.is_file():
        cameras = [name for name in names if name.lower().endswith(CAMERA_SUFFIXES)]
        names = cameras + related_names(names, source.name)
    tree = Tree(root, names)
    images = [name for name in tree.images() if name.startswith(prefix)]
    if source.is_file():
        images = [prefix + source.name]
    if not images:
        raise RgbdetError(source, "it holds no images", "Check the path.")

    context = ReadContext(tree, DataOptions(**asdict(options)))
    listing = Listing(unlabelled_records(tree, images))
    attach_depth(context, listing, unit)
    attach_cameras(context, [e for e in listing.records if e.depth or camera_without_depth])
    context.problems.raise_or_warn()
    for record in listing.records:
        record.name = record.name.removeprefix(prefix)
    return [record.frame(record.name) for record in listing.records]


def output_names(names: list[str], suffix: str) -> list[str]:
    """Each name with `suffix` in place of its own; after its own, where two would become one."""
    stems = [name[: len(name) - len(naming.parts(name)[2])] for name in names]
    repeats = Counter(map(naming.fold, stems))
    return [
        (name if repeats[naming.fold(stem)] > 1 else stem) + suffix
        for name, stem in zip(names, stems, strict=True)
    ]


def withheld(given: object) -> bool:
    return isinstance(given, str) and given == "none"


def gather(
    image: Any, depth: DepthLike | None, camera: CameraLike | None, unit: UnitLike, estimating: bool
) -> Sample:
    """One sample from files or arrays. What is not given is looked for beside an image file."""
    if isinstance(image, str | PathLike):
        if Path(image).is_dir():
            raise RgbdetError(image, "it is a folder", "Use rgbdet.predict(model, folder).")
        has_camera = camera is not None or getattr(depth, "camera", None) is not None
        options = DepthOptions(
            None if depth is None else "none", as_hints(unit).given, "none" if has_camera else None
        )
        (frame,) = open_source(Path(image), options, estimating or depth is not None, unit)
    else:
        frame = Frame("image", "image", GivenImage(as_rgb(image)))
    if depth is not None and not withheld(depth):
        frame = replace(frame, depth=GivenDepth(depth, unit))
    if camera is not None and not withheld(camera):
        frame = replace(frame, camera=camera)
    return frame.load()


@dataclass(frozen=True)
class GivenImage:
    pixels: np.ndarray
    path: Path = Path("image")

    def read(self) -> tuple[np.ndarray, ExifTransform]:
        return self.pixels, UPRIGHT


def _depth_folders(parent: Path) -> list[Path]:
    return [p for p in parent.iterdir() if naming.role(f"{p.name}/.") == "depth" and p.is_dir()]


def _sidecar_folders(root: Path, folder: Path) -> list[Path]:
    """Depth and calibration folders in `folder` and `root`. The nearer depth hides the other."""
    cameras = (p for p in {*root.iterdir(), *folder.iterdir()} if in_camera_folder(p.name))
    return [*filter(Path.is_dir, cameras), *(_depth_folders(folder) or _depth_folders(root))]


def _surroundings(folder: Path) -> Path:
    """Where `depth` may lie: above `images` or `images/val`, else in `folder` itself."""
    for candidate in (folder, folder.parent):
        if (naming.RGB_WORDS | {"left"}).intersection(naming.words(candidate.name)):
            root = candidate.parent
            # Roboflow writes `valid/images`, and the camera's depth then lies above the splits.
            above = root.name.lower() in naming.SPLITS and not _depth_folders(root)
            return root.parent if above and _depth_folders(root.parent) else root
    return folder
