"""One frame's objects in 3D. Nothing is worked out until it is asked for, and then only once."""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np

from rgbdet.depth.planes import TOLERANCE, Plane, fit_plane, surroundings
from rgbdet.inference.geometry.fitting import fit_box
from rgbdet.inference.geometry.rays import unproject
from rgbdet.inference.geometry.surface import NOISE, Surface, mask_in_box, subsample, surface_under
from rgbdet.inference.positions import region
from rgbdet.structures import Boxes3D, DepthMap, Detections, Size, box_scale
from rgbdet.structures.masks import Patch

BOX_SAMPLES, PLANE_SIDE = 700, 120


class Scene:
    """found: with their positions. size: the image that their 2D boxes are on."""

    def __init__(self, found: Detections, depth: DepthMap | None, size: Size) -> None:
        self.found, self.depth, self.size = found, depth, size
        self._boxes = Boxes3D.unknown(len(found))
        self._fitted: set[int] = set()

    @cached_property
    def plane(self) -> Plane | None:
        """That which the objects stand on, if the depth around them shows one."""
        assert self.depth is not None
        small = self.depth.within(PLANE_SIDE)
        assert small.camera is not None
        ys, xs = surroundings(small, self.found.boxes * box_scale(self.size, small.size)).nonzero()
        points = unproject(small.camera, small.size, xs, ys, small.values[ys, xs])
        points = points[np.isfinite(points[:, 0])]
        if (plane := fit_plane(subsample(points, 600))) is None:
            return None
        # The largest plane may be the wall behind them, and then the next is the table.
        other = None
        if plane.normal[1] > -0.2:
            other = fit_plane(points[plane.heights(points) > 2 * TOLERANCE * points[:, 2]])
        if other is not None and self._distance_to(other) < self._distance_to(plane):
            plane = other
        for _ in range(2):
            on = points[np.abs(plane.heights(points)) < NOISE * points[:, 2]]
            if len(on) > 50:
                normal = np.linalg.eigh(np.cov(on.T))[1][:, 0]
                normal *= np.sign(normal @ plane.normal)
                plane = Plane(normal, -float(normal @ on.mean(0)))
        return plane

    def _distance_to(self, plane: Plane) -> float:
        """Of the typical object. It is infinite from a plane that has most of them below it."""
        assert self.found.positions is not None
        height = float(np.nanmedian(plane.heights(self.found.positions)))
        return height if height > 0 else np.inf

    def _surface(self, row: int, samples: int | None) -> Surface | None:
        depth, positions = self.depth, self.found.positions
        if depth is None or depth.camera is None or positions is None:
            return None
        if np.isnan(positions[row, 0]):
            return None
        box, mask = region(self.found, row, self.size, depth.size)
        mask = mask or mask_in_box(box, depth, depth.camera, self.plane)
        return surface_under(mask, depth, depth.camera, self.plane, samples) if mask else None

    def cloud(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """An object's (M, 3) points, and their (M, 2) rows and columns in the image."""
        if self.depth is None or (surface := self._surface(row, None)) is None:
            return np.zeros((0, 3), np.float32), np.zeros((0, 2), int)
        pixels = (surface.pixels + 0.5) * np.divide(self.size, self.depth.size)
        return surface.points.astype(np.float32), pixels.astype(int)

    def boxes(self, rows: np.ndarray) -> Boxes3D:
        """The third axis points away from the plane. The first is the longer of the others."""
        for row in set(rows.tolist()) - self._fitted:
            if surface := self._surface(row, BOX_SAMPLES):
                hidden = partial(self._hidden, surface.silhouette)
                axes, low, high = fit_box(surface, self.plane, hidden)
                centre, size = axes @ (low + high) / 2, high - low
                if size[0] < size[1]:
                    axes, size = axes[:, [1, 0, 2]] * (1, -1, 1), size[[1, 0, 2]]
                self._boxes.centres[row], self._boxes.sizes[row] = centre, size
                self._boxes.rotations[row] = axes * (-1, -1, 1) if axes[0, 0] < 0 else axes
            self._fitted.add(row)
        return self._boxes[rows]

    def _hidden(self, silhouette: Patch, points: np.ndarray) -> np.ndarray:
        """Whether each point is out of view, in the object's silhouette or behind something."""
        assert self.depth is not None
        assert self.depth.camera is not None
        z = points[:, 2] = np.maximum(points[:, 2], 1e-3)
        xs, ys = self.depth.camera.project(points).clip(-1, 1e6).round().astype(int)
        height, width = self.depth.size
        in_view = (xs >= 0) & (xs < width) & (ys >= 0) & (ys < height)
        seen = self.depth.values[ys * in_view, xs * in_view]
        ys, xs, (height, width) = ys - silhouette.top, xs - silhouette.left, silhouette.pixels.shape
        own = (xs >= 0) & (xs < width) & (ys >= 0) & (ys < height)
        own &= silhouette.pixels[ys * own, xs * own]
        return ~in_view | own | ((seen > 0) & (seen < z * (1 - NOISE)))
