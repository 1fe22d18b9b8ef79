"""Which files are depth, and which image each belongs to."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery import naming
from rgbdet.data.discovery.inventory import some_names
from rgbdet.data.discovery.pairing import Pairing
from rgbdet.data.discovery.roles import bit_depth
from rgbdet.data.discovery.tree import Tree
from rgbdet.data.frames.frame import DepthFile, FourthChannel
from rgbdet.data.readers.listing import FrameRecord, ReadContext
from rgbdet.depth.files import fourth_channel_is_depth
from rgbdet.depth.units import UnitHints
from rgbdet.storage.arrays import DECODERS, read_array

QUALIFIERS = frozenset(
    {"raw", "filled", "aligned", "registered", "transformed", "to", "map", "maps", "mm", "cm"}
)
ARRAY_SUFFIXES = (".npy", ".npz", ".exr", ".pfm")
HDF5_SUFFIXES = (".h5", ".hdf5")
# Types that are not read are paired too, so that they get an error instead of going unnoticed.
DEPTH_SUFFIXES = (*DECODERS, ".bin", ".mat", ".pkl", ".pt", ".bmp", ".webp")
OTHER_SUFFIXES = (".csv", ".dat", ".gz", ".avi", ".mkv", ".mov", ".mp4")
WEIGHTS_WORDS = frozenset({"model", "models", "weights", "checkpoint", "checkpoints"})
FRAMES_PROBED, STREAMS_PROBED = 8, 32
_NAMED_UNIT = re.compile(r"depth[ ._-]?([cm]m)(?![a-z])")


def find_depth(context: ReadContext, records: list[FrameRecord], unit: UnitHints) -> None:
    """Set each record's `depth` from the `--depth` folder, or else from the dataset's own files."""
    option, images = context.options.depth, {record.name for record in records}
    if option is None:
        tree = context.tree
        names = [n for n in tree.files(DEPTH_SUFFIXES) if n not in images and n not in tree.claimed]
    else:
        tree = Tree.of_option(option, "--depth")
        # The folder may hold the images and their masks too.
        own = {record.image.path.resolve() for record in records}
        names = [n for n in tree.files(DEPTH_SUFFIXES) if tree.path(n).resolve() not in own]
    roles = {name: tree.roles.get(name) or naming.role(name) for name in names}
    named = [name for name in names if roles[name] == "depth"]
    unnamed = [name for name in names if roles[name] == "16-bit"]
    arrays = [n for n in names if roles[n] == "rgb" and naming.parts(n)[2] in ARRAY_SUFFIXES]
    hdf5 = [n for n in names if roles[n] == "rgb" and naming.parts(n)[2] in HDF5_SUFFIXES]
    if option is None:
        named += _holding_maps(tree, hdf5) if not named else []
    else:
        named, arrays = named or unnamed or [n for n in names if roles[n] != "mask"] or names, []

    cure = "Remove one, or name the right folder with --depth."
    words = naming.DEPTH_WORDS | QUALIFIERS
    pairing = Pairing("depth", words, context.tree.root, context.problems, cure)
    # An array without a depth word may hold anything, so it needs its image's own name.
    streams = {*named, *(name for name in arrays if not naming.own_words(name))}
    precise, coarse = _by_precision(tree, [*named, *arrays])
    pairs: dict[str, str] = {}
    unpaired = sorted(images)
    for files in filter(None, (precise, coarse)):
        pairs |= pairing.pair(unpaired, files, streams, context.tree.images())
        unpaired = list(pairing.images)
    for record in records:
        if name := pairs.get(record.name):
            stated = _NAMED_UNIT.search(naming.fold(name))
            hints = replace(unit, format=stated[1]) if stated and not unit.format else unit
            record.depth = DepthFile(tree.path(name), hints)

    if option is None and not pairs:
        _attach_fourth_channels(context, records, unit)
    if not records or len(unpaired) < len(images) or any(record.depth for record in records):
        return
    if option is not None or (named and len(images) > 1):
        context.problems.error(
            tree.path(named[0]) if named else tree.root,
            f"no depth file here belongs to any image, such as {records[0].name}",
            "Give depth files the images' names or numbers, or pass --depth none to go without.",
        )
    else:
        others = [name for name in tree.files(OTHER_SUFFIXES) if naming.role(name) == "depth"]
        others += [name for name in hdf5 if WEIGHTS_WORDS.isdisjoint(naming.words(name))]
        # Beside one image of many, depth files are those of the other images.
        others += named if len(tree.images()) == 1 else []
        _report_unused(context, sorted({*unnamed, *_holding_maps(tree, arrays), *others}))


def _holding_maps(tree: Tree, names: list[str]) -> list[str]:
    """Those whose stream starts with a file that can be read as one plane of numbers."""

    def is_map(name: str) -> bool:
        array = _read_if_possible(tree.path(name))
        return array is not None and array.ndim == 2 and min(array.shape) > 16

    streams = list(naming.grouped(names, naming.stream).values())
    if len(streams) > STREAMS_PROBED:  # The names have no counter, so take them for one stream.
        streams = [names]
    return [name for stream in streams if is_map(stream[0]) for name in stream]


def _by_precision(tree: Tree, names: list[str]) -> tuple[list[str], list[str]]:
    """Tools save a preview or an 8-bit copy beside the sensor's values, which are preferred."""
    if len(streams := naming.grouped(names, naming.stream).values()) > STREAMS_PROBED:
        streams = naming.grouped(names, lambda name: naming.parts(name)[2]).values()
    if len(streams) < 2:
        return names, []
    coarse = {n for own in streams if bit_depth(tree.path(own[0])) == "8-bit" for n in own}
    return sorted(set(names) - coarse), sorted(coarse)


def _report_unused(context: ReadContext, names: list[str]) -> None:
    if names:
        path = context.tree.path(names[0])
        cause = f"{len(names)} files may hold depth, but are not used: {some_names(names)}"
        cure = (
            f"If they do, pass --depth {path.parent}. Each must be one depth map, saved as "
            f"{', '.join(DECODERS)}. Otherwise pass --depth none."
        )
        context.problems.warn(path, cause, cure)


def _attach_fourth_channels(
    context: ReadContext, records: list[FrameRecord], unit: UnitHints
) -> None:
    able = [e for e in records if e.image.path.suffix.lower() in (".png", ".tif", ".tiff")]
    arrays = map(_read_if_possible, (e.image.path for e in able[:: len(able) // FRAMES_PROBED + 1]))
    translucent = False
    for array in (a for a in arrays if a is not None and a.ndim == 3 and a.shape[2] == 4):
        if fourth_channel_is_depth(array):
            for record in able:
                record.depth = FourthChannel(record.image.path, unit)
            return
        translucent |= bool(np.ptp(array[..., 3]))
    if translucent:
        context.notes.append("the images' alpha channel is taken for transparency, not for depth")


def _read_if_possible(path: Path) -> np.ndarray | None:
    try:
        return read_array(path)
    except RgbdetError:
        return None  # Loading the frame reports it.
