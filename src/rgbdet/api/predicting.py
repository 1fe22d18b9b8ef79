"""`predict`, for an image or a folder."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from rgbdet.api.options import PathArg
from rgbdet.base.cache import fingerprint
from rgbdet.base.files import write_json
from rgbdet.base.outputs import claim, first_free
from rgbdet.base.progress import note, track
from rgbdet.base.threads import map_ahead
from rgbdet.config.options import DepthOptions, PredictOptions, Runtime, build, require_known
from rgbdet.data.frame import Frame
from rgbdet.data.sources import open_source, output_names, source_digest
from rgbdet.draw.overlays import draw_detections, save_picture
from rgbdet.inference.model import Model, as_model
from rgbdet.inference.positions import locate

PREDICTIONS_FILE = "predictions.json"


def predict(
    model: Model | PathArg, source: PathArg, out: PathArg | None = None, **options: Any
) -> list[dict[str, Any]]:
    """Detect objects in an image or a folder, and write each picture with its boxes drawn.

    Gives one dict an object: image, label, score, box (x1, y1, x2, y2), distance_m, position_m.
    out: where pictures and predictions.json go; by default a new folder under `runs`.
    """
    require_known(options, DepthOptions, PredictOptions, Runtime)
    reading, threshold = build(DepthOptions, options), build(PredictOptions, options).threshold
    loaded = as_model(model, build(Runtime, options).device)
    frames = open_source(
        Path(source), replace(reading, depth_unit=reading.depth_unit or loaded.run.depth_unit)
    )
    job = fingerprint("predict", loaded.run, reading, threshold, source_digest(frames))
    home = Path(source) if Path(source).is_dir() else Path(source).parent

    names = output_names([frame.name for frame in frames], ".jpg")
    records, spans, units = [], [], set()
    with claim(out or first_free("predict", job), job) as folder:
        samples = track(map_ahead(Frame.load, frames), "predicting", len(frames))
        for sample, name in zip(samples, names, strict=True):
            if sample.depth and (span := sample.depth.span):
                spans.append(span)
                units.add(sample.depth.unit)
            found = locate(loaded.detect(sample, threshold), sample.depth, sample.size)
            save_picture(folder / name, draw_detections(sample.image, found))
            records += [
                {"image": str(home / sample.name)} | record for record in found.to_records()
            ]
        write_json(folder / PREDICTIONS_FILE, records)
    if spans:
        near, far = min(near for near, _ in spans), max(far for _, far in spans)
        note(f"depth: unit {' and '.join(sorted(units))}, range {near:.2f} to {far:.2f}")
    note(
        f"{len(records)} objects in {len(frames)} images ({len(spans)} with depth); "
        f"pictures are in {folder}"
    )
    return records
