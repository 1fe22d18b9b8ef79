"""What every estimator does, and how its raw output becomes depth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rgbdet.base.deferred import Deferred
from rgbdet.base.errors import RgbdetError
from rgbdet.base.version import ARITHMETIC
from rgbdet.config.options import EstimateKind, EstimatorOptions
from rgbdet.data.loading.resizing import resize_smoothly
from rgbdet.estimation.boosting import merge_passes
from rgbdet.models.devices import has_bfloat16
from rgbdet.storage.cache import fingerprint
from rgbdet.structures import DepthKind, DepthMap, Size
from rgbdet.structures.sizes import real, rounded, smaller

FARTHEST = 10.0
"""Inverse depth has no scale and no zero, so its nearest pixel is put at 1, its farthest here."""
MAX_PIXELS = 640 * 480


def working_size(size: Size) -> Size:
    """The size of an image's estimate: its own, scaled down to at most MAX_PIXELS."""
    scale = smaller((MAX_PIXELS / real(size[0] * size[1])) ** 0.5, 1.0)
    return rounded(size[0] * scale), rounded(size[1] * scale)


class Estimator(nn.Module):
    """kind: what `infer` gives. seen: the digests of its training frames, where they are known."""

    seen: frozenset[str] = frozenset()
    can_boost = True

    def __init__(self, name: str, kind: EstimateKind) -> None:
        super().__init__()
        self.name, self.kind, self.boost = name, kind, False
        self.device, self.options = torch.device("cpu"), EstimatorOptions(name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker opens it again from its files, on a device of its own."""
        function = next(iter(getattr(self, "function", ())), None)
        return Deferred("rgbdet.estimation.opening:reopen"), (self.options, function, self.identity)

    def infer(self, images: Tensor, zoom: int = 1) -> Tensor:
        """uint8 RGB (B, 3, H, W) to values (B, h, w), at `zoom` times the usual resolution."""
        raise NotImplementedError

    def infer_on_tensors(self, images: Tensor, zoom: int = 1) -> Tensor:
        """`infer` for an export, which can follow only tensor operations."""
        return self.infer(images, zoom)

    def store(self, folder: Path) -> Path | None:
        """Write a copy that `open_estimator` takes, and give its path."""
        raise NotImplementedError

    def identity_parts(self) -> Sequence[object]:
        """All that decides its output."""
        return [tensor.cpu().numpy() for tensor in self.state_dict().values()]

    @cached_property
    def identity(self) -> str:
        settings = ARITHMETIC, self.kind, self.boost, has_bfloat16(self.device)
        return fingerprint(*settings, *self.identity_parts())

    @property
    def depth_kind(self) -> DepthKind:
        return "metres" if self.kind == "metres" else "relative"

    def forward(self, images: Tensor) -> Tensor:
        """Depth (B, h, w) of `depth_kind`, at `working_size`. It grows with distance."""
        return self.depth_from(self.infer, images)

    def depth_from(self, infer: Callable[[Tensor, int], Tensor], images: Tensor) -> Tensor:
        size = working_size((images.shape[2], images.shape[3]))
        values = resize_smoothly(infer(images, 1), size)
        if self.boost:
            fine = resize_smoothly(infer(images, 2), size)
            values = merge_passes(values, fine, in_ratios=self.kind in ("metres", "relative"))
        if self.kind == "inverse":
            least, most = values.amin((1, 2), keepdim=True), values.amax((1, 2), keepdim=True)
            nearness = (values - least) / (most - least).clamp_min(1e-12)
            return FARTHEST / (1 + (FARTHEST - 1) * nearness)
        if self.kind == "metres":
            return values.clamp_min(0)
        logs = values if self.kind == "log" else values.clamp_min(1e-12).log()
        known = (logs > -27).float()
        middle = (logs * known).sum((1, 2), keepdim=True) / known.sum((1, 2), keepdim=True)
        return (logs - middle).exp() * known * FARTHEST**0.5

    @torch.inference_mode()
    def estimate(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """`forward` for (H, W, 3) arrays of one size."""
        values = self(torch.from_numpy(np.stack(images)).to(self.device).permute(0, 3, 1, 2))
        if not (values.isfinite().all() and (values > 0).flatten(1).any(1).all()):
            cause = "it gave no depth, or numbers that are not finite"
            raise RgbdetError(self.name, cause, "Check its weights and --estimator-kind.")
        return values.cpu().numpy()

    def as_map(self, values: np.ndarray) -> DepthMap:
        return DepthMap(
            values, self.depth_kind, unit=f"estimated {self.depth_kind}", estimated=True
        )


def require_kind(name: str, kind: EstimateKind | None) -> EstimateKind:
    if kind is None:
        cure = "Name it with --estimator-kind: metres, relative, inverse (larger is nearer) or log."
        raise RgbdetError(name, "it does not say what kind of depth it gives", cure)
    return kind
