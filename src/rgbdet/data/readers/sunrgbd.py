"""SUN RGB-D: a folder a frame, with the toolbox's split and boxes where they are present."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rgbdet.data.discovery import naming
from rgbdet.data.frames.frame import DepthFile
from rgbdet.data.readers.listing import Label, Listing, ReadContext
from rgbdet.data.readers.matlab import as_list, read_mat
from rgbdet.data.readers.shapes import polygon_label
from rgbdet.depth.calibration.cameras import read_camera
from rgbdet.storage.files import parsing, read_json


def read(context: ReadContext) -> Listing | None:
    tree, options = context.tree, context.options
    files: dict[str, dict[str, str]] = {}
    for name in [*tree.roles, *tree.called("index.json")]:
        frame, _, kind = naming.parts(name)[0].rpartition("/")
        files.setdefault(frame, {})[kind.lower()] = name
    frames = {frame: own for frame, own in files.items() if own.keys() >= {"image", "depth_bfx"}}
    if not frames:
        return None
    splits, boxes = _splits(context), _boxes(context)
    cameras = {naming.parts(name)[0]: name for name in tree.called("intrinsics.txt")}

    records = []
    for frame, own in frames.items():
        # The published set holds a few broken label files, which should not stop all the rest.
        with context.problems.catching("warning"):
            polygons = own.get("annotation2dfinal")
            record = context.record(own["image"], polygons)
            key = _key(tree.path(frame).resolve().as_posix())
            record.split = splits.get(key)
            # The boxes are the 19-class benchmark's; only the polygons have walls and masks.
            if key in boxes and options.classes != "sunrgbd-37":
                record.objects = boxes[key]
            elif polygons:
                record.objects = _polygons(tree.path(polygons))
            if depth := own.get("depth_bfx" if options.depth == "filled" else "depth"):
                record.depth = DepthFile(tree.path(depth), options.depth_unit or "sunrgbd")
            if frame in cameras:
                c = read_camera(tree.path(cameras[frame]))
                record.camera = replace(c, cx=c.cx - 1, cy=c.cy - 1, size=record.size)
            records.append(record)
    own_depth = options.depth in (None, "filled")
    return Listing(records, keep="sunrgbd-19", depth_unit="sunrgbd", own_depth=own_depth)


def _key(path: str) -> str:
    """A frame's folder from its sensor on, without the prefix of whichever machine listed it."""
    path = re.sub("/+", "/", naming.fold(path)).rstrip("/")
    return re.sub(r".*?/(?=(kv1|kv2|realsense|xtion)/)", "", path, count=1)


def _splits(context: ReadContext) -> dict[str, str]:
    splits: dict[str, str] = {}
    for name in context.tree.called("allsplit.mat")[:1]:
        lists = read_mat(context.tree.path(name), "alltrain", "alltest")
        for split, paths in zip(("train", "test"), lists, strict=True):
            splits |= {_key(path): split for path in as_list(paths)}
    return splits


def _boxes(context: ReadContext) -> dict[str, list[Label]]:
    boxes = {}
    for name in context.tree.called("sunrgbdmeta2dbb_v2.mat")[:1]:
        (frames,) = read_mat(path := context.tree.path(name), "SUNRGBDMeta2DBB")
        with parsing(path, "SUN RGB-D boxes", "Download it again."):
            for frame in as_list(frames):
                objects = as_list(frame["groundtruth2DBB"])
                boxes[_key(frame["sequenceName"])] = [
                    _box(item) for item in objects if np.size(item["gtBb2D"]) == 4
                ]
    return boxes


def _box(item: dict[str, Any]) -> Label:
    x, y, width, height = np.asarray(item["gtBb2D"], float)  # Some are uint8, and would overflow.
    return Label(str(item["classname"]), (x - 1, y - 1, x - 1 + width, y - 1 + height))


def _polygons(path: Path) -> list[Label]:
    document = read_json(path)
    labels = []
    with parsing(path, "SUN RGB-D polygons", "Its frame is left out."):
        for polygon in document["frames"][0].get("polygon", []):
            owner = document["objects"][polygon["object"]]
            if owner and np.size(polygon["x"]) >= 3:
                outline = np.array([polygon["x"], polygon["y"]], float).T.ravel().tolist()
                labels.append(polygon_label(str(owner["name"]), outline))
    return labels
