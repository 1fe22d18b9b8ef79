"""`check`."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import cast

import msgspec
import numpy as np
from typing_extensions import Unpack

from rgbdet.base.errors import needing
from rgbdet.config.options import DataOptions, build, require_known
from rgbdet.data.checks.frame_stats import FrameStats
from rgbdet.data.checks.inspection import FULL_ALIGNMENT, inspect, summarise_depth
from rgbdet.data.dataset import UNSPLIT, Dataset, index, read_context
from rgbdet.data.discovery.inventory import take_inventory
from rgbdet.data.frames.frame import Frame
from rgbdet.data.splitting.splits import seeded_split
from rgbdet.draw.overlays import save_image
from rgbdet.draw.sheets import contact_sheet
from rgbdet.storage.hashing import fingerprint
from rgbdet.storage.outputs import claim, require_free
from rgbdet.types.generated import CheckKwargs, PathArg
from rgbdet.types.results import CheckedDepth, CheckResult, SplitCounts

SHEET_FILE, SHEET_FRAMES = "contact_sheet.jpg", 12


@needing("check")
def check(data: PathArg, out: PathArg | None = None, **options: Unpack[CheckKwargs]) -> CheckResult:
    """Read every frame, and give what was found and every problem with its file and cure.

    out: the folder for the contact sheet; by default `runs/check-NAME`.
    """
    require_known(options, DataOptions)
    reading = build(DataOptions, options)
    job = fingerprint("check", Path(data).resolve())
    require_free(out, job)
    dataset = index(context := read_context(Path(data), reading))
    depth_files = {frame.depth.path for frame in dataset.frames if frame.depth}
    pictures = take_inventory(context, {frame.name for frame in dataset.frames}, depth_files)
    lines = pictures.notes()
    dataset.notes[:] = [note for note in dataset.notes if note not in lines] + lines
    stats = inspect(dataset.splits, dataset.problems, dataset.notes, FULL_ALIGNMENT)
    splits = dataset.splits
    if dataset.classes and list(splits) == [UNSPLIT] and len(stats) == len(dataset.frames) > 1:
        train, val = seeded_split(dataset.frames, stats, dataset.notes)
        splits = {"train": train, "val": val}
        dataset.notes.append(
            "the data has no split; train and val are the seeded ones that training will use"
        )

    sheet = None
    if shown := _sheet_frames(dataset, stats):
        samples = [frame.load(with_depth=stats[frame].depth is not None) for frame in shown]
        with claim(out, job, f"check-{dataset.root.resolve().name}") as folder:
            save_image(sheet := folder / SHEET_FILE, contact_sheet(samples))
    depth = summarise_depth(list(stats.values()))
    return {
        "format": dataset.format,
        "classes": [category.name for category in dataset.classes],
        "splits": {name: _counts(frames, stats) for name, frames in splits.items()},
        "depth": cast(CheckedDepth, asdict(depth) | {"summary": str(depth)}) if depth else None,
        "pictures": msgspec.to_builtins(pictures),
        "problems": msgspec.to_builtins(list(dataset.problems)),
        "notes": dataset.notes,
        "contact_sheet": str(sheet) if sheet else None,
    }


def _counts(frames: list[Frame], stats: dict[Frame, FrameStats]) -> SplitCounts:
    objects: Counter[str] = Counter()
    for frame in frames:
        if truth := frame.truth:
            objects.update(truth.names if truth.crowd is None else truth[~truth.crowd].names)
    return {
        "images": len(frames),
        "objects": objects.total(),
        "with_depth": sum(frame in stats and stats[frame].depth is not None for frame in frames),
        "per_class": dict(objects),
    }


def _sheet_frames(dataset: Dataset, stats: dict[Frame, FrameStats]) -> list[Frame]:
    """Frames whose depth is suspect, then others spread evenly."""
    blamed = {problem.file for problem in dataset.problems}
    frames = [frame for frame, own in stats.items() if own.masks_read]
    suspect = [frame for frame in frames if frame.depth and str(frame.depth.path) in blamed]
    picks = np.linspace(0, len(frames) - 1, SHEET_FRAMES).astype(int) if frames else ()
    spread = [frames[n] for n in picks]
    return list(dict.fromkeys(suspect[: SHEET_FRAMES // 2] + spread))[:SHEET_FRAMES]
