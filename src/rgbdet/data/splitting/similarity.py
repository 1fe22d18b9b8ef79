"""Whether two frames are near duplicates.

They are if, once their backgrounds are laid on each other, the same objects stand in the same
places. That holds for augmented copies and for neighbours in a video. It does not hold for a new
arrangement before a fixed camera. Labels only say where to look, so a relabelled copy is found too.
"""

from __future__ import annotations

from functools import lru_cache

import cv2
import numpy as np

from rgbdet.data.splitting import thumbnail_maps
from rgbdet.data.splitting.signature import SIDE, Signature
from rgbdet.data.splitting.thumbnail_maps import IDENTITY, flip_matrix, flipped, map_boxes

# Correlations: of a copy, of a copy with no labels to confirm it, of images worth a closer look.
COPY, CERTAIN_COPY, SIMILAR = 0.999, 0.9998, 0.65
STILL, MOSTLY_UNCHANGED = 0.7, 0.8
SAME_BACKGROUND, SAME_OBJECT, BETTER_THAN_STILL = 0.6, 0.78, 0.02
LEAST_OVERLAP, LEAST_BACKGROUND, MOST_OBJECTS = 0.4, 0.15, 0.75
SAME_PLACE, SAME_LAYOUT, FEWEST_IN_LAYOUT = 0.8, 0.6, 3
# In the thumbnail's pixels and grey levels.
SMALLEST_WINDOW, TILE, MOST_PARALLAX, FLAT = 8, 24, 10, 3.0
_TILES = np.array(
    [[x, y, x + TILE, y + TILE] for y in range(0, SIDE, TILE) for x in range(0, SIDE, TILE)], float
)


def unit_rows(images: np.ndarray) -> np.ndarray:
    """(N, ...) to (N, D); the product of two rows is their images' correlation."""
    rows = images.reshape(len(images), -1).astype(np.float32)
    rows -= rows.mean(1, keepdims=True)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-6)


def is_copy(a: Signature, b: Signature) -> bool:
    """The same image, though it may be saved again, resized, flipped or turned."""
    if a.digest == b.digest or not (a.coarse and b.coarse):
        return a.digest == b.digest
    flip, correlation = _best_flip(a, b)
    return correlation >= COPY and _labels_confirm(a, b, flip, correlation)


def _labels_confirm(a: Signature, b: Signature, flip: int, correlation: float) -> bool:
    ours, theirs = map_boxes(a.boxes, flip_matrix(flip)), b.boxes
    if len(ours) and len(theirs):
        # One side may hold fewer classes, but no object may have moved.
        gaps = np.abs(ours[:, None] - theirs).max(2).min(int(len(ours) <= len(theirs)))
        alike = len(ours) == len(theirs) or correlation >= CERTAIN_COPY
        return alike and bool((gaps <= 0.75).all())
    return not (len(ours) or len(theirs)) and correlation >= CERTAIN_COPY


def is_near_duplicate(a: Signature, b: Signature, use_keypoints: bool = True) -> bool:
    if is_copy(a, b):
        return True
    if not (a.thumbnail and b.thumbnail):
        return False
    flip, correlation = _best_flip(a, b)
    maps = list(thumbnail_maps.by_keypoints(a, b)) if use_keypoints else []
    if correlation < SIMILAR and not maps:
        return False
    source, target = a.image().astype(np.float32), b.image().astype(np.float32)
    maps += [flip_matrix(flip) if flip else thumbnail_maps.by_shift(source, target)]
    maps = [IDENTITY, *maps]
    fits = [_background_fit(source, target, a.boxes, b.boxes, matrix) for matrix in maps]
    best = int(np.argmax(fits))
    still = fits[0] + BETTER_THAN_STILL >= fits[best]
    # A smooth background correlates under any shift, but keeps its grey levels only under none.
    kept = [(np.abs(i - target) <= FLAT).mean() for i in (source, _warp(source, maps[best])[0])]
    still = still or kept[0] > max(kept[1], MOSTLY_UNCHANGED)
    # A blank background correlates with nothing, so a still camera may show in the whole image.
    if fits[best] < SAME_BACKGROUND and not (still and not flip and correlation >= STILL):
        return False
    return _same_objects(source, target, a.boxes, b.boxes, IDENTITY if still else maps[best], still)


def is_next_view(a: Signature, b: Signature) -> bool:
    """Whether the camera moved on between two consecutive frames, and the objects stayed.

    Frames of a video may lie too far apart to be near duplicates, yet a detector errs alike on
    them. Objects look different from the new viewpoint, so only their layout is compared.
    """
    if not (a.thumbnail and b.thumbnail) or min(len(a.boxes), len(b.boxes)) < FEWEST_IN_LAYOUT:
        return False
    source, target = a.image().astype(np.float32), b.image().astype(np.float32)
    maps = [IDENTITY, thumbnail_maps.by_shift(source, target), *thumbnail_maps.by_keypoints(a, b)]
    fits = [_background_fit(source, target, a.boxes, b.boxes, matrix) for matrix in maps]
    if max(fits) < max(SAME_PLACE, fits[0] + BETTER_THAN_STILL):
        return False
    moved = map_boxes(a.boxes, maps[int(np.argmax(fits))])
    gap = np.median(np.abs(moved[:, None] - b.boxes).max(2).min(1))
    # After a rearrangement, the nearest box is about as far away as a box's own neighbour.
    spacing = np.median(np.sort(np.abs(moved[:, None] - moved).max(2))[:, 1])
    return bool(gap <= min(MOST_PARALLAX, SAME_LAYOUT * spacing))


@lru_cache(maxsize=2048)
def _flipped_rows(signature: Signature) -> np.ndarray:
    return unit_rows(np.stack(flipped(signature.coarse_image())))


def _best_flip(a: Signature, b: Signature) -> tuple[int, float]:
    correlations = _flipped_rows(a) @ _flipped_rows(b)[0]
    return int(correlations.argmax()), float(correlations.max())


def _warp(image: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mapped image, and the pixels that it covers."""
    moved = cv2.warpAffine(image, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)
    return moved, cv2.warpAffine(np.ones_like(image), matrix, (SIDE, SIDE)) > 0.5


def _background_fit(
    source: np.ndarray, target: np.ndarray, ours: np.ndarray, theirs: np.ndarray, matrix: np.ndarray
) -> float:
    moved, covered = _warp(source, matrix)
    if covered.mean() < LEAST_OVERLAP:
        return -1.0
    # A rotated copy has black corners, which say nothing.
    background = covered & (np.minimum(moved, target) > FLAT)
    for x1, y1, x2, y2 in np.vstack([map_boxes(ours, matrix), theirs]).round().clip(0).astype(int):
        background[y1:y2, x1:x2] = False
    where = background if background.mean() >= LEAST_BACKGROUND else covered
    ours, theirs = unit_rows(np.stack([moved[where], target[where]]))
    return float(ours @ theirs)


def _same_objects(
    source: np.ndarray,
    target: np.ndarray,
    ours: np.ndarray,
    theirs: np.ndarray,
    matrix: np.ndarray,
    still: bool,
) -> bool:
    """Each frame's objects are looked for in the other. Without labels, tiles stand in for them."""
    sides = [(source, target, ours, theirs, matrix)]
    sides += [(target, source, theirs, ours, cv2.invertAffineTransform(matrix))]
    labelled, found = bool(len(ours) or len(theirs)), []
    may_differ = (1 - MOST_OBJECTS) * (len(ours) + len(theirs) or 2 * len(_TILES) * (not still))
    for other, image, other_boxes, boxes, onto in sides:
        moved, covered = _warp(other, onto)
        expected = map_boxes(other_boxes, onto)
        for box in boxes if labelled else _TILES:
            seen = _is_seen(image, moved, covered, box)
            if labelled and seen is not False and (box[2:] - box[:2]).min() < SMALLEST_WINDOW:
                # Too small for the thumbnail to show, so the labels must agree as well.
                reach = max(1.0 if still else 3.0, (box[2:] - box[:2]).max() / 2)
                near = bool((np.abs(expected - box).max(1) <= reach).any())
                seen = near if seen or still else None
            found += [] if seen is None else [seen]
            if found.count(False) > may_differ:
                return False
    return sum(found) > MOST_OBJECTS * len(found)


def _is_seen(
    image: np.ndarray, other: np.ndarray, covered: np.ndarray, box: np.ndarray
) -> bool | None:
    """Whether `other` shows this box of `image` at about its place. None if one cannot tell."""
    centre, half = (box[:2] + box[2:]) / 2, np.maximum(box[2:] - box[:2], SMALLEST_WINDOW) / 2
    x1, y1, x2, y2 = np.r_[centre - half, centre + half].round().clip(0, SIDE).astype(int)
    if covered[y1:y2, x1:x2].mean() < 0.8:
        return None
    window = image[y1:y2, x1:x2]
    if window.std() < FLAT:
        return None if other[y1:y2, x1:x2].std() < 2 * FLAT else False
    reach = 2 + int(half.min() / 4)  # For parallax and slow motion.
    around = other[max(y1 - reach, 0) : y2 + reach, max(x1 - reach, 0) : x2 + reach]
    return bool(cv2.matchTemplate(around, window, cv2.TM_CCOEFF_NORMED).max() >= SAME_OBJECT)
