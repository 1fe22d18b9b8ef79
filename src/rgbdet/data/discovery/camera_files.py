"""Which calibration file serves each image."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated

import msgspec

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery import naming
from rgbdet.data.discovery.pairing import Pairing
from rgbdet.data.discovery.tree import Tree
from rgbdet.data.readers.listing import FrameRecord, ReadContext
from rgbdet.depth.calibration.cameras import read_rig, states_depth_format
from rgbdet.storage.files import parsing, read_json
from rgbdet.structures import Camera

CAMERA_WORDS = frozenset(
    {"camera", "cameras", "intrinsic", "intrinsics", "calib", "calibration", "calibrations"}
)
QUALIFIERS = frozenset({"info", "matrix", "params", "parameters", "cam", "to", "k"})
POSE_WORDS = frozenset({"pose", "poses", "extrinsic", "extrinsics", "trajectory"})
CAMERA_SUFFIXES = (".json", ".yaml", ".yml", ".txt", ".csv", ".xml")
CURE = "Remove one, or name the right one with --camera."
_VIEWER_METADATA = re.compile(r"(color|depth)[_-]metadata\.csv$")


class _BopCamera(msgspec.Struct):
    matrix: Annotated[list[float], msgspec.Meta(min_length=9, max_length=9)] = msgspec.field(
        name="cam_K"
    )
    depth_scale: Annotated[float, msgspec.Meta(gt=0, lt=1e6)] = 1


def bop_cameras(
    context: ReadContext, records: list[FrameRecord]
) -> Iterator[tuple[FrameRecord, Camera, float]]:
    """Each frame of a BOP scene, with its camera and its depth's metres per stored unit."""
    scenes = {naming.parts(name)[0]: name for name in context.tree.called("scene_camera.json")}
    frames = defaultdict(list)
    for record in records if scenes else ():
        folder, stem, _ = naming.parts(record.name)
        if (name := scenes.get(folder.rpartition("/")[0])) and stem.isdecimal():
            frames[name].append((record, int(stem)))
    for name, own in frames.items():
        context.tree.claimed.add(name)
        path = context.tree.path(name)
        with context.problems.catching(), parsing(path, "BOP cameras", "List each image's cam_K."):
            cameras = read_json(path, dict[int, _BopCamera])
            for record, number in own:
                fx, _, cx, _, fy, cy, *_ = cameras[number].matrix
                if min(fx, fy) <= 0:
                    raise ValueError(f"the focal length of image {number} is not above 0")
                camera = Camera(fx, fy, cx, cy, record.image_size())
                yield record, camera, cameras[number].depth_scale / 1000


@lru_cache(maxsize=4096)
def in_camera_folder(folder: str) -> bool:
    """Whether it is a folder like `intrinsics` or `calib/train`, and not `camera/labels`."""
    steps = [naming.words(step) for step in folder.split("/") if not naming.split_in(step)]
    return bool(steps and steps[-1] and CAMERA_WORDS.issuperset(steps[-1]))


def find_cameras(context: ReadContext, records: list[FrameRecord]) -> None:
    """Set each record's `camera`: a file named for the frame, else the nearest one above it."""
    option = context.options.camera
    if option is not None and (option == "none" or Path(option).is_file()):
        for record in records:
            record.camera = None if option == "none" else Path(option)
        return
    tree = context.tree if option is None else Tree.of_option(option, "--camera")
    if option is None:
        for record, camera, _ in bop_cameras(context, records):
            record.camera = camera
    if not (waiting := [record for record in records if option or record.camera is None]):
        return
    shared, own = _candidates(tree, any_name=option is not None)
    words = CAMERA_WORDS | {"info", "params", "metadata", "depth"}
    pairing = Pairing("camera", words, context.tree.root, context.problems, CURE)
    pairs = pairing.pair({record.name for record in waiting}, own)
    # A calibration named after its device, such as d435_intrinsics.json, serves its folder too.
    for name in pairing.files if not pairs else ():
        if not _VIEWER_METADATA.search(name.lower()):
            shared[naming.parts(name)[0]].append(name)
    if not option:
        usable = set(_usable(context, list(pairs.values()), alternatives=False))
        pairs = {image: name for image, name in pairs.items() if name in usable}

    @cache
    def nearest(folder: str) -> Path | None:
        below = (f"{folder}/{word}".lstrip("/") for word in sorted(CAMERA_WORDS))
        names = shared[folder] or [name for step in below for name in shared[step]]
        ours = [name for name in names if name.lower().rpartition("/")[2] == "camera.json"]
        rgb = [name for name in names if naming.RGB_WORDS.intersection(_stem_words(name))]
        names = ours or rgb or names
        if not (names := names if option else _usable(context, names, alternatives=True)):
            return nearest(folder.rpartition("/")[0]) if folder else None
        if len(names) > 1:
            context.problems.error(tree.path(names[0]), f"{names[1]} holds intrinsics too", CURE)
        return tree.path(names[0])

    for record in waiting:
        paired = pairs.get(record.name)
        record.camera = tree.path(paired) if paired else nearest(naming.parts(record.name)[0])


def _stem_words(name: str) -> set[str]:
    return set(naming.words(naming.parts(name)[1]))


def _candidates(tree: Tree, any_name: bool) -> tuple[dict[str, list[str]], list[str]]:
    """Files whose names say only `camera` or the like, by folder; and those that say more."""
    shared, own = defaultdict(list), []
    names = [name for name in tree.files(CAMERA_SUFFIXES) if name not in tree.claimed]
    folded = set(map(str.lower, names))
    for name in names:
        folder, words = naming.parts(name)[0], _stem_words(name)
        if match := _VIEWER_METADATA.search(name.lower()):
            # The depth stream's file serves only where the color stream has none.
            color = f"{match.string[: match.start()]}color{match.string[match.end(1) :]}"
            own += [name] if match[1] == "color" or color not in folded else []
        elif "depth" in words or (words & POSE_WORDS and not words & {"intrinsic", "intrinsics"}):
            continue
        elif words & {"k", *CAMERA_WORDS} and words <= CAMERA_WORDS | QUALIFIERS | naming.RGB_WORDS:
            shared[folder].append(name)
        elif any_name or words & CAMERA_WORDS or in_camera_folder(folder):
            own.append(name)
    return shared, own


def _usable(context: ReadContext, names: list[str], alternatives: bool) -> list[str]:
    """Those that can be read. Intrinsics are optional, so a file that is missed is a warning."""
    errors = {}
    for name in names:
        try:
            read_rig(context.tree.path(name))
        except RgbdetError as error:
            # Going on without such a file would give wrong distances, so loading reports it.
            if not states_depth_format(context.tree.path(name)):
                errors[name] = error
    if errors and (len(errors) == len(names) or not alternatives):
        first = next(iter(errors.values()))
        context.problems.warn(first.where, f"{first.cause}, so it is not used", first.cure)
    return [name for name in names if name not in errors]
