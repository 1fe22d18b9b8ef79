"""A classifier split for Faster R-CNN C4: a trunk to stride 16, and its top as the RoI head."""

from __future__ import annotations

from typing import Any, NamedTuple

from torch import Tensor, nn

from rgbdet.models.backbone import Backbone, timm_model
from rgbdet.models.interface import ModelSpec


class C4Trunk(Backbone):
    def __init__(self, stem: list[nn.Module], rest: list[nn.Module], channels: int) -> None:
        super().__init__()
        self.stem, self.rest = nn.Sequential(*stem), nn.Sequential(*rest)
        self.channels, self.strides = (channels,), (16,)

    def forward(self, image: Tensor) -> list[Tensor]:
        return [self.rest(self.stem(image))]


class C4Backbone(NamedTuple):
    trunk: C4Trunk
    head: nn.Module  # (N, trunk.channels[0], 7, 7) to (N, width, 1, 1)
    width: int
    rois_per_image: int


def build_c4_backbone(model_spec: ModelSpec) -> C4Backbone:
    """A pretrained stem is frozen: VGG before conv3, a ResNet through layer1."""
    model = timm_model(model_spec.spec, model_spec.load, num_classes=0)
    parts = _vgg(model) if hasattr(model, "pre_logits") else _resnet(model)
    parts.trunk.statistics = model.pretrained_cfg
    parts.trunk.stem.requires_grad_(model_spec.spec.weights is None)
    return parts


def _resnet(model: Any) -> C4Backbone:
    stem = [model.conv1, model.bn1, model.act1, model.maxpool, model.layer1]
    trunk = C4Trunk(stem, [model.layer2, model.layer3], model.feature_info[-2]["num_chs"])
    return C4Backbone(
        trunk, nn.Sequential(model.layer4, nn.AdaptiveAvgPool2d(1)), model.num_features, 128
    )


def _vgg(model: Any) -> C4Backbone:
    layers = list(model.features)[:-1]
    conv3 = [n for n, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)][1] + 1
    head: list[nn.Module] = [nn.Flatten()]
    # timm keeps fc6 and fc7 as convs. As linear layers they are the same, and far faster.
    for conv in (model.pre_logits.fc1, model.pre_logits.fc2):
        linear = nn.Linear(conv.weight[0].numel(), conv.out_channels, device="meta")
        linear.weight, linear.bias = nn.Parameter(conv.weight.detach().flatten(1)), conv.bias
        head += [linear, nn.ReLU(), nn.Dropout()]
    trunk = C4Trunk(layers[:conv3], layers[conv3:], model.num_features)
    return C4Backbone(
        trunk, nn.Sequential(*head, nn.Unflatten(1, (-1, 1, 1))), conv.out_channels, 256
    )
