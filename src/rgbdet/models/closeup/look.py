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
from rgbdet.models.layers import conv, enlarge, init_prior_bias
from rgbdet.models.merges import TwoStreams
from rgbdet.structures.batch import GRID

FINE, MIDDLE, COARSE, HIDDEN = 32, 64, 128, 256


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
    depth_logits: Tensor | None  # (B, K, classes), from depth alone


class ByDepth(nn.Module):
    """Names an object from its depth alone, and tells the classifier what it saw.

    Without a loss of its own, depth is learned so slowly that a small set is known by heart from
    colour before depth is of any use.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv(FINE, FINE, stride=2),
            conv(FINE, FINE, stride=2),
            nn.Flatten(),
            nn.Linear(FINE * 16, MIDDLE),
            nn.LayerNorm(MIDDLE),
            nn.ReLU(),
        )
        self.classify, self.tell = nn.Linear(MIDDLE, classes), nn.Linear(MIDDLE, HIDDEN, False)
        init_prior_bias(self.classify.bias, 0.03)
        nn.init.zeros_(self.tell.weight)

    def forward(self, at16: Tensor) -> tuple[Tensor, Tensor]:
        """Logits, and what to add to the classifier's input."""
        seen = self.layers(at16)
        return self.classify(seen), self.tell(seen)


class Refinements(nn.Module):
    """Layers that each do nothing at zero, so that a run stored without them stays the same."""

    maskness: Tensor
    by_depth: ByDepth

    def __init__(self, classes: int, masks: bool) -> None:
        super().__init__()
        # How like the box's centre each cell is.
        self.key, self.query = nn.Conv2d(WIDTH, MIDDLE, 1), nn.Linear(WIDTH, MIDDLE)
        # Features at twice the resolution, weighted by what the object seems to be.
        self.fine, self.weigh = nn.Conv2d(WIDTH, FINE, 1), nn.Linear(HIDDEN, FINE)
        nn.init.zeros_(self.weigh.weight)
        if masks:
            self.under_mask = nn.Linear(WIDTH, HIDDEN)
            self.classify_cells = nn.Conv2d(WIDTH, classes + 1, 1)
            self.register_buffer("maskness", torch.tensor(2.0))

    def certainty(self, masks: Tensor) -> Tensor:
        """A factor for the score, from probabilities (..., h, w): a vague mask is often wrong."""
        on = (masks > 0.5).float()
        mean = ((masks * on).sum((-2, -1)) + 0.5) / (on.sum((-2, -1)) + 1)
        return mean**self.maskness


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
        self.refined, self.masks = Refinements(classes, masks), masks
        init_prior_bias(self.classify.bias, 0.03)

    def fuse(self, fusion: Fusion, channels: int) -> None:
        """Join a depth stem to the colour stem."""
        depth = conv(3 * channels + 1, FINE, 4, stride=2)
        self.stem = TwoStreams(self.stem, depth, [fusion.merge(FINE, FINE)])
        self.refined.by_depth = ByDepth(self.classify.out_features)

    def forward(self, scene: Scene, boxes: Tensor) -> Look:
        windows = crops.windows(boxes)
        at = crops.points(windows, SIDE)
        colour = crops.colour_crops(scene.image, at, scene.limits)
        colour, depth_logits, told = colour.contiguous(memory_format=torch.channels_last), None, 0
        if isinstance(self.stem, TwoStreams):
            assert scene.depth is not None
            depth = crops.depth_crops(scene.depth, at, boxes)
            depth = self.stem.depth(depth.contiguous(memory_format=torch.channels_last))
            at16 = self.stem.merges[0](self.stem.colour(colour), depth)
            depth_logits, told = self.refined.by_depth(depth)
            depth_logits = depth_logits.reshape(*boxes.shape[:2], -1)
        else:
            at16 = self.stem(colour)
        features = crops.sample(scene.features, crops.points(windows, SIDE // 4), GRID)
        limits = scene.limits[:, None]
        shape = torch.cat(
            [(centre_and_size(boxes)[1] / 100).log(), boxes / limits.repeat(1, 1, 2) - 0.5], -1
        )

        refined, middle = self.refined, features[..., 2:6, 2:6].mean((2, 3))
        at8 = self.down8(at16) + self.features(features) + self.place
        at8 = at8 + refined.key(features) * refined.query(middle).tanh()[..., None, None]
        at8 = self.at8(at8 + self.shape(shape.flatten(0, 1))[..., None, None])
        at4 = self.down4(at8)
        summary = self.summarise(at4)
        at4 = self.up4(at4 + self.broadcast(summary)[..., None, None])
        at8 = self.up8(at8 + enlarge(at4, at8))
        fine = crops.sample(refined.fine(scene.features), crops.points(windows, SIDE // 2), GRID)
        fine = fine * (1 + refined.weigh(summary))[..., None, None]
        outline = self.outline(self.up16(at16 + enlarge(at8, at16) + fine))
        hidden = summary + self.meaning(middle) + told
        if self.masks:
            weights = F.avg_pool2d(outline[:, -4:].detach().sigmoid().mean(1, keepdim=True), 2)
            under = (features * weights).sum((2, 3)) / (weights.sum((2, 3)) + 1e-3)
            hidden = hidden + refined.under_mask(under)
        logits = self.classify(hidden.relu())

        # Every row votes on where the left and right sides are, every column on top and bottom.
        x = outline[:, :4].logsumexp(2).reshape(-1, 2, 2, SIDE // 2).transpose(2, 3).flatten(2)
        y = outline[:, 4:8].logsumexp(3).reshape(-1, 2, 2, SIDE // 2).transpose(2, 3).flatten(2)
        sides = torch.stack([x, y], 2).log_softmax(3).reshape(*boxes.shape[:2], 4, SIDE)
        centre, size = centre_and_size(windows)
        offsets = sides.exp() @ crops.steps(SIDE, sides)
        return Look(
            logits.reshape(*boxes.shape[:2], -1),
            centre.repeat(1, 1, 2) + size.repeat(1, 1, 2) * offsets,
            sides,
            F.pixel_shuffle(outline[:, -4:], 2).reshape(*boxes.shape[:2], SIDE, SIDE),
            windows,
            depth_logits,
        )
