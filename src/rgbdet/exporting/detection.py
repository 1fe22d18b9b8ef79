"""An exported file's last stage: the detector, and `inference.postprocess` on tensors."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor, nn

from rgbdet.exporting.operators import IN_DETECTORS, OnnxOperators
from rgbdet.inference.model import Model
from rgbdet.models.boxes import vector
from rgbdet.structures.batch import Batch

POSITION_GRID = 24
"""An object's depth is read at this many points along each side of its box."""


class Detection(nn.Module):
    """proposals: for fixed shapes, how many the detector looks at."""

    def __init__(self, model: Model, proposals: int | None) -> None:
        super().__init__()
        run, detector = model.run, model.detector
        self.calibration, self.static = run.calibration, proposals is not None
        if self.static:
            detector = copy.deepcopy(detector, {id(w): w for w in detector.parameters()})
            closeup: Any = getattr(detector, "detector", detector)  # Inside `auxiliary`'s wrapper.
            closeup.static_proposals = proposals
        self.detector = detector
        self.locates = model.uses_depth and run.encoder is not None and run.encoder.kind == "metres"
        self.outputs = ["boxes", "scores", "labels"]
        self.outputs += ["count"] if self.static else ["masks"] * run.masks
        self.outputs += ["distances", "positions"] * self.locates
        self.outputs += ["roi_masks", "roi_windows"] * run.masks

    def forward(
        self,
        image: Tensor,
        batch_image: Tensor,
        threshold: Tensor,
        full_masks: Tensor,
        batch_depth: Tensor | None = None,
        depth: Tensor | None = None,
        intrinsics: Tensor | None = None,
        per_metre: Tensor | None = None,
        unit_is_clear: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        """The tensors that `outputs` names, in the pixels of `image` (H, W, 3)."""
        size = image.shape[0], image.shape[1]
        input_size = batch_image.shape[2], batch_image.shape[3]
        least = self.calibration.least_raw_score(threshold)
        with OnnxOperators(IN_DETECTORS):
            batch = Batch(batch_image, batch_depth, [input_size], [], min_score=least)
            (found,) = self.detector.predict(batch)

        scores = self.calibration.apply(found.scores)
        passed = scores >= threshold
        kept = slice(None) if self.static else passed.nonzero()[:, 0]
        limits = vector(size[::-1] * 2, scores)
        scale = limits / vector(input_size[::-1] * 2, scores)
        boxes = (found.boxes[kept] * scale).clamp_min(0).minimum(limits)
        out = {"boxes": boxes, "scores": scores[kept], "labels": found.labels[kept]}
        count = passed.float().sum()[None]
        out["count"] = (count if unit_is_clear is None else count.where(unit_is_clear, -1)).long()

        steps = (torch.arange(POSITION_GRID).float() + 0.5) / POSITION_GRID
        x, y = (boxes[:, :2, None] + (boxes[:, 2:] - boxes[:, :2])[..., None] * steps).unbind(1)
        own = ((steps - 0.5).abs() < 0.25)[:, None] & ((steps - 0.5).abs() < 0.25)
        if found.masks is not None and found.windows is not None:
            masks, windows = found.masks[kept], found.windows[kept] * scale
            out |= {"roi_masks": masks, "roi_windows": windows}
            own = _masks_at(masks, windows, boxes, x, y)
            if not self.static:
                rows = (scores[kept] * 0 + full_masks.float()).nonzero()[:, 0]
                centres = (torch.arange(n).float() + 0.5 for n in size[::-1])
                out["masks"] = _masks_at(masks[rows], windows[rows], boxes[rows], *centres)
        if depth is not None and intrinsics is not None:
            metres = _depth_at(depth, x / limits[0], y / limits[1])
            metres = metres if per_metre is None else metres / per_metre
            out["distances"], out["positions"] = _locate(metres, own, x, y, intrinsics)
        return tuple(out[name] for name in self.outputs)


def _masks_at(masks: Tensor, windows: Tensor, boxes: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """(N, rows, columns) bool: the masks over their windows, at each pair of coordinates."""
    down = _paste_weights(masks.shape[1], y, windows[:, 1::2], boxes[:, 1::2])
    across = _paste_weights(masks.shape[2], x, windows[:, ::2], boxes[:, ::2])
    return down @ masks @ across.transpose(1, 2) > 0.5


def _paste_weights(cells: int, centres: Tensor, windows: Tensor, boxes: Tensor) -> Tensor:
    """(N, centres, cells): along one axis, the bilinear weights that resize a mask to its window.

    They are zero outside the box. Windows and boxes are (N, 2), a start and an end.
    """
    steps = torch.arange(cells).float()
    at = (centres - windows[:, :1]) * cells / (windows[:, 1:] - windows[:, :1]) - 0.5
    inside = (centres > boxes[:, :1].round()) & (centres < boxes[:, 1:].round())
    weights = 1 - (at.clamp_min(0).minimum(steps[-1])[:, :, None] - steps).abs()
    return weights.clamp_min(0) * inside.float()[:, :, None]


def _depth_at(depth: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """(N, rows, columns), at coordinates that are shares of the map's sides."""
    height, width = vector(depth.shape, depth)
    rows, columns = ((at * n).floor().minimum(n - 1).long() for at, n in ((y, height), (x, width)))
    index = rows[:, :, None] * depth.shape[1] + columns[:, None]
    values = depth.flatten().index_select(0, index.flatten())
    return values.reshape(-1, POSITION_GRID, POSITION_GRID)


def _locate(
    metres: Tensor, own: Tensor, x: Tensor, y: Tensor, intrinsics: Tensor
) -> tuple[Tensor, Tensor]:
    """The median depth of each object's `own` points, and their centre. NaN where unknown."""
    own = own & (metres > 0) & (metres < 1e4)
    weights, unknown = own.float(), metres.new_full((), torch.nan)
    count = weights.sum((1, 2))
    ranked = metres.where(own, 1e4).flatten(1).topk(POSITION_GRID**2 // 2, largest=False).values
    middle = ((count - 1) / 2).clamp_min(0).floor().long()
    z = ranked.gather(1, middle[:, None])[:, 0].where(count > 0, unknown)
    u, v = ((weights.sum(axis) * at).sum(1) / count - 0.5 for axis, at in ((1, x), (2, y)))
    (fx, _, cx), (_, fy, cy) = intrinsics[0].unbind(), intrinsics[1].unbind()
    position = torch.stack([(u - cx) / fx * z, (v - cy) / fy * z, z], 1)
    return z, position.where(fx > 0, unknown)
