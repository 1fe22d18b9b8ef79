"""From a recipe to a detector, refusing what cannot work before anything is downloaded."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import torch
from timm.models import is_model_in_modules

from rgbdet.base.errors import RgbdetError, choose
from rgbdet.config.options import Recipe, Schedule
from rgbdet.depth.encodings import ENCODINGS
from rgbdet.models.auxiliary import AuxiliaryDepth
from rgbdet.models.backbone import backbone_weights, offered_strides
from rgbdet.models.backbone_lookup import find_backbone
from rgbdet.models.backbone_specs import BACKBONES, BackboneSpec
from rgbdet.models.convs import use_fast_convs
from rgbdet.models.detectors import DETECTORS, HUB, DetectorKind, find_detector
from rgbdet.models.fusions import FUSIONS
from rgbdet.models.hub.checkpoint import describe_checkpoint
from rgbdet.models.interface import Detector, ModelSpec

N = TypeVar("N", bound=torch.nn.Module)


def validate(recipe: Recipe) -> BackboneSpec:
    """Check that the recipe's names exist and fit together, and give its backbone."""
    kind = find_detector(recipe.detector)
    fusion = choose(FUSIONS, recipe.fusion, "--fusion")
    choose(ENCODINGS, recipe.encoding, "--encoding")
    if not kind.takes(fusion):
        fusions = ", ".join(name for name, other in FUSIONS.items() if kind.takes(other))
        detectors = ", ".join(name for name, other in DETECTORS.items() if other.takes(fusion))
        raise RgbdetError(
            "--fusion",
            f"{recipe.detector} cannot take {recipe.fusion}",
            f"{recipe.detector} takes: {fusions}. {recipe.fusion} works with: {detectors}.",
        )
    if fusion.stream == "split" and recipe.encoding != "hha":
        cause = f"{recipe.fusion} gives each channel of hha a backbone of its own"
        raise RgbdetError("--encoding", cause, "Use --encoding hha, or --fusion early.")
    if kind is HUB:
        spec = describe_checkpoint(recipe.detector)
        return spec if recipe.pretrained else spec.untrained()
    spec = find_backbone(recipe.backbone, recipe.pretrained)
    if not _fits(kind, spec):
        backbones = ", ".join(name for name, other in BACKBONES.items() if _fits(kind, other))
        cause = f"{recipe.detector} cannot stand on {recipe.backbone}"
        if not kind.backbones:
            strides = ", ".join(map(str, kind.strides))
            cause += f": it needs feature maps at stride {strides} for images of any size"
        raise RgbdetError(
            "--backbone", cause, f"{recipe.detector} takes, among others: {backbones}."
        )
    return spec


def _fits(kind: DetectorKind, spec: BackboneSpec) -> bool:
    if kind.backbones and not is_model_in_modules(spec.architecture, kind.backbones):
        return False
    return set(kind.strides) <= set(offered_strides(spec, max(kind.strides)))


def build_detector(
    recipe: Recipe, backbone: BackboneSpec, classes: int, masks: bool, load: bool
) -> Detector:
    """`load` fetches the backbone's starting weights. The recipe's seed decides all others."""
    kind = find_detector(recipe.detector)
    fusion = choose(FUSIONS, recipe.fusion, "--fusion")
    channels = choose(ENCODINGS, recipe.encoding, "--encoding").channels if fusion.uses_depth else 0
    model_spec = ModelSpec(recipe, backbone, kind.strides, fusion, classes, channels, masks, load)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        if fusion.site == "loss":
            detector = AuxiliaryDepth(
                kind.build(replace(model_spec, fusion=FUSIONS["none"])), channels
            )
        else:
            detector = kind.build(model_spec)
    return ready_to_train(detector, recipe)


def meta_detector(recipe: Recipe, backbone: BackboneSpec, classes: int, masks: bool) -> Detector:
    """On the meta device: its weights have shapes, and take no memory."""
    with torch.device("meta"):
        return build_detector(recipe, backbone, classes, masks, load=False)


def ready_to_train(network: N, schedule: Schedule) -> N:
    for weight in backbone_weights(network) if schedule.backbone_rate == 0 else ():
        weight.requires_grad_(False)
    return use_fast_convs(network).to(memory_format=torch.channels_last)


def count_parameters(network: torch.nn.Module) -> dict[str, int]:
    weights = list(network.parameters())
    return {
        "parameters": sum(weight.numel() for weight in weights),
        "trainable": sum(weight.numel() for weight in weights if weight.requires_grad),
    }
