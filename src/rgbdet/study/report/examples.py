"""The frames that changed most, as pictures for the report."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from rgbdet.data.frames.frame import Frame
from rgbdet.draw.overlays import colour_depth, draw_detections, save_picture
from rgbdet.draw.sheets import fitted
from rgbdet.evaluation.calibration import judged
from rgbdet.structures import Detections
from rgbdet.study.record import Example

EACH_WAY = 3
PICTURE = 300, 360


def _errors(found: Detections, frame: Frame) -> int:
    """Missed objects and false ones."""
    assert frame.truth is not None
    _, hit, objects = judged([found], [frame.truth])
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
            examples.append(Example(frames[row].name, paths, f"{title}: {counts} missed or false"))
    return examples


def _save(folder: Path, number: int, frame: Frame, found: dict[str, Detections]) -> dict[str, str]:
    sample = frame.load()
    assert sample.truth is not None
    size, truth = fitted(sample.size, PICTURE), sample.truth[~sample.truth.ignored]
    pictures = {"The labels": draw_detections(sample.image, truth, size, scores=False)}
    if sample.depth:
        pictures["The depth"] = colour_depth(sample.depth, size)
    pictures |= {name: draw_detections(sample.image, own, size) for name, own in found.items()}
    paths = {caption: f"examples/{number}-{n}.jpg" for n, caption in enumerate(pictures)}
    for caption, picture in pictures.items():
        save_picture(folder / paths[caption], picture)
    return paths
