"""The images of the report: the frames that changed most, and composed training frames."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from rgbdet.data.frames.frame import Frame
from rgbdet.draw.overlays import colour_depth, draw_detections, save_image
from rgbdet.draw.sheets import fitted
from rgbdet.evaluation.calibration import ranked_hits
from rgbdet.inference.run import read_run
from rgbdet.storage.files import replacing
from rgbdet.structures import Detections
from rgbdet.study.record import ComposedFrames, Example

COMPOSED_FILE = "composed.jpg"
EACH_WAY = 3
IMAGE_SIZE = 300, 360


def _errors(found: Detections, frame: Frame) -> int:
    """Missed objects and false positives."""
    assert frame.truth is not None
    _, hit, objects = ranked_hits([found], [frame.truth])
    return objects + len(hit) - 2 * int(hit.sum())


def save_examples(
    folder: Path, frames: list[Frame], found: dict[str, list[Detections]]
) -> list[Example]:
    """`found` holds the detections of a baseline and of an arm by name, or those of one model."""
    errors = np.array([list(map(_errors, own, frames)) for own in found.values()])
    if len(found) == 1:
        objects = np.array([(~f.truth.ignored).sum() if f.truth else 0 for f in frames])
        ways = {"Among the best": objects - 2 * errors[0], "Among the worst": errors[0]}
    else:
        ways = {"Most improved": errors[0] - errors[1], "Most worsened": errors[1] - errors[0]}
    examples: list[Example] = []
    for title, merit in ways.items():
        for row in np.argsort(-merit, kind="stable")[:EACH_WAY]:
            if merit[row] <= 0:
                break
            counts = " to ".join(map(str, errors[:, row]))
            shown = {name: own[row] for name, own in found.items()}
            paths = _save(folder, len(examples), frames[row], shown)
            caption = f"{title}: {counts} errors (misses and false positives)"
            examples.append(Example(frames[row].name, paths, caption))
    return examples


def _save(folder: Path, number: int, frame: Frame, found: dict[str, Detections]) -> dict[str, str]:
    sample = frame.load()
    assert sample.truth is not None
    size, truth = fitted(sample.size, IMAGE_SIZE), sample.truth[~sample.truth.ignored]
    images = {"Ground truth": draw_detections(sample.image, truth, size, scores=False)}
    if sample.depth:
        images["Depth"] = colour_depth(sample.depth, size)
    images |= {name: draw_detections(sample.image, own, size) for name, own in found.items()}
    paths = {caption: f"examples/{number}-{n}.jpg" for n, caption in enumerate(images)}
    for caption, image in images.items():
        save_image(folder / paths[caption], image)
    return paths


def save_composed(folder: Path, run: str) -> ComposedFrames | None:
    """Copy a run's sheet of composed frames, so that the report needs none of the runs."""
    if not (sheet := folder / run / COMPOSED_FILE).is_file():
        return None
    with replacing(folder / (name := f"examples/{COMPOSED_FILE}")) as scratch:
        scratch.write_bytes(sheet.read_bytes())
    return ComposedFrames(name, bool(read_run(folder / run).data.get("composed_with_depth")))
