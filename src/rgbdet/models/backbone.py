"""Backbones as modules that report their channels and strides."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from timm.layers import freeze_batch_norm_2d
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

from rgbdet.base.errors import explaining
from rgbdet.models.backbones import DINOV2, BackboneSpec
from rgbdet.models.convs import fold_norms
from rgbdet.structures.batch import GRID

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
    """Standardised pictures to a list of maps, fine to coarse."""

    channels: tuple[int, ...]
    strides: tuple[int, ...]
    statistics: dict[str, Any] = IMAGENET
    settings: object = None
    """What decides its output beside its weights."""


def backbone_weights(network: nn.Module) -> list[nn.Parameter]:
    """What `backbone_rate` slows and `hold_backbone` keeps still."""
    parts = (part for part in network.modules() if isinstance(part, Backbone))
    return [weight for part in parts for weight in part.parameters()]


def build_backbone(spec: BackboneSpec, load: bool, strides: tuple[int, ...]) -> Backbone:
    """The maps at `strides`. `load` fetches starting weights, which a saved run does not need."""
    return Dinov2(spec, load) if spec.architecture == DINOV2 else TimmFeatures(spec, load, strides)


def offered_strides(spec: BackboneSpec) -> tuple[int, ...]:
    """Found without a download, and without the memory for weights."""
    if spec.architecture == DINOV2:
        return (GRID,)
    try:
        with torch.device("meta"):
            model = timm.create_model(spec.architecture, features_only=True)
    except (RuntimeError, AttributeError, NotImplementedError):
        return ()
    return tuple(model.feature_info.reduction())  # type: ignore[union-attr,operator]


def downloading(
    weights: str, cure: str = "Check the name, and the connection to huggingface.co."
) -> AbstractContextManager[None]:
    return explaining(weights, "this model could not be loaded", cure)


def timm_model(spec: BackboneSpec, load: bool, **settings: Any) -> Any:
    """Detection batches are too small for batch norm: freeze it, or if untrained use groups."""
    if spec.weights is None:
        return _with_group_norm(timm.create_model(spec.architecture, **settings))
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
    def __init__(self, spec: BackboneSpec, load: bool, strides: tuple[int, ...]) -> None:
        super().__init__()
        offered = offered_strides(spec)
        last = {stride: index for index, stride in enumerate(offered)}
        levels = [last[stride] for stride in strides]
        self.body = timm_model(spec, load, features_only=True, out_indices=levels)
        self.channels, self.strides = tuple(self.body.feature_info.channels()), strides
        self.statistics, self.settings = self.body.pretrained_cfg, spec.architecture
        self.channels_come_last = getattr(self.body, "output_fmt", None) == "NHWC"

    def forward(self, image: Tensor) -> list[Tensor]:
        return [m.permute(0, 3, 1, 2) if self.channels_come_last else m for m in self.body(image)]


class Dinov2(Backbone):
    """One map at stride 16, from the last layer, which names things, and one that places them."""

    def __init__(self, spec: BackboneSpec, load: bool) -> None:
        super().__init__()
        settings = {"patch_size": 14, "image_size": 518, "mlp_ratio": 4} | spec.settings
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
        self.settings = spec.settings
        self.layers = sorted({max(0, layers * 3 // 4 - 1), layers - 1})
        self.channels, self.strides = (settings["hidden_size"] * len(self.layers),), (GRID,)
        if load and spec.weights:
            with downloading(spec.weights):
                self.body.load_state_dict(_timm_names(load_file(_weights_file(spec.weights))))

    def forward(self, image: Tensor) -> list[Tensor]:
        # Scaled so that one patch covers 16 of the batch's pixels.
        cells = [side // GRID for side in image.shape[2:]]
        image = F.interpolate(
            image, [n * self.patch for n in cells], mode="bilinear", antialias=True
        )
        body: Any = self.body
        tokens = body.patch_embed.proj(image) + self._places(*cells)
        first = (body.cls_token + body.pos_embed[:, :1]).expand(image.shape[0], -1, -1)
        tokens, kept = torch.cat([first, tokens.flatten(2).transpose(1, 2)], 1), []
        for number, block in enumerate(body.blocks):
            tokens = block(tokens)
            kept += [body.norm(tokens[:, 1:])] if number in self.layers else []
        return [torch.cat(kept, 2).reshape(-1, *cells, *self.channels).permute(0, 3, 1, 2)]

    def _places(self, rows: int, columns: int) -> Tensor:
        """The position embedding, stretched over a picture's cells: (1, width, rows, columns)."""
        body: Any = self.body
        grid = body.pos_embed[:, 1:].reshape(1, *body.patch_embed.grid_size, -1).permute(0, 3, 1, 2)
        return F.interpolate(grid.float(), [rows, columns], mode="bicubic", antialias=True)


def _weights_file(weights: str) -> str | Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    name = "model.safetensors"
    if Path(weights).is_dir():
        return Path(weights, name)
    cached = try_to_load_from_cache(weights, name)
    return cached if isinstance(cached, str) else hf_hub_download(weights, name)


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
