"""Backbones as modules that report their channels and strides."""

from __future__ import annotations

import logging
import math
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file
from timm.layers import freeze_batch_norm_2d
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

from rgbdet.base.errors import explaining
from rgbdet.models.backbone_specs import DINOV2, DINOV2_DEFAULTS, BackboneSpec, timm_spec
from rgbdet.models.convs import fold_norms
from rgbdet.models.timm_probe import feature_maps, probe
from rgbdet.structures.batch import GRID

# A backbone has no classifier, and timm would warn of that part of each checkpoint.
logging.getLogger("timm.models._builder").addFilter(
    lambda record: not record.getMessage().startswith("Unexpected keys")
)

SAFETENSORS = "model.safetensors"
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class Standardise(nn.Module):
    """uint8 RGB (B, 3, H, W) to what a backbone was trained on."""

    mean: Tensor
    std: Tensor

    def __init__(self, statistics: dict[str, Any]) -> None:
        super().__init__()
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(statistics[name]).view(3, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        return (image - self.mean) / self.std


class Backbone(nn.Module):
    """Standardised images to a list of maps, fine to coarse."""

    channels: tuple[int, ...]
    strides: tuple[int, ...]
    statistics: dict[str, Any] = IMAGENET
    settings: object = None
    """What decides its output beside its weights."""
    new_weights: tuple[Tensor, ...] = ()
    """Those with filters for depth, which must train even where the rest is slow or frozen."""


def backbone_weights(network: nn.Module) -> list[nn.Parameter]:
    """The weights that `backbone_rate` and `hold_backbone` apply to."""
    parts = [part for part in network.modules() if isinstance(part, Backbone)]
    new = {id(weight) for part in parts for weight in part.new_weights}
    return [weight for part in parts for weight in part.parameters() if id(weight) not in new]


def build_backbone(spec: BackboneSpec, load: bool, strides: tuple[int, ...]) -> Backbone:
    """The maps at `strides`. `load` fetches starting weights, which a saved run does not need."""
    if spec.architecture != DINOV2:
        return TimmFeatures(spec, load, strides)
    return Hybrid(spec, load) if "detail" in spec.settings else Dinov2(spec, load)


def offered_strides(spec: BackboneSpec, multiple: int = GRID) -> tuple[int, ...]:
    """The strides of its maps, for any image whose sides are multiples of `multiple`."""
    if spec.architecture == DINOV2:
        return (GRID,)
    usable = probe(spec.architecture, multiple)[1]
    # A detector that reads a coarser map pads its images to that stride.
    return usable + tuple(n for n in probe(spec.architecture, 32)[1] if n > multiple)


def downloading(
    weights: str, cure: str = "Check the name, and the connection to huggingface.co."
) -> AbstractContextManager[None]:
    return explaining(weights, "this model could not be loaded", cure)


def timm_model(spec: BackboneSpec, load: bool, **settings: Any) -> Any:
    """Detection batches are too small for batch norm: freeze it, or if untrained use groups."""
    if spec.weights is None:
        return _with_group_norm(timm.create_model(spec.architecture, **settings))
    if load and (file := _cached_file(spec.weights)):  # timm would ask the hub at every start.
        settings["pretrained_cfg_overlay"] = {"file": file, "custom_load": False}
    with downloading(spec.weights):
        model = timm.create_model(spec.architecture, pretrained=load, **settings)
    return fold_norms(freeze_batch_norm_2d(model))


def _with_group_norm(module: nn.Module) -> nn.Module:
    if type(module) is nn.BatchNorm2d:
        return nn.GroupNorm(math.gcd(8, module.num_features), module.num_features)
    for name, child in module.named_children():
        module.add_module(name, _with_group_norm(child))
    return module


class TimmFeatures(Backbone):
    """The last map at each stride. A plain ViT gives one map, at stride 16 whatever its patch."""

    def __init__(self, spec: BackboneSpec, load: bool, strides: tuple[int, ...]) -> None:
        super().__init__()
        self.patch, options = (
            spec.settings.get("patch_size", GRID),
            spec.settings.get("options", {}),
        )
        levels = [spec.settings["block"]] if "block" in spec.settings else _levels(spec, strides)
        self.body = timm_model(spec, load, features_only=True, out_indices=levels, **options)
        self.channels, self.strides = tuple(self.body.feature_info.channels()), strides
        self.statistics, self.settings = self.body.pretrained_cfg, spec.architecture

    def forward(self, image: Tensor) -> list[Tensor]:
        if self.patch != GRID:
            image = _resize_to_patches(image, self.patch)
        return feature_maps(self.body, image)


def _levels(spec: BackboneSpec, strides: tuple[int, ...]) -> list[int]:
    with torch.device("meta"):
        model: Any = timm.create_model(spec.architecture, features_only=True)
    last = {stride: index for index, stride in enumerate(model.feature_info.reduction())}
    return [last[stride] for stride in strides]


def _resize_to_patches(image: Tensor, patch: int) -> Tensor:
    """So that one patch covers 16 of the batch's pixels."""
    size = [side // GRID * patch for side in image.shape[2:]]
    return F.interpolate(image, size, mode="bilinear", antialias=True)


class Dinov2(Backbone):
    """One map at stride 16, from the last layer and an earlier one that localises better."""

    def __init__(self, spec: BackboneSpec, load: bool) -> None:
        super().__init__()
        settings = DINOV2_DEFAULTS | spec.settings
        layers, self.patch = settings["num_hidden_layers"], settings["patch_size"]
        self.body = VisionTransformer(
            settings["image_size"],
            self.patch,
            num_classes=0,
            embed_dim=settings["hidden_size"],
            depth=layers,
            num_heads=settings["num_attention_heads"],
            mlp_ratio=settings["mlp_ratio"],
            init_values=1.0,
            dynamic_img_size=True,
            weight_init="skip" if spec.weights else "",
        )
        self.settings, self.antialias = spec.settings, spec.settings.get("antialias", True)
        self.layers = sorted({max(0, layers * 3 // 4 - 1), layers - 1})
        self.channels, self.strides = (settings["hidden_size"] * len(self.layers),), (GRID,)
        if load and spec.weights:
            with downloading(spec.weights):
                self.body.load_state_dict(_timm_names(load_file(_weights_file(spec.weights))))

    def forward(self, image: Tensor) -> list[Tensor]:
        return [self.encode(_resize_to_patches(image, self.patch))]

    def encode(self, image: Tensor) -> Tensor:
        """A map with a cell for each patch of `image`."""
        cells = [side // self.patch for side in image.shape[2:]]
        body: Any = self.body
        tokens = body.patch_embed.proj(image) + self._position_embedding(*cells)
        first = (body.cls_token + body.pos_embed[:, :1]).expand(image.shape[0], -1, -1)
        tokens, kept = torch.cat([first, tokens.flatten(2).transpose(1, 2)], 1), []
        for number, block in enumerate(body.blocks):
            tokens = block(tokens)
            kept += [body.norm(tokens[:, 1:])] if number in self.layers else []
        return torch.cat(kept, 2).reshape(-1, *cells, *self.channels).permute(0, 3, 1, 2)

    def _position_embedding(self, rows: int, columns: int) -> Tensor:
        """Resized to an image's grid of patches: (1, width, rows, columns)."""
        body: Any = self.body
        grid = body.pos_embed[:, 1:].reshape(1, *body.patch_embed.grid_size, -1).permute(0, 3, 1, 2)
        return F.interpolate(
            grid.float(), [rows, columns], mode="bicubic", antialias=self.antialias
        )


class Hybrid(Backbone):
    """DINOv2 at stride 32 says what things are, and a small CNN at stride 16 where they end.

    The ViT has a quarter of the tokens.
    """

    def __init__(self, spec: BackboneSpec, load: bool) -> None:
        super().__init__()
        self.context = Dinov2(spec, load)
        detail = timm_spec(spec.settings["detail"])
        self.detail = TimmFeatures(detail if spec.weights else detail.untrained(), load, (GRID,))
        self.channels = (self.context.channels[0] + self.detail.channels[0],)
        self.strides, self.settings = (GRID,), spec.settings

    def forward(self, image: Tensor) -> list[Tensor]:
        size = [(side + GRID) // (2 * GRID) * self.context.patch for side in image.shape[2:]]
        context = self.context.encode(F.interpolate(F.avg_pool2d(image, 2), size, mode="bilinear"))
        (detail,) = self.detail(image)
        return [torch.cat([F.interpolate(context, detail.shape[2:], mode="bilinear"), detail], 1)]


def _cached_file(weights: str) -> str | None:
    cached = try_to_load_from_cache(weights, SAFETENSORS)
    return cached if isinstance(cached, str) else None


def _weights_file(weights: str) -> str | Path:
    if Path(weights).is_dir():
        return Path(weights, SAFETENSORS)
    return _cached_file(weights) or hf_hub_download(weights, SAFETENSORS)


RENAMES = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention.query": "attn.qkv",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def _timm_names(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """A transformers DINOv2 checkpoint under timm's names, with query, key and value joined."""
    renamed = {}
    for name, tensor in weights.items():
        if ".query." in name:
            parts = (name.replace("query", part) for part in ("query", "key", "value"))
            tensor = torch.cat([weights[part] for part in parts])
        elif any(part in name for part in (".key.", ".value.", "mask_token")):
            continue
        for old, new in RENAMES.items():
            name = name.replace(old, new)
        renamed[name] = tensor
    return renamed
