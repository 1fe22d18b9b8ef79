"""KITTI: the object set (`image_2`, `label_2`, `calib`, `velodyne`) and the depth sets' drives."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from rgbdet.data.discovery import naming
from rgbdet.data.frames.frame import DepthFile
from rgbdet.data.readers.listing import FrameRecord, Label, Listing, ReadContext, class_names
from rgbdet.depth.lidar import project_lidar
from rgbdet.storage.files import parsing, read_text
from rgbdet.structures import DepthMap, Size

_OBJECT_IMAGE = re.compile(r"(.*/|)image_2/([^/]+)\.\w+")
_DRIVE_FILE = re.compile(
    r"(?:.*/|)((\d+_\d+_\d+)_drive_[^/]+)/(?:.*/|)image_02/(?:data/|)(\d+)\.\w+"
)
UNLABELLED = "DontCare"


@dataclass(frozen=True, slots=True)
class _Scan:
    path: Path
    calibration: Path
    size: Size

    def read(self) -> DepthMap:
        return project_lidar(self.path, self.calibration, self.size)


def read(context: ReadContext) -> Listing | None:
    return _object_set(context) or _drives(context)


def _object_set(context: ReadContext) -> Listing | None:
    tree = context.tree
    files = {naming.fold(name): name for name in tree.files([".txt", ".bin"])}
    records = []
    for image in tree.images():
        if not (match := _OBJECT_IMAGE.fullmatch(naming.fold(image))):
            continue
        labels, calibration, scan = (
            files.get(f"{match[1]}{folder}/{match[2]}{suffix}")
            for folder, suffix in (("label_2", ".txt"), ("calib", ".txt"), ("velodyne", ".bin"))
        )
        if labels is None:
            continue
        with context.problems.catching():
            record = context.record(image, labels)
            record.objects = _objects(tree.path(labels))
            if calibration:
                record.camera = tree.path(calibration)
            if scan and calibration and record.size:
                record.depth = _Scan(tree.path(scan), tree.path(calibration), record.size)
            records.append(record)
    if not records:
        return None
    _ignore_unlabelled_regions(records)
    return Listing(records, depth_unit="kitti")


def _objects(path: Path) -> list[Label]:
    rows = [line.split() for line in read_text(path).splitlines() if line.strip()]
    with parsing(path, "KITTI labels", "Each line needs a class and, from its fifth field, a box."):
        return [Label(row[0], tuple(float(row[n]) for n in range(4, 8))) for row in rows]


def _ignore_unlabelled_regions(records: list[FrameRecord]) -> None:
    """A DontCare region may hold any class, so it becomes a crowd of each."""
    classes = [name for name in class_names(records) if name != UNLABELLED]
    for record in records:
        regions = [label.box for label in record.objects if label.category == UNLABELLED]
        record.objects = [label for label in record.objects if label.category != UNLABELLED]
        record.objects += [Label(name, box, crowd=True) for box in regions for name in classes]


def _drives(context: ReadContext) -> Listing | None:
    tree = context.tree
    matches = {name: match for name in tree.roles if (match := _DRIVE_FILE.fullmatch(name))}
    depths = {(m[1], m[3]): name for name, m in matches.items() if "/groundtruth/" in name}
    cameras = {
        naming.parts(name)[0].rpartition("/")[2]: name
        for name in tree.called("calib_cam_to_cam.txt")
    }
    records = []
    for name, match in matches.items():
        if "proj_depth" not in name and (depth := depths.get((match[1], match[3]))):
            with context.problems.catching():
                record = context.record(name)
                record.split = naming.split_in(depth.partition(match[1])[0])
                record.depth = DepthFile(tree.path(depth), context.options.depth_unit or "kitti")
                record.camera = tree.path(cameras[match[2]]) if match[2] in cameras else None
                records.append(record)
    if not records:
        return None
    return Listing(records, depth_unit="kitti", own_depth=context.options.depth is None)
