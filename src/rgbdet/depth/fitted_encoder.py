"""An encoding together with what it learned from the training split."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch

from rgbdet.base.errors import RgbdetError
from rgbdet.depth.encoder_spec import EncoderSpec
from rgbdet.progress import note
from rgbdet.structures import Camera, DepthMap

SATURATED_SHARE = 0.5
ROOM_METRES = 3.0
"""For HHA, relative depth is scaled until its geometric mean is this."""


class Encoder(EncoderSpec):
    """Computes what its spec describes."""

    @classmethod
    def of(cls, spec: EncoderSpec | None) -> Encoder | None:
        return cls(**vars(spec)) if spec else None

    def levels(
        self, depth: DepthMap, where: str = "depth", device: torch.device | None = None
    ) -> np.ndarray:
        """(H, W, C) float32 on a scale of 0 to 255, at the depth's own size; 0 at holes."""
        return self.batch_levels([depth], where, device)[0].permute(1, 2, 0).cpu().numpy()

    def batch_levels(
        self, maps: Sequence[DepthMap], where: str = "depth", device: torch.device | None = None
    ) -> torch.Tensor:
        """`levels` for maps of one size, together on `device`: (B, C, H, W)."""
        for depth in maps:
            self.require_usable(depth, where)
        values = torch.as_tensor(np.stack([depth.values for depth in maps]), device=device)
        return self.apply(values, [depth.camera or Camera.typical(depth.size) for depth in maps])

    def apply(self, values: torch.Tensor, cameras: Sequence[Camera]) -> torch.Tensor:
        """Depth (B, H, W) of this encoder's kind to its levels (B, C, H, W)."""
        known = values.sign().clamp_min_(0)
        if self.encoding.needs_metres_and_camera and self.kind == "relative":
            logs = (values.clamp_min(1e-30).log() * known).sum((1, 2), keepdim=True)
            geometric_mean = (logs / known.sum((1, 2), keepdim=True).clamp_min(1)).exp()
            values = values * ROOM_METRES / geometric_mean
        return self.encoding.apply(values, cameras, self.span) * known[:, None]

    def standardise(self, levels: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
        """(C + 1, H, W): `levels` (C, H, W) at zero mean and unit spread, then 1; 0 at holes."""
        mean, std = (torch.tensor(values)[:, None, None] for values in (self.mean, self.std))
        return torch.cat([(levels - mean) / std * known, known[None]])

    def standardised(self, depth: DepthMap, where: str = "depth") -> np.ndarray:
        """`standardise` of a depth map, as (H, W, C + 1) float16."""
        levels, known = self.batch_levels([depth], where)[0], torch.from_numpy(depth.known).float()
        return self.standardise(levels, known).half().permute(1, 2, 0).contiguous().numpy()

    def fitted(self, maps: Iterable[tuple[str, DepthMap]]) -> Encoder:
        """With the mean and spread of these named training maps."""
        pixels = []
        for where, depth in maps:
            known = np.flatnonzero(depth.known)
            at = np.divmod(known[:: len(known) // 4000 + 1], depth.size[1])
            pixels.append(self.levels(depth, where)[at])
        levels = np.concatenate(pixels).astype(float)
        if not len(levels):
            return self
        self.report_saturation(levels)
        mean, std = levels.mean(0).round(3), levels.std(0).clip(1).round(3)
        return replace(self, mean=tuple(mean.tolist()), std=tuple(std.tolist()))

    def report_saturation(self, levels: np.ndarray) -> None:
        """Say so if HHA's room-sized constants flatten these known pixels, (N, C)."""
        if self.encoding.needs_metres_and_camera and len(levels):
            near, far = (levels[:, 0] == 255).mean(), (levels[:, 0] < 31).mean()
            if max(near, far) > SATURATED_SHARE:
                side = "nearer than 1.2 m" if near > far else "farther than 10 m"
                note(
                    f"warning: this scene's scale saturates {self.name}: {max(near, far):.0%} of "
                    f"its depth is {side}. The surface encoding suits any scale."
                )


def encode(depth: DepthMap, encoding: str, span: tuple[float, float] | None = None) -> np.ndarray:
    """Depth as a uint8 image: (H, W, 3) in RGB order, or (H, W) for `gray`. Holes are 0.

    span: the depths that `gray`, `jet` and `surface` stretch over; by default this map's own.
    """
    if not isinstance(depth, DepthMap):
        raise RgbdetError("encode", "it takes a DepthMap", "Pass the result of rgbdet.read_depth.")
    encoder = Encoder(encoding, depth.kind, span or depth.span or (1.0, 2.0))
    levels = encoder.levels(depth)
    encoder.report_saturation(levels[::8, ::8][depth.known[::8, ::8]])
    return as_image(levels)


def as_image(levels: np.ndarray) -> np.ndarray:
    """Rounded and clipped to uint8."""
    planes = [cv2.convertScaleAbs(plane.clip(0)) for plane in np.moveaxis(levels, 2, 0)]
    return planes[0] if len(planes) == 1 else cv2.merge(planes)
