"""The detectors by name, and the fusions and backbones that each can take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from rgbdet.base.deferred import Deferred
from rgbdet.base.errors import choose
from rgbdet.config.presets import names_checkpoint
from rgbdet.models.fusions import Fusion

PYRAMID = (4, 8, 16, 32)


@dataclass(frozen=True)
class DetectorKind:
    """build: makes a `Detector` from a `ModelSpec`. strides: the backbone maps that it needs.

    backbones: the timm families that it takes; empty for any backbone.
    """

    build: Callable[..., Any]
    takes: Callable[[Fusion], bool]
    strides: tuple[int, ...]
    masks: Literal["never", "if labelled", "needed"]
    summary: str = ""
    backbones: tuple[str, ...] = ()


def _light_stem(fusion: Fusion) -> bool:
    return not fusion.uses_depth or (fusion.site, fusion.stream) == ("backbone", "light")


def _light_stem_or_loss(fusion: Fusion) -> bool:
    return _light_stem(fusion) or fusion.site == "loss"


def _before_the_heads(fusion: Fusion) -> bool:
    return fusion.site not in ("roi", "head")


def _anywhere(fusion: Fusion) -> bool:
    return True


DETECTORS: dict[str, DetectorKind] = {
    "closeup": DetectorKind(
        Deferred("rgbdet.models.closeup.detector:CloseUpDetector"),
        _light_stem_or_loss,
        (16,),
        "if labelled",
        "a dense head, then an RoI head on a crop of each proposal",
    ),
    "faster-rcnn": DetectorKind(
        Deferred("rgbdet.models.rcnn.fpn:FpnRcnn"),
        _before_the_heads,
        PYRAMID,
        "never",
        "Faster R-CNN with a feature pyramid",
    ),
    "faster-rcnn-c4": DetectorKind(
        Deferred("rgbdet.models.rcnn.c4:FasterRcnnC4"),
        _anywhere,
        (16,),
        "never",
        "Faster R-CNN on one map at stride 16, with the backbone's top as its head",
        backbones=("resnet", "vgg"),
    ),
    "mask-rcnn": DetectorKind(
        Deferred("rgbdet.models.rcnn.fpn:FpnRcnn"),
        _before_the_heads,
        PYRAMID,
        "needed",
        "Mask R-CNN with a feature pyramid",
    ),
    "solov2": DetectorKind(
        Deferred("rgbdet.models.solo.detector:Solo"),
        _before_the_heads,
        PYRAMID,
        "needed",
        "SOLOv2: masks from dynamic kernels, with Matrix NMS",
    ),
}


HUB = DetectorKind(Deferred("rgbdet.models.hub.detector:HubDetector"), _light_stem, (), "never")


def find_detector(name: str) -> DetectorKind:
    """By its name, or HUB for a hub id or a folder's path."""
    return HUB if names_checkpoint(name) else choose(DETECTORS, name, "--detector")
