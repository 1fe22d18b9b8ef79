"""Example pictures for the report."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from rgbdet.config.options import DEFAULT_THRESHOLD
from rgbdet.data.frame import Frame
from rgbdet.draw.overlays import colour_depth, draw_detections, save_picture
from rgbdet.draw.sheets import fitted
from rgbdet.study.analysis import saved_detections
from rgbdet.study.record import ArmResult, Example

EXAMPLES = 6
PICTURE = 300, 360


def save_examples(folder: Path, arms: list[ArmResult], frames: list[Frame]) -> list[Example]:
    """The first seed of the best depth arm and of its baseline, on frames spread evenly.

    The frames are not chosen by any result, so they flatter no arm.
    """
    best = max(arms, key=lambda arm: (arm.baseline is not None, arm.AP))
    shown = [arm for arm in arms if arm.name in (best.baseline, best.name)]
    found = {arm.name: saved_detections(folder / arm.runs[0], frames) for arm in shown}
    labelled = [
        n for n, frame in enumerate(frames) if frame.truth and not frame.truth.ignored.all()
    ]
    examples = []
    for number, rows in enumerate(np.array_split(labelled, min(EXAMPLES, len(labelled)))):
        sample = frames[row := rows[len(rows) // 2]].load()
        assert sample.truth is not None
        size = fitted(sample.size, PICTURE)
        pictures = [
            (
                "Labels",
                draw_detections(
                    sample.image, sample.truth[~sample.truth.ignored], size, scores=False
                ),
            ),
            ("Depth", colour_depth(sample.depth, size)),
        ]
        for name, objects in found.items():
            sure = objects[row][objects[row].scores >= DEFAULT_THRESHOLD]
            pictures.append((name, draw_detections(sample.image, sure, size)))
        paths = {}
        for column, (caption, picture) in enumerate(pictures):
            paths[caption] = f"examples/{number}-{column}.jpg"
            save_picture(folder / paths[caption], picture)
        examples.append(Example(sample.name, paths))
    return examples
