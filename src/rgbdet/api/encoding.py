"""`depth encode`."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

from rgbdet.api.options import PathArg
from rgbdet.base.cache import fingerprint
from rgbdet.base.errors import RgbdetError, choose
from rgbdet.base.files import write_json
from rgbdet.base.outputs import claim, first_free, require_free
from rgbdet.base.progress import note, track
from rgbdet.base.threads import map_ahead
from rgbdet.config.options import DepthOptions, EncodeOptions, Runtime, build, require_known
from rgbdet.data.depth_folders import DepthItem, open_depth_folder
from rgbdet.data.sources import output_names
from rgbdet.depth.encoder import Encoder, as_picture
from rgbdet.depth.encodings import ENCODINGS
from rgbdet.draw.overlays import save_picture
from rgbdet.models.devices import choose_device

FRAMES_AT_ONCE = {"cpu": 1, "cuda": 16}


def encode_folder(data: PathArg, out: PathArg | None = None, **options: Any) -> dict[str, Any]:
    """Write a PNG of each depth map of a data set, a folder of depth files, or one file.

    The range of `gray`, `jet` and `surface` is that of the training split, or else of all frames.
    """
    require_known(options, DepthOptions, EncodeOptions, Runtime)
    name, device = (
        build(EncodeOptions, options).encoding,
        choose_device(build(Runtime, options).device),
    )
    choose(ENCODINGS, name, "--encoding")
    require_free(out)
    items = open_depth_folder(Path(data), build(DepthOptions, options))
    maps = track(map_ahead(DepthItem.read, items), "reading depth", len(items))
    facts = [(m.span, m.kind, m.unit, fingerprint(m.values, m.camera)) for m in maps]
    spans = [
        fact[0] for item, fact in zip(items, facts, strict=True) if fact[0] and item.sets_range
    ]
    if not spans:
        raise RgbdetError(data, "its depth is all holes", "Check the files with `rgbdet check`.")
    _, kind, unit, _ = facts[0]
    encoder = Encoder(name, kind, (min(near for near, _ in spans), max(far for _, far in spans)))
    note(f"depth: unit {unit}, range {encoder.span[0]:.2f} to {encoder.span[1]:.2f}")
    encoder.fitted((item.name, item.read()) for item in items[:: len(items) // 8 + 1])

    names = output_names([item.name for item in items], ".png")
    job = fingerprint("encode", name, names, facts)
    with claim(out or first_free(f"encode-{name}", job), job) as folder:
        pending = zip(
            names, track(map_ahead(DepthItem.read, items), "encoding", len(items)), strict=True
        )
        for _, alike in itertools.groupby(pending, lambda pair: pair[1].size):
            while chunk := dict(itertools.islice(alike, FRAMES_AT_ONCE[device.type])):
                levels = encoder.batch_levels(list(chunk.values()), next(iter(chunk)), device)
                for file, one in zip(chunk, levels.permute(0, 2, 3, 1).cpu().numpy(), strict=True):
                    save_picture(folder / file, as_picture(one))
        summary = {
            "encoding": name,
            "frames": len(items),
            "kind": kind,
            "range": list(encoder.span),
        }
        write_json(folder / "encoding.json", summary)
    return summary | {"out": str(folder)}
