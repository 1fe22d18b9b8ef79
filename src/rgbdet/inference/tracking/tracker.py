"""Ids that stay with objects, kept as places in 3D that move with the camera's motion."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rgbdet.inference.geometry.rays import rays_at
from rgbdet.inference.prediction import Prediction
from rgbdet.inference.tracking.odometry import Keyframe, camera_motion
from rgbdet.structures import Camera, DepthMap, Pose, Size

MEMORY = 300
MEMORY_PER_HIT = 20
"""What was found in few frames may be a false alarm, and is forgotten sooner."""
GATE = 1.0
"""The greatest cost of a match. Costs are distances, in sizes of the object."""
OTHER_LABEL, OTHER_SIZE, UNSEEN = 0.5, 0.2, 0.1
"""The costs of another label, of a size that differs by a factor e, and of a lost track."""
DRIFT = 0.02
"""How much less sure a place gets in each frame without its object, up to twice."""
DEPTH_ERROR = 0.05
MAX_OUTLIERS, MAX_VOTERS = 6, 12


class Observations(NamedTuple):
    """places: (N, 3) on the rays through the boxes' middles. extents: (N, 2) their sides there.

    has_depth: (N,) whether depth gave the distance.
    cut: (N, 2) whether the image's edge cuts a side.
    """

    places: np.ndarray
    extents: np.ndarray
    has_depth: np.ndarray
    cut: np.ndarray
    names: np.ndarray


@dataclass
class Track:
    """An object as last observed, in the latest camera's frame.

    velocity: (3,) a frame, by itself. jitter: how far it usually is from where that predicts.
    hits: the frames that it was found in. missed: those since the last of them.
    outliers: the latest observations in a row whose depth was far from its own.
    """

    id: int
    place: np.ndarray
    extent: np.ndarray
    has_depth: bool
    names: Counter[str]
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))
    jitter: float = 0.0
    hits: int = 1
    missed: int = 0
    outliers: int = 0

    @property
    def travel(self) -> np.ndarray:
        """How far it has gone since, if it moves and has kept moving."""
        moves = not self.missed or math.hypot(*self.velocity) > self.jitter
        return self.velocity * (self.missed + 1) * moves

    def correct(self, seen: Observations, row: int) -> np.ndarray:
        """Take in an observation, and give how far the object has moved."""
        place, extent, has_depth = seen.places[row], seen.extents[row], bool(seen.has_depth[row])
        # A jump in depth is taken for an occluder, not for motion, unless it persists.
        jumps = has_depth and abs(place[2] - self.place[2]) > 2 * self.extent.max()
        self.outliers = (self.outliers + 1) * jumps
        is_outlier = jumps and self.has_depth and self.outliers < min(self.hits, MAX_OUTLIERS)
        if is_outlier or not has_depth:
            place, extent = (part * self.place[2] / place[2] for part in (place, extent))
        elif jumps or not self.has_depth:
            scale = place[2] / self.place[2]
            self.place, self.extent = self.place * scale, self.extent * scale
        # A box that shrinks on one side is being covered or cut, and has not moved.
        offset = place - self.place
        slack = np.append(np.abs(extent - self.extent) / 2, 0)
        moved = offset - offset.clip(-slack, slack)
        rates = np.where(extent > self.extent, 1, np.where(seen.cut[row], 0, 0.3))
        self.place = self.place + moved + (offset - moved) * np.append(rates, 0)
        self.extent = self.extent + rates * (extent - self.extent)
        innovation, gain = moved / (self.missed + 1) - self.velocity, max(1 / self.hits, 0.25)
        self.velocity = self.velocity + gain * innovation
        self.jitter += gain * (math.hypot(*innovation) / (1 + (self.hits == 1)) - self.jitter)
        self.names[seen.names[row]] += 1
        self.has_depth, self.hits, self.missed = self.has_depth or has_depth, self.hits + 1, 0
        return moved


def _costs(tracks: list[Track], seen: Observations) -> np.ndarray:
    """(tracks, observations)."""
    places, travels, extents, has_depth, missed, hits = (
        np.array([getattr(track, name) for track in tracks])[:, None]
        for name in ("place", "travel", "extent", "has_depth", "missed", "hits")
    )
    # It may have stopped anywhere on its way.
    lengths = (travels**2).sum(2) + 1e-12
    both = has_depth & seen.has_depth
    level = np.where(both, 1, (places + travels)[..., 2] / seen.places[:, 2])[..., None]
    gone = (((seen.places * level - places) * travels).sum(2) / lengths).clip(0, 1)
    places = places + gone[..., None] * travels
    depths = np.maximum(places[..., 2], 1e-3)
    scales = (depths / seen.places[:, 2])[..., None]
    offsets, own = np.abs(seen.places[:, :2] * scales - places[..., :2]), seen.extents * scales
    offsets -= 0.7 * np.minimum(offsets, np.abs(own - extents) / 2)
    sizes = np.sqrt(np.maximum(own, extents).prod(2))
    way = np.minimum(np.sqrt(lengths) / sizes, 2)
    # A new object's speed is unknown, and one that was lost on the move may have turned.
    reach = sizes * (np.minimum(1 + DRIFT * missed, 2) + np.where(missed, way / 2, hits == 1))
    along = both * np.abs(seen.places[:, 2] - depths) / (reach + DEPTH_ERROR * depths)
    # From one frame to the next, a box that stays where it was outweighs a misread depth.
    along = np.where(missed == 0, np.minimum(along, 0.7 * GATE), along)
    labels = np.array([[track.names[name] for name in seen.names] for track in tracks]) / hits
    return (
        np.hypot(np.linalg.norm(offsets, axis=2) / reach, along)
        + UNSEEN * (1 - gone) * way
        + UNSEEN * ((missed > 0) + 1 / hits)
        + OTHER_SIZE * np.abs(np.log(own / extents) * ~seen.cut).mean(2)
        + OTHER_LABEL * (1 - np.sqrt(labels)) * np.minimum(1 + DRIFT * 5 * missed, 2)
    )


def _common_shift(tracks: list[Track], seen: Observations) -> np.ndarray:
    """(3,) the least shift that puts the most live tracks on observations, if it puts 3."""
    latest = [track for track in tracks if track.missed < 3][:MAX_VOTERS]
    if min(len(latest), len(seen.places)) < 3:
        return np.zeros(3)
    places = np.array([track.place + track.travel for track in latest])
    offsets = seen.places[:MAX_VOTERS] - places[:, None]
    alike = np.array([[name in t.names for name in seen.names[:MAX_VOTERS]] for t in latest])
    shifts = np.concatenate([np.zeros((1, 3)), offsets[alike]])
    reach = np.array([[0.7 * track.extent.mean()] for track in latest])
    near = alike & (((offsets - shifts[:, None, None]) ** 2).sum(3) < reach**2)
    votes = np.minimum(near.any(2).sum(1), near.any(1).sum(1))
    # One more vote is no reason to move: a row of like objects also fits itself one place on.
    if votes.max() < max(3, votes[0] + 2):
        return np.zeros(3)
    return min(shifts[votes == votes.max()], key=np.linalg.norm)


class Tracker:
    """Gives each object of a sequence a `track_id`, from 1. Use one tracker for one camera.

    memory: for how many frames an object that is hidden or out of view keeps its id.
    """

    def __init__(self, memory: int = MEMORY) -> None:
        self.memory = memory
        self._tracks: list[Track] = []
        self._ids = itertools.count(1)
        self._keyframe: Keyframe | None = None
        self._pose: Pose | None = None
        self._distance = 1.0

    def update(self, found: Prediction) -> Prediction:
        """The next frame's objects, from `predict` or `locate`, with their `track_ids`."""
        assert found.scene is not None
        size, depth = found.scene.size, found.depth
        camera = (depth and depth.camera) or (found.source and found.source.camera)
        camera = (camera or Camera.typical(size)).at(size)
        depth = depth if depth and depth.kind == "metres" else None
        seen, tracks = self._observe(found, camera, size), self._tracks
        # Where the camera's motion is unknown, what most objects do together stands in for it.
        motion = self._motion(found, depth, camera)
        step = motion or Pose.of(_common_shift(tracks, seen), np.eye(3))
        for track in tracks:
            track.place, track.velocity = step.apply(track.place), step.rotation @ track.velocity

        ids, moves, lost = np.zeros(len(found), int), [], set(range(len(tracks)))
        costs = _costs(tracks, seen) if tracks and len(found) else np.zeros((0, 0))
        pairs = np.argwhere(costs < GATE).tolist()
        for number, row in sorted(pairs, key=lambda pair: costs[tuple(pair)]):
            if number in lost and not ids[row]:
                ids[row] = tracks[number].id
                moves.append(tracks[number].correct(seen, row))
                lost.remove(number)
        shift = np.median(moves, 0) if motion is None and len(moves) > 2 else 0
        for number in lost:
            tracks[number].place = tracks[number].place + shift
            tracks[number].missed += 1
        for row in np.flatnonzero(ids == 0):
            ids[row], names = next(self._ids), Counter([seen.names[row]])
            state = seen.places[row], seen.extents[row], bool(seen.has_depth[row])
            tracks.append(Track(int(ids[row]), *state, names))
        self._tracks = [t for t in tracks if t.missed <= min(self.memory, MEMORY_PER_HIT * t.hits)]
        return replace(found, track_ids=ids)

    def _observe(self, found: Prediction, camera: Camera, size: Size) -> Observations:
        assert found.distances is not None
        if (has_depth := np.isfinite(found.distances)).any():
            self._distance = float(np.median(found.distances[has_depth]))
        depths = np.where(has_depth, found.distances, self._distance)[:, None]
        starts, ends = found.boxes[:, :2], found.boxes[:, 2:]
        middles = (starts + ends - 1) / 2
        rays = rays_at(camera, size, *middles.T).T
        plain = replace(camera, distortion=None).rays(*middles.T).T
        rays = np.column_stack([np.where(np.isnan(rays), plain, rays), np.ones(len(found))])
        extents = np.maximum(ends - starts, 1) / (camera.fx, camera.fy)
        cut = (starts < 2) | (ends > np.array(size[::-1]) - 2)
        return Observations(rays * depths, extents * depths, has_depth, cut, np.array(found.names))

    def _motion(self, found: Prediction, depth: DepthMap | None, camera: Camera) -> Pose | None:
        """From poses where they change, else from images: a fixed pose may be on a moving robot."""
        earlier, before = self._pose, self._keyframe
        self._pose, self._keyframe = found.pose, None
        if depth and earlier and found.pose and (earlier.matrix != found.pose.matrix).any():
            return Pose(np.linalg.inv(found.pose.matrix) @ earlier.matrix)
        if found.source is None:
            return None
        self._keyframe = Keyframe.of(found.source.image, depth, camera, found.boxes, self._distance)
        return camera_motion(before, self._keyframe) if before else None
