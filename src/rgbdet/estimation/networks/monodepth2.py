"""Monodepth2 (Godard, Mac Aodha, Firman and Brostow 2019): depth learned from other views."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rgbdet.config.options import DepthRecipe
from rgbdet.estimation.networks.alignment import aligned, reversed_motion, rigid_motion
from rgbdet.estimation.networks.network import DepthNetwork, autocast_in_training
from rgbdet.estimation.networks.reprojection import Views, reprojection_losses
from rgbdet.models.backbone import Backbone
from rgbdet.models.layers import init_prior_bias
from rgbdet.models.trunk import widen
from rgbdet.structures.batch import Losses, Mean

WIDTHS = 16, 32, 64, 128, 256
SCALES = 4
BASELINE = 0.1
"""The distance between stereo cameras in the network's own unit."""
FIRST_SIGMOID = 0.05
"""Far away, where views differ little. From the paper's 0.5, stereo finds no pixel's match."""
TURN_STEP, SHIFT_STEP = 0.01, 0.01 * 0.5 / FIRST_SIGMOID
"""A scene that starts farther away than the paper's needs longer shifts for the same parallax."""
VIDEO_MEAN = 2.0
"""Video fixes no scale, so inverse depth is scaled to this mean (Wang et al. 2018).

Otherwise the scene comes nearer faster than the shift can grow, until the sigmoid saturates.
"""
LOG_RANGE = -2.5, 1.0


def _standardised(image: Tensor) -> Tensor:
    return (image.float() / 255 - 0.45) / 0.225


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect")


class Pose(nn.Module):
    """Two images, earlier first, to the motion (B, 3, 4) from its frame to the later's."""

    def __init__(self, encoder: Backbone) -> None:
        super().__init__()
        self.encoder = encoder
        first = widen(self.encoder, 6)
        first.weight.data = first.weight.data[:, :3].repeat(1, 2, 1, 1) / 2
        layers: list[nn.Module] = [nn.Conv2d(self.encoder.channels[-1], 256, 1), nn.ReLU()]
        for _ in range(2):
            layers += [nn.Conv2d(256, 256, 3, padding=1), nn.ReLU()]
        self.decoder = nn.Sequential(*layers, nn.Conv2d(256, 6, 1))

    def forward(self, earlier: Tensor, later: Tensor) -> Tensor:
        pair = _standardised(torch.cat([earlier, later], 1))
        *_, features = autocast_in_training(self, self.encoder, pair)
        turn, shift = self.decoder(features).mean((2, 3)).split(3, 1)
        return rigid_motion(TURN_STEP * turn, SHIFT_STEP * shift)

    def to_neighbours(self, batch: Views, inverse_depth: Tensor) -> tuple[list[Tensor], Mean]:
        """The motions to the earlier and the later frame, refined by direct alignment.

        The loss teaches this network the refined motions.
        """
        target, earlier, later = batch.augmented[:, :3].unbind(1)
        before, after = self(torch.cat([earlier, target]), torch.cat([target, later])).chunk(2)
        guessed = torch.cat([reversed_motion(before), after])
        target, earlier, later = (batch.images[:, :3] / 255).unbind(1)
        twice = (torch.cat([own, own]) for own in (target, inverse_depth, batch.cameras))
        found = aligned(guessed, torch.cat([earlier, later]), *twice)
        return list(found.chunk(2)), Mean((guessed - found).abs().sum(), len(target))


class Monodepth2(DepthNetwork):
    size_step = 32

    def __init__(self, recipe: DepthRecipe, backbone: Callable[[], Backbone]) -> None:
        super().__init__()
        self.encoder = backbone()
        skips, below = (0, *self.encoder.channels), (*WIDTHS[1:], self.encoder.channels[-1])
        # Two for each level from coarse to fine, then the outputs: the order of its checkpoints.
        self.decoder = nn.ModuleList()
        for level, width in reversed(list(enumerate(WIDTHS))):
            self.decoder.extend([_conv(below[level], width), _conv(width + skips[level], width)])
        for width in WIDTHS[:SCALES]:
            self.decoder.append(output := _conv(width, 1))
            init_prior_bias(output.bias, FIRST_SIGMOID)
        self.stereo = recipe.supervision != "video"
        self.pose = None if recipe.supervision == "stereo" else Pose(backbone())

    def _inverse_depths(self, image: Tensor) -> list[Tensor]:
        """(B, 1, h, w) at full size, a half, a quarter and an eighth."""
        *skips, maps = autocast_in_training(self, self.encoder, _standardised(image))
        outputs = []
        for number, level in enumerate(reversed(range(len(WIDTHS)))):
            maps = F.interpolate(F.elu(self.decoder[2 * number](maps)), scale_factor=2)
            maps = torch.cat([maps, skips[level - 1]], 1) if level else maps
            maps = F.elu(self.decoder[2 * number + 1](maps))
            if level < SCALES:
                outputs.append(0.01 + 9.99 * self.decoder[2 * len(WIDTHS) + level](maps).sigmoid())
        return outputs[::-1]

    def forward(self, image: Tensor) -> Tensor:
        return 1 / self._inverse_depths(image)[0][:, 0]

    def loss(self, batch: Views) -> Losses:
        inverses = self._inverse_depths(batch.augmented[:, 0])
        motions, losses = list[Tensor](), {}
        if not self.stereo:
            inverses, losses["range"] = _mean_normalised(inverses)
        if self.pose is not None:
            motions, losses["pose"] = self.pose.to_neighbours(batch, inverses[0])
        if self.stereo:
            sideways = torch.eye(3, 4, device=batch.side.device).repeat(len(batch.side), 1, 1)
            sideways[:, 0, 3] = -BASELINE * batch.side
            motions.append(sideways)
        return reprojection_losses(inverses, batch, motions) | losses


def _mean_normalised(inverses: list[Tensor]) -> tuple[list[Tensor], Mean]:
    """And a penalty, since nothing else keeps the unscaled output from the sigmoid's flat ends."""
    means = [own.mean((2, 3), keepdim=True) for own in inverses]
    scaled = [VIDEO_MEAN * own / mean for own, mean in zip(inverses, means, strict=True)]
    logs = torch.cat(means).log()
    return scaled, Mean((logs - logs.clamp(*LOG_RANGE)).square().sum(), len(logs))
