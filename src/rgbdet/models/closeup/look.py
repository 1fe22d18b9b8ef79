"""The second stage: a small U-net that looks at one candidate and gives its box, mask and class."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rgbdet.models.boxes import centre_and_size
from rgbdet.models.closeup import crops
from rgbdet.models.closeup.crops import SIDE
from rgbdet.models.closeup.dense import WIDTH
from rgbdet.models.fusions import Fusion
from rgbdet.models.layers import conv, enlarge, start_unlikely
from rgbdet.models.merges import TwoStreams
from rgbdet.structures.batch import GRID

FINE, MIDDLE, COARSE, HIDDEN = 32, 64, 128, 256
# Depth's stem starts this much louder than colour's. Its merge starts at zero, and would otherwise
# open so slowly that a small set is learned by heart from the features before depth is of any use.
DEPTH_GAIN = 4.0


class Scene(NamedTuple):
    """What close-ups are cut from."""

    image: Tensor  # (B, 3, H, W) float
    depth: Tensor | None  # (B, C + 1, H, W): the encoding, then where it is known
    features: Tensor  # (B, WIDTH, H / 16, W / 16)
    limits: Tensor  # (B, 2) width and height before padding


class Look(NamedTuple):
    logits: Tensor  # (B, K, classes), trained towards the IoU of `boxes`
    boxes: Tensor  # (B, K, 4)
    sides: Tensor  # (B, K, 4, SIDE) log probability of each side at each step across the window
    masks: Tensor  # (B, K, SIDE, SIDE) logits
    windows: Tensor  # (B, K, 4)


class CloseUp(nn.Module):
    def __init__(self, classes: int, masks: bool) -> None:
        super().__init__()
        self.stem: nn.Module = conv(4, FINE, 4, stride=2)
        self.down8 = conv(FINE, MIDDLE, stride=2)
        self.features = nn.Conv2d(WIDTH, MIDDLE, 1)
        self.place = nn.Parameter(torch.randn(1, MIDDLE, SIDE // 4, SIDE // 4) * 0.1)
        self.shape = nn.Linear(6, MIDDLE)
        self.at8 = conv(MIDDLE, MIDDLE)
        self.down4 = conv(MIDDLE, COARSE, stride=2)
        self.summarise = nn.Sequential(
            nn.Flatten(), nn.Linear(COARSE * 16, HIDDEN), nn.LayerNorm(HIDDEN), nn.ReLU()
        )
        self.meaning = nn.Linear(WIDTH, HIDDEN)
        self.classify = nn.Linear(HIDDEN, classes)
        self.broadcast = nn.Linear(HIDDEN, COARSE)
        self.up4 = conv(COARSE, MIDDLE)
        self.up8 = conv(MIDDLE, FINE)
        self.up16 = conv(FINE, FINE)
        # Each cell of the 16x16 map speaks for 2 steps of each side and for 2x2 mask pixels.
        self.outline = nn.Conv2d(FINE, 12 if masks else 8, 1)
        start_unlikely(self.classify.bias, 0.03)

    def fuse(self, fusion: Fusion, channels: int) -> None:
        """Join a depth stem to the colour stem."""
        depth = conv(3 * channels + 1, FINE, 4, stride=2)
        nn.init.constant_(depth.get_parameter("1.weight"), DEPTH_GAIN)
        self.stem = TwoStreams(self.stem, depth, [fusion.merge(FINE, FINE)])

    def forward(self, scene: Scene, boxes: Tensor) -> Look:
        windows = crops.windows(boxes)
        at = crops.points(windows, SIDE)
        inputs = [crops.colour_crops(scene.image, at, scene.limits)]
        if scene.depth is not None:
            inputs.append(crops.depth_crops(scene.depth, at, boxes))
        features = crops.sample(scene.features, crops.points(windows, SIDE // 4), GRID)
        limits = scene.limits[:, None]
        shape = torch.cat(
            [(centre_and_size(boxes)[1] / 100).log(), boxes / limits.repeat(1, 1, 2) - 0.5], -1
        )

        at16 = self.stem(*(x.contiguous(memory_format=torch.channels_last) for x in inputs))
        at8 = self.down8(at16) + self.features(features) + self.place
        at8 = self.at8(at8 + self.shape(shape.flatten(0, 1))[..., None, None])
        at4 = self.down4(at8)
        summary = self.summarise(at4)
        logits = self.classify(F.relu(summary + self.meaning(features[..., 2:6, 2:6].mean((2, 3)))))
        at4 = self.up4(at4 + self.broadcast(summary)[..., None, None])
        at8 = self.up8(at8 + enlarge(at4, at8))
        outline = self.outline(self.up16(at16 + enlarge(at8, at16))).float()

        # Every row votes on where the left and right sides are, every column on top and bottom.
        x = outline[:, :4].logsumexp(2).unflatten(1, (2, 2)).mT.flatten(2)
        y = outline[:, 4:8].logsumexp(3).unflatten(1, (2, 2)).mT.flatten(2)
        sides = torch.stack([x, y], 2).flatten(1, 2).log_softmax(2).unflatten(0, boxes.shape[:2])
        centre, size = centre_and_size(windows)
        offsets = sides.exp() @ crops.steps(SIDE, sides)
        return Look(
            logits.float().unflatten(0, boxes.shape[:2]),
            centre.repeat(1, 1, 2) + size.repeat(1, 1, 2) * offsets,
            sides,
            F.pixel_shuffle(outline[:, -4:], 2).reshape(*boxes.shape[:2], SIDE, SIDE),
            windows,
        )
