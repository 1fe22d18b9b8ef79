"""Finding each image's depth and intrinsics."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery import naming
from rgbdet.data.discovery.pairing import Pairing
from rgbdet.data.discovery.tree import Tree
from rgbdet.data.discovery.unregistered_depth import settle_registration
from rgbdet.data.frames.frame import DepthFile, FourthChannel
from rgbdet.data.readers.listing import FrameRecord, Listing, Search
from rgbdet.depth.files import fourth_channel_is_depth
from rgbdet.depth.units import Unit, UnitHints, UnitLike
from rgbdet.storage.arrays import DECODERS, read_array

DEPTH_QUALIFIERS = frozenset({"raw", "filled", "aligned", "registered", "to", "map", "maps", "mm"})
CAMERA_WORDS = frozenset(
    {"camera", "cameras", "intrinsic", "intrinsics", "calib", "calibration", "calibrations"}
)
CAMERA_QUALIFIERS = naming.COLOUR_WORDS | {"info", "matrix", "params", "parameters", "cam", "to"}
CAMERA_SUFFIXES = (".json", ".yaml", ".yml", ".txt")
NUMBERS_ONLY = (".npy", ".npz", ".exr", ".pfm")
# Kinds that are not read pair too, so that they get a message rather than go unnoticed.
DEPTH_SUFFIXES = (*DECODERS, ".raw", ".bin", ".h5", ".hdf5", ".mat", ".pkl", ".pt", ".bmp", ".webp")
FRAMES_PROBED = 8


def attach_depth(search: Search, listing: Listing, trained: UnitLike = None) -> None:
    """Set each entry's `depth`, by `--depth`, else by its format, else by the files' names.

    trained: what a model knows of the unit from its training.
    """
    option, entries = search.options.depth, listing.entries
    unit = replace(
        trained if isinstance(trained, UnitHints) else UnitHints(given_in_training=trained),
        given=search.options.depth_unit,
        format=listing.depth_unit or _format_unit(search.tree),
    )
    if listing.own_depth:
        for entry in entries:
            if listing.depth_unit and isinstance(entry.depth, DepthFile):
                entry.depth = replace(entry.depth, unit=unit)
        return
    if option is not None:
        for entry in entries:
            entry.depth = None
    if option == "none":
        return
    if option is not None and Path(option).is_file():
        if len(entries) > 1:
            raise RgbdetError(
                option, f"it is one file, for {len(entries)} images", "Name a folder."
            )
        entries[0].depth = DepthFile(Path(option), unit)
        return

    images = {entry.name for entry in entries}
    if option is None:
        tree = search.tree
        named = [
            n for n in tree.files(DEPTH_SUFFIXES) if naming.role(n) == "depth" and n not in images
        ]
        files = {*named, *(n for n in tree.files(NUMBERS_ONLY) if naming.role(n) == "colour")}
    else:
        tree = _tree_of(option, "--depth")
        # The folder may hold the colour images and their masks too.
        own = {entry.image.path.resolve() for entry in entries}
        named = [n for n in tree.files(DEPTH_SUFFIXES) if tree.path(n).resolve() not in own]
        files = set([n for n in named if naming.role(n) == "depth"] or named)
    cure = "Remove one, or name the right folder with --depth."
    words = naming.DEPTH_WORDS | DEPTH_QUALIFIERS
    pairing = Pairing("depth", words, search.tree.root, search.problems, cure)
    pairs = pairing.pair(sorted(images), sorted(files), by_time=True)
    for entry in entries:
        if entry.name in pairs:
            entry.depth = DepthFile(tree.path(pairs[entry.name]), unit)

    if option is None and not pairs:
        _attach_fourth_channels(entries, unit)
    untouched = len(pairing.images) == len(images) and not any(entry.depth for entry in entries)
    if entries and untouched and (option is not None or (named and len(images) > 1)):
        search.problems.error(
            tree.path(named[0]) if named else tree.root,
            f"no depth file here belongs to any image, such as {entries[0].name}",
            "Give depth files the images' names, or pass --depth none to go without.",
        )


def _format_unit(tree: Tree) -> Unit:
    """TUM recordings, known by their two lists, count in fifths of a millimetre."""
    return "tum" if tree.called("rgb.txt") and tree.called("depth.txt") else None


def _attach_fourth_channels(entries: list[FrameRecord], unit: UnitHints) -> None:
    able = [e for e in entries if e.image.path.suffix.lower() in (".png", ".tif", ".tiff")]

    def has_depth(entry: FrameRecord) -> bool:
        try:
            return fourth_channel_is_depth(read_array(entry.image.path))
        except RgbdetError:
            return False  # Loading the image reports it.

    if any(map(has_depth, able[:: len(able) // FRAMES_PROBED + 1])):
        for entry in able:
            entry.depth = FourthChannel(entry.image.path, unit)


def _tree_of(folder: str, option: str) -> Tree:
    if not Path(folder).is_dir():
        raise RgbdetError(folder, "no such file or folder", f"Check the path given to {option}.")
    return Tree(Path(folder))


@lru_cache(maxsize=4096)
def in_camera_folder(folder: str) -> bool:
    """Whether it is a folder like `intrinsics` or `calib/train`, and not `camera/labels`."""
    steps = [naming.words(step) for step in folder.split("/") if not naming.split_in(step)]
    return bool(steps and steps[-1] and CAMERA_WORDS.issuperset(steps[-1]))


def attach_cameras(search: Search, entries: list[FrameRecord]) -> None:
    """Set each entry's `camera`: a file named for the frame, else the nearest one above it."""
    _find_cameras(search, entries)
    settle_registration(entries, search.notes)


def _find_cameras(search: Search, entries: list[FrameRecord]) -> None:
    option = search.options.camera
    if option is not None and (option == "none" or Path(option).is_file()):
        for entry in entries:
            entry.camera = None if option == "none" else Path(option)
        return
    tree = search.tree if option is None else _tree_of(option, "--camera")
    waiting = [entry for entry in entries if option or entry.camera is None]
    shared: dict[str, list[str]] = {}
    own = []
    for name in tree.files(CAMERA_SUFFIXES) if waiting else ():
        folder, stem, _ = naming.parts(name)
        in_stem = set(naming.words(stem))
        if name in tree.claimed:
            continue
        if in_stem & (CAMERA_WORDS | {"k"}) and in_stem <= CAMERA_WORDS | CAMERA_QUALIFIERS | {"k"}:
            shared.setdefault(folder, []).append(name)
        elif option or in_stem & CAMERA_WORDS or in_camera_folder(folder):
            own.append(name)
    cure = "Remove one, or name the right one with --camera."
    pairing = Pairing("camera", CAMERA_WORDS | {"info"}, search.tree.root, search.problems, cure)
    pairs = pairing.pair({entry.name for entry in waiting}, own) if own else {}
    # A calibration named after its device, such as d435_intrinsics.json, serves its folder too.
    for name in pairing.files if own and not pairs else ():
        if "depth" not in naming.words(naming.parts(name)[1]):
            shared.setdefault(naming.parts(name)[0], []).append(name)

    @cache
    def nearest(folder: str) -> Path | None:
        below = (f"{folder}/{word}".lstrip("/") for word in sorted(CAMERA_WORDS))
        if not (names := shared.get(folder) or [n for step in below for n in shared.get(step, [])]):
            return nearest(folder.rpartition("/")[0]) if folder else None
        ours = [name for name in names if name.lower().rpartition("/")[2] == "camera.json"]
        colour = [
            n for n in names if naming.COLOUR_WORDS.intersection(naming.words(naming.parts(n)[1]))
        ]
        names = ours or colour or names
        if len(names) > 1:
            search.problems.error(tree.path(names[0]), f"{names[1]} holds intrinsics too", cure)
        return tree.path(names[0])

    for entry in waiting:
        paired = pairs.get(entry.name)
        entry.camera = tree.path(paired) if paired else nearest(naming.parts(entry.name)[0])
