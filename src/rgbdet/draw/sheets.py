"""Images side by side."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from rgbdet.draw.overlays import colour_depth, draw_detections, font, resized
from rgbdet.structures import Sample, Size

TILE = 240, 320
GAP, CAPTION = 6, 20
FRAMES_ACROSS = 2


def fitted(size: Size, limit: Size = TILE) -> Size:
    scale = min(limit[0] / size[0], limit[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _panels(sample: Sample) -> list[np.ndarray]:
    size = fitted(sample.size)
    labelled = image = resized(sample.image, size)
    if truth := sample.truth:
        labelled = draw_detections(sample.image, truth[~truth.ignored], size, scores=False)
    if sample.depth is None:
        return [labelled]
    depth = colour_depth(sample.depth, size)
    # Depth's edges over the colour image show at a glance whether the two line up.
    known = sample.depth.known.view(np.uint8)
    known = cv2.resize(known, size[::-1], interpolation=cv2.INTER_NEAREST)
    edges = cv2.Canny(depth, 60, 140) * cv2.erode(known, np.ones((5, 5), np.uint8))
    overlay = (image * 0.75).astype(np.uint8)
    overlay[edges > 0] = 0, 255, 255
    return [labelled, depth, overlay]


def contact_sheet(samples: Sequence[Sample]) -> np.ndarray:
    """Each frame with its labels; where it has depth, that too, and its edges over the colour."""
    frames = [(sample.name, _panels(sample)) for sample in samples]
    panels = max(len(own) for _, own in frames)
    across = min(len(frames), FRAMES_ACROSS if panels > 1 else 4)
    height = max(own[0].shape[0] for _, own in frames) + CAPTION + GAP
    width = panels * (TILE[1] + GAP) + GAP
    down = -(-len(frames) // across)
    sheet = Image.new("RGB", (across * width + GAP, down * height + GAP), "white")
    for index, (name, own) in enumerate(frames):
        left, top = index % across * width + GAP, index // across * height + GAP
        ImageDraw.Draw(sheet).text((left, top + 2), name[-45 * panels :], "black", font(13))
        for column, panel in enumerate(own):
            sheet.paste(Image.fromarray(panel), (left + column * (TILE[1] + GAP), top + CAPTION))
    return np.asarray(sheet)
