"""The second stage: a small U-Net on a crop of each proposal gives its class, box and mask."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rgbdet.models.boxes import centre_and_size
from rgbdet.models.closeup import roi_crops
from rgbdet.models.closeup.dense_head import WIDTH
from rgbdet.models.closeup.roi_crops import SIDE
from rgbdet.models.fusions import Fusion
from rgbdet.models.layers import conv, enlarge, init_prior_bias
from rgbdet.models.merges import TwoStreams

FINE, MIDDLE, COARSE, HIDDEN = 32, 64, 128, 256


class RoiSources(NamedTuple):
    """What the crops are cut from."""

    image: Tensor  # (B, 3, H, W) float
    depth: Tensor | None  # (B, C + 1, H, W): the encoding, then where it is known
    features: Tensor  # (B, WIDTH, H / 16, W / 16)
    limits: Tensor  # (B, 2) width and height before padding

    def of_image(self, index: int) -> RoiSources:
        image, features, limits = (t[index, None] for t in (self.image, self.features, self.limits))
        depth = None if self.depth is None else self.depth[index, None]
        return RoiSources(image, depth, features, limits)


class RoiOutput(NamedTuple):
    logits: Tensor  # (B, K, classes), trained towards the IoU of `boxes`
    boxes: Tensor  # (B, K, 4)
    sides: Tensor  # (B, K, 4, SIDE) log probability of each side at each step across the window
    masks: Tensor  # (B, K, SIDE, SIDE) logits
    windows: Tensor  # (B, K, 4)
    depth_logits: Tensor | None  # (B, K, classes), from depth alone


class DepthClassifier(nn.Module):
    """An auxiliary head on the depth stem, whose features also feed the main classifier.

    Without a loss of its own, depth is learned so slowly that a small set is memorised from RGB
    before depth is of any use.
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
        self.classify, self.project = nn.Linear(MIDDLE, classes), nn.Linear(MIDDLE, HIDDEN, False)
        init_prior_bias(self.classify.bias, 0.03)
        nn.init.zeros_(self.project.weight)

    def forward(self, at16: Tensor) -> tuple[Tensor, Tensor]:
        """Logits, and what to add to the main classifier's input."""
        hidden = self.layers(at16)
        return self.classify(hidden), self.project(hidden)


class AnchorPrompt(nn.Module):
    """Says which object is meant where boxes overlap: the one under the proposal's own cell."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(FINE, 1, 1) * 0.5)
        self.query = nn.Linear(WIDTH, MIDDLE, False)

    def forward(self, features: Tensor, anchors: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """A Gaussian at the anchor point for the 16x16 map, and a query from its features."""
        own = roi_crops.feature_crops(features, anchors.repeat(1, 1, 2), 1)
        anchors, size = anchors[..., None], centre_and_size(boxes)[1][..., None]
        offsets = (roi_crops.points(roi_crops.windows(boxes), SIDE // 2) - anchors) / (size / 4 + 4)
        heatmap = roi_crops.outer((-offsets.square()).exp())
        return heatmap * self.embedding, self.query(own.flatten(1))


class RoiHead(nn.Module):
    """Maps are named by their side: `at16` is 16x16, half of the crop."""

    maskness_power: Tensor
    depth_classifier: DepthClassifier

    def __init__(self, classes: int, masks: bool, anchored: bool) -> None:
        super().__init__()
        self.masks = masks
        self.stem: nn.Module = conv(4, FINE, 4, stride=2)
        self.down8 = conv(FINE, MIDDLE, stride=2)
        # What joins at 8x8: features, their similarity to the object's, position and box shape.
        self.lateral8 = nn.Conv2d(WIDTH, MIDDLE, 1)
        self.key, self.query = nn.Conv2d(WIDTH, MIDDLE, 1), nn.Linear(WIDTH, MIDDLE)
        self.pos_embed = nn.Parameter(torch.randn(1, MIDDLE, SIDE // 4, SIDE // 4) * 0.1)
        self.box_embed = nn.Linear(6, MIDDLE)
        self.prompt = AnchorPrompt() if anchored else None
        self.at8 = conv(MIDDLE, MIDDLE)
        self.down4 = conv(MIDDLE, COARSE, stride=2)
        self.bottleneck = nn.Sequential(
            nn.Flatten(), nn.Linear(COARSE * 16, HIDDEN), nn.LayerNorm(HIDDEN), nn.ReLU()
        )
        self.broadcast = nn.Linear(HIDDEN, COARSE)
        self.up4, self.up8, self.up16 = conv(COARSE, MIDDLE), conv(MIDDLE, FINE), conv(FINE, FINE)
        self.lateral16, self.lateral_gate = nn.Conv2d(WIDTH, FINE, 1), nn.Linear(HIDDEN, FINE)
        # Each cell of the 16x16 map predicts 2 steps of each box side, and 2x2 mask pixels.
        self.box_and_mask = nn.Conv2d(FINE, 12 if masks else 8, 1)
        self.centre_pooled, self.classify = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, classes)
        if masks:
            self.mask_pooled = nn.Linear(WIDTH, HIDDEN)
            self.register_buffer("maskness_power", torch.tensor(2.0))
        nn.init.zeros_(self.lateral_gate.weight)
        init_prior_bias(self.classify.bias, 0.03)

    def add_depth(self, fusion: Fusion, channels: int) -> None:
        """Join a depth stem to the RGB stem."""
        depth = conv(3 * channels + 1, FINE, 4, stride=2)
        self.stem = TwoStreams(self.stem, depth, [fusion.merge(FINE, FINE)])
        self.depth_classifier = DepthClassifier(self.classify.out_features)

    def forward(self, sources: RoiSources, boxes: Tensor, anchors: Tensor) -> RoiOutput:
        """boxes: (B, K, 4). anchors: (B, K, 2), the centres of the cells that proposed them."""
        windows, (images, rois) = roi_crops.windows(boxes), boxes.shape[:2]
        at16, depth_logits, from_depth = self._stem(sources, boxes, windows)
        features = roi_crops.feature_crops(sources.features, windows, SIDE // 4)
        centre_features = features[..., 2:6, 2:6].mean((2, 3))
        query = self.query(centre_features)
        if self.prompt is not None:
            heatmap, anchor_query = self.prompt(sources.features, anchors, boxes)
            at16, query = at16 + heatmap, query + anchor_query

        place = boxes / sources.limits[:, None].repeat(1, 1, 2) - 0.5
        shape = torch.cat([(centre_and_size(boxes)[1] / 100).log(), place], -1).flatten(0, 1)
        at8 = self.down8(at16) + self.lateral8(features) + self.pos_embed
        at8 = at8 + self.key(features) * query.tanh()[..., None, None]
        at8 = self.at8(at8 + self.box_embed(shape)[..., None, None])
        at4 = self.down4(at8)
        code = self.bottleneck(at4)
        at4 = self.up4(at4 + self.broadcast(code)[..., None, None])
        at8 = self.up8(at8 + enlarge(at4, at8))
        fine = roi_crops.feature_crops(self.lateral16(sources.features), windows, SIDE // 2)
        fine = fine * (1 + self.lateral_gate(code))[..., None, None]
        maps = self.box_and_mask(self.up16(at16 + enlarge(at8, at16) + fine))

        hidden = code + self.centre_pooled(centre_features) + from_depth
        if self.masks:
            weights = F.avg_pool2d(maps[:, -4:].detach().sigmoid().mean(1, keepdim=True), 2)
            pooled = (features * weights).sum((2, 3)) / (weights.sum((2, 3)) + 1e-3)
            hidden = hidden + self.mask_pooled(pooled)
        sides = _side_distributions(maps).reshape(images, rois, 4, SIDE)
        centre, size = (part.repeat(1, 1, 2) for part in centre_and_size(windows))
        return RoiOutput(
            self.classify(hidden.relu()).reshape(images, rois, -1),
            centre + size * (sides.exp() @ roi_crops.steps(SIDE, sides)),
            sides,
            F.pixel_shuffle(maps[:, -4:], 2).reshape(images, rois, SIDE, SIDE),
            windows,
            None if depth_logits is None else depth_logits.reshape(images, rois, -1),
        )

    def _stem(
        self, sources: RoiSources, boxes: Tensor, windows: Tensor
    ) -> tuple[Tensor, Tensor | None, Tensor | int]:
        """The 16x16 map, and the outputs of the depth classifier if there is one."""
        at = roi_crops.points(windows, SIDE)
        rgb = roi_crops.rgb_crops(sources.image, at, sources.limits)
        rgb = rgb.contiguous(memory_format=torch.channels_last)
        if not isinstance(self.stem, TwoStreams):
            return self.stem(rgb), None, 0
        assert sources.depth is not None
        depth = roi_crops.depth_crops(sources.depth, at, boxes)
        depth = self.stem.depth(depth.contiguous(memory_format=torch.channels_last))
        return self.stem.merges[0](self.stem.colour(rgb), depth), *self.depth_classifier(depth)

    def maskness(self, masks: Tensor) -> Tensor:
        """A factor for the score, from probabilities (..., h, w): a vague mask is often wrong."""
        on = (masks > 0.5).float()
        mean = ((masks * on).sum((-2, -1)) + 0.5) / (on.sum((-2, -1)) + 1)
        return mean**self.maskness_power


def _side_distributions(maps: Tensor) -> Tensor:
    """(N, 2, 2, SIDE): each row votes on the left and right sides, each column on the others."""
    x = maps[:, :4].logsumexp(2).reshape(-1, 2, 2, SIDE // 2).transpose(2, 3).flatten(2)
    y = maps[:, 4:8].logsumexp(3).reshape(-1, 2, 2, SIDE // 2).transpose(2, 3).flatten(2)
    return torch.stack([x, y], 2).log_softmax(3)
