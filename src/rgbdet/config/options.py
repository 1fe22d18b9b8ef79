"""The options. A field's name is its keyword in Python and TOML, and with dashes its flag."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from os import PathLike, fspath
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from rgbdet.base.errors import RgbdetError, suggest

T = TypeVar("T")
Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(gt=0, le=1e9)]
Share = Annotated[float, Meta(ge=0, le=1)]
Side = Annotated[int, Meta(ge=32, le=4096)]
Metric = Literal["coco", "mask", "voc", "voc07"]
EstimateKind = Literal["metres", "relative", "inverse", "log"]

SWITCH = ""
"""The `metavar` of an option that takes no value."""


def option(default: Any, text: str, metavar: str = "NAME") -> Any:
    return field(default=default, metadata={"help": text, "metavar": metavar})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class DepthOptions:
    """Where depth is and how to read it."""

    depth: str | None = option(
        None,
        "depth file or folder; `none` withholds depth (default: found beside the images)",
        "PATH",
    )
    depth_unit: str | float | None = option(
        None,
        "metres per stored unit, or mm, cm, m, tum, kitti, sunrgbd, relative "
        "(default: integers are mm, floats are m)",
        "UNIT",
    )
    camera: str | None = option(
        None, "intrinsics file or folder; `none` ignores them (default: found in the data)", "FILE"
    )


@dataclass(frozen=True)
class DataOptions(DepthOptions):
    """Which labels and frames to use."""

    format: str | None = option(None, "which labels to read, where a folder holds several kinds")
    classes: str | None = option(
        None, "keep these classes alone: names with commas, `sunrgbd-19` or `sunrgbd-37`", "NAMES"
    )
    split: str | None = option(None, "the split to score (default: val, else test)")
    score_subset: Amount | None = option(
        None, "score this many frames alone, chosen as for --subset", "N"
    )


@dataclass(frozen=True)
class Selection:
    """Which frames to train on."""

    train_split: str = option("train", "the split to train on; join several with +")
    subset: Amount | None = option(
        None, "train on this many frames, or this share if below 1, keeping the class shares", "N"
    )


@dataclass(frozen=True)
class EstimatorOptions:
    """How to estimate depth."""

    estimator: str | None = option(
        None,
        "estimate depth with a hub id or folder, a `depth train` run, Monodepth2's folder or an "
        "ONNX file (default, where one is needed: Depth Anything V2 Small)",
    )
    estimator_kind: EstimateKind | None = option(
        None,
        "what it gives, where it does not say: metres, relative, inverse (larger is nearer) or "
        "log (of relative depth)",
        "KIND",
    )
    estimator_input: Literal["unit", "imagenet"] = option(
        "unit", "colour for an ONNX estimator: unit (0 to 1), or imagenet (standardised)"
    )
    boost: bool = option(False, "add detail from a second pass at twice the resolution", SWITCH)


@dataclass(frozen=True)
class Runtime:
    """Where to compute."""

    device: str = option("auto", "auto, cpu, mps, cuda or cuda:N")


@dataclass(frozen=True)
class Cluster:
    """Spreading the work."""

    ray: str | None = option(
        None, "a Ray cluster's address, `auto` for a running one, or `local`", "ADDRESS"
    )


@dataclass(frozen=True)
class Logging:
    """What to log."""

    tensorboard: bool = option(False, "write TensorBoard events into each run too", SWITCH)


@dataclass(frozen=True)
class Schedule:
    """What detectors and depth estimators are trained with alike."""

    preset: str = option("quick", "defaults for the rest (default: quick, or full with a GPU)")
    backbone: str = option("dinov2-small", "any timm name, a DINOv2 folder, or one of these")
    pretrained: bool = option(True, "start the backbone from published weights", "BOOL")
    size: Side | None = option(None, "short side of the network's input in pixels", "PX")
    max_size: Side = option(1024, "limit on the long side", "PX")
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = option(0, "random seed", "N")
    epochs: Count | None = option(None, "passes over the data (default: by its size)", "N")
    steps: Count | None = option(None, "optimiser steps, in place of --epochs", "N")
    batch_size: Count = option(8, "frames a step, over all processes", "N")
    optimizer: Literal["muon", "adamw", "sgd"] = option("muon", "muon, adamw or sgd")
    learning_rate: Amount = option(6e-3, "peak learning rate", "RATE")
    backbone_rate: Share = option(0.0, "the backbone's share of that rate; 0 freezes it", "SHARE")
    weight_decay: Annotated[float, Meta(ge=0)] = option(0.1, "weight decay", "RATE")
    warmup: Annotated[float, Meta(ge=0)] = option(
        0.05, "steps over which the rate rises, or their share if below 1", "N"
    )
    drops: tuple[Share, ...] | None = option(
        None,
        "shares of the steps at which the rate falls tenfold (default: it falls evenly)",
        "SHARE",
    )
    clip_norm: Annotated[float, Meta(ge=0)] = option(
        5.0, "limit on the gradient; 0 for none", "NORM"
    )
    hold_backbone: Share = option(0.0, "share of the steps before the backbone trains", "SHARE")
    augment: Literal["mirror", "full"] = option(
        "mirror", "mirror; or full, which draws a new view every time, with no feature cache"
    )


@dataclass(frozen=True)
class Recipe(Schedule):
    """What to train and how. A preset fills in what is not given."""

    detector: str = option("closeup", "a transformers detector's hub id or folder, or one of these")
    fusion: str = option("add", "how depth joins colour")
    encoding: str = option("surface", "how depth becomes channels")
    depth_size: Side | None = option(
        None, "larger depth is shrunk to this short side (default: 480, or --size if more)", "PX"
    )
    candidates: Annotated[int, Meta(ge=10, le=1000)] | None = option(
        None,
        "closeup: least proposals a frame; others: raises their limit on detections "
        "(default: by the objects in a frame)",
        "N",
    )
    max_candidates: Annotated[int, Meta(ge=10, le=1000)] = option(
        500, "closeup: most proposals a frame, where more are confident", "N"
    )
    prune: bool = option(
        False, "closeup: drop proposals that overlap more or score less, which is faster", "BOOL"
    )
    matcher: Literal["mask", "box"] = option(
        "mask", "closeup: an object's cells lie on its mask, or about the centre of its box"
    )
    nms: Literal["matrix", "hard"] = option(
        "matrix", "closeup: matrix (duplicates' scores decay, by masks if any), or hard (by boxes)"
    )
    views: Annotated[int, Meta(ge=0, le=100_000)] | None = option(
        None, "augmented views added to the frames, and cached (default: by the data)", "N"
    )
    compose: Share | None = option(
        None, "share of augmented views with objects pasted in (default: by the data)", "SHARE"
    )
    heads: Literal["full", "light", "tiny"] = option(
        "full", "R-CNN and SOLOv2: full, light (fewer RoIs or convs) or tiny (and fewer channels)"
    )
    anchors: tuple[Count, ...] | None = option(
        None, "anchor sides of faster-rcnn-c4 at a short side of 600 (default: 128 256 512)", "PX"
    )
    depth_dropout: Share = option(0.1, "share of training frames with depth withheld", "SHARE")
    depth_faults: Share = option(
        0.15, "share of training frames whose depth gets holes, noise or a shift", "SHARE"
    )
    calibration: Annotated[float, Meta(ge=0, le=0.5)] = option(
        0.08, "share of training frames set aside to calibrate scores; 0 uses trained ones", "SHARE"
    )


@dataclass(frozen=True)
class FinetuneOptions:
    """Where to start from."""

    weights: str | None = option(
        None, "start from this run, with its architecture and a quarter of the usual steps", "RUN"
    )


@dataclass(frozen=True)
class DepthRecipe(Schedule):
    """Which estimator to train and how. A preset fills in what is not given."""

    model: str = option("dinov2", "the network")
    supervision: Literal["depth", "stereo", "video", "both"] = option(
        "depth", "what it learns from: depth; or for monodepth2 stereo, video or both"
    )
    baseline: Amount | None = option(
        None, "metres between the stereo cameras (default: from KITTI's calib, else unknown)", "M"
    )
    order: Literal["mixed", "sequence"] = option(
        "mixed", "several datasets: mixed, or in sequence, each with its own schedule"
    )


@dataclass(frozen=True)
class StudyOptions:
    """What to compare."""

    study: str | None = option(
        None, "a named study or a TOML file (default: RGB against RGB-D)", "NAME|FILE"
    )
    seeds: Count | None = option(
        None, "runs of each arm (default: 2 to 5, as needed, or the study's own number)", "N"
    )
    folds: Annotated[int, Meta(ge=1, le=20)] | None = option(
        None,
        "cross-validate in this many folds; 1 for a single split (default: by the data)",
        "K",
    )
    arms: str | None = option(
        None, "only arms whose names hold these words, with commas between", "WORDS"
    )
    metric: Metric | None = option(
        None, "what AP means: coco (boxes), mask, voc (all points at IoU 0.5) or voc07 (11 points)"
    )
    control: Literal["always", "needed"] | None = option(
        None,
        "train the arm with other frames' depth always, or when needed to confirm a gain "
        "(default: needed)",
        "WHEN",
    )
    results: tuple[str, ...] | None = option(
        None,
        "judge COCO results files instead of training: an arm each, the baseline first, with "
        "a file or pattern a seed",
        "NAME=FILE,...",
    )
    groups: tuple[str, ...] | None = option(
        None, "groups of classes for the report", "NAME=CLASS,..."
    )


@dataclass(frozen=True)
class ScoreOptions:
    """How to score."""

    voc_iou: Annotated[float, Meta(gt=0, le=1)] = option(
        0.5, "the overlap that VOC AP asks for", "IOU"
    )


@dataclass(frozen=True)
class ExportOptions:
    """How to export."""

    int8: str | None = option(
        None, "use 8 bits, calibrated on this dataset's frames, and measure the cost", "DATA"
    )
    static: Annotated[str, Meta(pattern=r"^[1-9]\d{1,3}x[1-9]\d{1,3}$")] | None = option(
        None, "fix all shapes for images of this size, such as 640x480, as TensorRT needs", "WxH"
    )
    proposals: Annotated[int, Meta(ge=10, le=300)] = option(
        64, "with --static: proposals a frame, which limits the objects", "N"
    )


@dataclass(frozen=True)
class EstimateOptions:
    """Which files to write."""

    depth_format: Literal["png", "tiff"] = option("png", "png (16 bits) or tiff (float)")
    previews: bool = option(False, "write coloured images too", SWITCH)


@dataclass(frozen=True)
class DepthScoreOptions:
    """Which pixels to score."""

    crop: Literal["none", "nyu", "garg", "eigen"] = option(
        "none", "none, nyu, or KITTI's garg or eigen"
    )
    min_depth: Amount = option(0.001, "least true depth in metres", "M")
    max_depth: Amount | None = option(None, "greatest true depth: 10 for NYU, 80 for KITTI", "M")


@dataclass(frozen=True)
class CacheOptions:
    """What to do with it."""

    clear: bool = option(False, "delete every entry", SWITCH)


@dataclass(frozen=True)
class EncodeOptions:
    """What to write."""

    encoding: str = option("hha", "how depth becomes channels (default: hha)")


TRAINING = DataOptions, Selection, Recipe, EstimatorOptions, Runtime, Logging


def build(kind: type[T], given: Mapping[str, Any], where: str | None = None) -> T:
    """An options class from those of `given` that it knows; text is converted where it can be."""
    known = {spec.name for spec in fields(kind)}  # type: ignore[arg-type]
    values = {
        name: fspath(value) if isinstance(value, PathLike) else value
        for name, value in given.items()
        if name in known and value is not None
    }
    for name, value in values.items():
        if isinstance(value, list | tuple):
            values[name] = value = [fspath(v) if isinstance(v, PathLike) else v for v in value]
        try:
            msgspec.convert({name: value}, kind, strict=False)
        except msgspec.ValidationError as error:
            text = next(spec.metadata["help"] for spec in fields(kind) if spec.name == name)  # type: ignore[arg-type]
            raise RgbdetError(
                f"{where}: {name}" if where else flag(name),
                f"{value!r} is not valid ({str(error).partition(' - at')[0]})",
                f"It takes: {text}.",
            ) from None
    return msgspec.convert(values, kind, strict=False)


def require_known(given: Mapping[str, Any], *kinds: type, where: str = "options") -> None:
    known = [spec.name for kind in kinds for spec in fields(kind)]
    for name in given:
        if name not in known:
            raise RgbdetError(where, f"unknown option {name!r}", suggest(name, known))
