"""`depth encode`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np
import torch
from typing_extensions import Unpack

from rgbdet.base.errors import RgbdetError, choose
from rgbdet.config.options import DepthOptions, EncodeOptions, Runtime, build, require_known
from rgbdet.data.inputs.depth_folders import DepthItem, open_depth_folder
from rgbdet.data.inputs.stills import output_names
from rgbdet.depth.encodings import ENCODINGS
from rgbdet.depth.fitted_encoder import Encoder, as_image
from rgbdet.draw.overlays import save_image
from rgbdet.models.devices import FRAMES_AT_ONCE, choose_device
from rgbdet.parallel.allocator import keeping_freed_memory
from rgbdet.parallel.threads import chunks, prefetch_map
from rgbdet.progress import note, track
from rgbdet.storage.files import write_json
from rgbdet.storage.hashing import fingerprint
from rgbdet.storage.outputs import claim, require_free
from rgbdet.types.generated import DepthEncodeKwargs, PathArg
from rgbdet.types.results import DepthEncodeResult

CHECKED_ROWS = 120


@keeping_freed_memory()
def encode_folder(
    data: PathArg, out: PathArg | None = None, **options: Unpack[DepthEncodeKwargs]
) -> DepthEncodeResult:
    """Write a PNG of each depth map of a dataset, a folder of depth files, or one file.

    The range of `gray`, `jet` and `surface` is that of the training split, or else of all frames.
    """
    require_known(options, DepthOptions, EncodeOptions, Runtime)
    name = build(EncodeOptions, options).encoding
    device = choose_device(build(Runtime, options).device)
    choose(ENCODINGS, name, "--encoding")
    require_free(out)
    items = open_depth_folder(Path(data), build(DepthOptions, options))
    maps = track(prefetch_map(DepthItem.read, items), "reading depth", len(items))
    stats = [(m.span, m.kind, m.unit, fingerprint(m.values, m.camera)) for m in maps]
    spans = [own[0] for item, own in zip(items, stats, strict=True) if own[0] and item.sets_range]
    if not spans:
        raise RgbdetError(data, "its depth is all holes", "Check the files with `rgbdet check`.")
    _, kind, unit, _ = stats[0]
    encoder = Encoder(name, kind, (min(near for near, _ in spans), max(far for _, far in spans)))
    note(f"depth: unit {unit}, range {encoder.span[0]:.2f} to {encoder.span[1]:.2f}")
    some = items[:: len(items) // 8 + 1]
    encoder.fitted((item.name, item.read().within(CHECKED_ROWS)) for item in some)  # It may warn.

    names = output_names([item.name for item in items], ".png")
    job = fingerprint("encode", name, names, stats)
    with claim(out, job, f"encode-{name}") as folder:

        def write(entry: tuple[str, np.ndarray]) -> None:
            save_image(folder / entry[0], as_image(entry[1]))

        written = prefetch_map(write, zip(names, _levels(items, encoder, device), strict=True))
        summary = {
            "encoding": name,
            "frames": sum(1 for _ in track(written, "encoding", len(items))),
            "kind": kind,
            "range": list(encoder.span),
        }
        write_json(folder / "encoding.json", summary)
    return cast(DepthEncodeResult, summary | {"out": str(folder)})


def _levels(items: list[DepthItem], encoder: Encoder, device: torch.device) -> Iterator[np.ndarray]:
    named = zip(items, prefetch_map(DepthItem.read, items), strict=True)
    for _, alike in itertools.groupby(named, lambda pair: pair[1].size):
        for chunk in chunks(alike, FRAMES_AT_ONCE[device.type]):
            levels = encoder.batch_levels([depth for _, depth in chunk], chunk[0][0].name, device)
            yield from levels.permute(0, 2, 3, 1).cpu().numpy()
