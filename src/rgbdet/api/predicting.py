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

    records = []
    with claim(out or first_free("predict", job), job) as folder:
        samples = track(map_ahead(Frame.load, frames), "predicting", len(frames))
        for number, (sample, name) in enumerate(
            zip(samples, output_names([f.name for f in frames], ".jpg"), strict=True)
        ):
            if number == 0 and sample.depth and (span := sample.depth.span):
                note(
                    f"depth of {sample.name}: unit {sample.depth.unit}, "
                    f"range {span[0]:.2f} to {span[1]:.2f}"
                )
            found = locate(loaded.detect(sample, threshold), sample.depth, sample.size)
            save_picture(folder / name, draw_detections(sample.image, found))
            records += [
                {"image": str(home / sample.name)} | record for record in found.to_records()
            ]
        write_json(folder / PREDICTIONS_FILE, records)
    with_depth = sum(frame.depth is not None for frame in frames)
    note(
        f"{len(records)} objects in {len(frames)} images ({with_depth} with depth); "
        f"pictures are in {folder}"
    )
    return records
