"""Keywords and records as TypedDicts. `make reference` writes this file."""

# ruff: noqa: E501
from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

PathArg = str | PathLike[str]
# fmt: off

class StudyOptionsKwargs(TypedDict, total=False):
    study: PathArg | None
    seeds: int | None
    folds: int | None
    arms: str | None
    metric: Literal["coco", "mask", "voc", "voc07"] | None
    control: Literal["always", "needed"] | None
    results: Sequence[PathArg] | None
    groups: Sequence[str] | None

class RecipeKwargs(TypedDict, total=False):
    preset: str | None
    backbone: PathArg | None
    pretrained: bool | None
    size: int | None
    max_size: int | None
    seed: int | None
    epochs: int | None
    steps: int | None
    batch_size: int | None
    optimizer: Literal["muon", "adamw", "sgd"] | None
    learning_rate: float | None
    backbone_rate: float | None
    weight_decay: float | None
    warmup: float | None
    drops: Sequence[float] | None
    clip_norm: float | None
    hold_backbone: float | None
    augment: Literal["mirror", "full"] | None
    detector: PathArg | None
    fusion: str | None
    encoding: str | None
    depth_size: int | None
    candidates: int | None
    max_candidates: int | None
    prune: bool | None
    matcher: Literal["mask", "box"] | None
    nms: Literal["matrix", "hard"] | None
    views: int | None
    compose: float | None
    heads: Literal["full", "light", "tiny"] | None
    anchors: Sequence[int] | None
    depth_dropout: float | None
    depth_faults: float | None
    calibration: float | None

class RuntimeKwargs(TypedDict, total=False):
    device: str | None

class LoggingKwargs(TypedDict, total=False):
    tensorboard: bool | None

class ClusterKwargs(TypedDict, total=False):
    ray: str | None

class ExtractOptionsKwargs(TypedDict, total=False):
    frames: int | None
    exclude: PathArg | None

class RecordingOptionsKwargs(TypedDict, total=False):
    rgb_topic: str | None
    depth_topic: str | None
    max_gap: float | None

class DepthOptionsKwargs(TypedDict, total=False):
    depth: PathArg | None
    depth_unit: str | float | None
    camera: PathArg | None

class DataOptionsKwargs(TypedDict, total=False):
    depth: PathArg | None
    depth_unit: str | float | None
    camera: PathArg | None
    format: str | None
    classes: str | None
    split: str | None
    score_subset: float | None

class SelectionKwargs(TypedDict, total=False):
    train_split: str | None
    subset: float | None

class EstimatorOptionsKwargs(TypedDict, total=False):
    estimator: PathArg | Callable[..., Any] | None
    estimator_kind: Literal["metres", "relative", "inverse", "log"] | None
    estimator_input: Literal["unit", "imagenet"] | None
    boost: bool | None

class FinetuneOptionsKwargs(TypedDict, total=False):
    weights: str | None

class ScoreOptionsKwargs(TypedDict, total=False):
    voc_iou: float | None

class PredictOptionsKwargs(TypedDict, total=False):
    threshold: float | None
    classes: str | Sequence[str] | None
    min_distance: float | None
    max_distance: float | None
    track: bool | None
    pose: PathArg | Any | None
    save: Sequence[Literal["pictures", "json", "csv", "ply", "coco", "yolo", "cvat", "labelstudio"]] | None
    frames: int | None

class ExportOptionsKwargs(TypedDict, total=False):
    int8: PathArg | None
    static: str | None
    proposals: int | None

class CacheOptionsKwargs(TypedDict, total=False):
    clear: bool | None

class EstimateOptionsKwargs(TypedDict, total=False):
    depth_format: Literal["png", "tiff"] | None
    previews: bool | None

class DepthRecipeKwargs(TypedDict, total=False):
    preset: str | None
    backbone: PathArg | None
    pretrained: bool | None
    size: int | None
    max_size: int | None
    seed: int | None
    epochs: int | None
    steps: int | None
    batch_size: int | None
    optimizer: Literal["muon", "adamw", "sgd"] | None
    learning_rate: float | None
    backbone_rate: float | None
    weight_decay: float | None
    warmup: float | None
    drops: Sequence[float] | None
    clip_norm: float | None
    hold_backbone: float | None
    augment: Literal["mirror", "full"] | None
    model: str | None
    supervision: Literal["depth", "stereo", "video", "both"] | None
    baseline: float | None
    order: Literal["mixed", "sequence"] | None

class DepthScoreOptionsKwargs(TypedDict, total=False):
    crop: Literal["none", "nyu", "garg", "eigen"] | None
    min_depth: float | None
    max_depth: float | None

class EncodeOptionsKwargs(TypedDict, total=False):
    encoding: str | None

class DemoKwargs(StudyOptionsKwargs, RecipeKwargs, RuntimeKwargs, LoggingKwargs, ClusterKwargs): ...

class ExtractKwargs(ExtractOptionsKwargs, RecordingOptionsKwargs, DepthOptionsKwargs): ...

class CheckKwargs(DataOptionsKwargs): ...

class CompareKwargs(StudyOptionsKwargs, DataOptionsKwargs, SelectionKwargs, RecipeKwargs, EstimatorOptionsKwargs, RuntimeKwargs, LoggingKwargs, ClusterKwargs): ...

class TrainKwargs(DataOptionsKwargs, SelectionKwargs, RecipeKwargs, EstimatorOptionsKwargs, RuntimeKwargs, LoggingKwargs, FinetuneOptionsKwargs): ...

class EvaluateKwargs(DataOptionsKwargs, EstimatorOptionsKwargs, ScoreOptionsKwargs, RuntimeKwargs): ...

class PredictKwargs(DepthOptionsKwargs, RecordingOptionsKwargs, EstimatorOptionsKwargs, PredictOptionsKwargs, RuntimeKwargs): ...

class ExportKwargs(ExportOptionsKwargs, DataOptionsKwargs): ...

class CacheKwargs(CacheOptionsKwargs): ...

class DepthEstimateKwargs(EstimatorOptionsKwargs, EstimateOptionsKwargs, RuntimeKwargs, ClusterKwargs): ...

class DepthTrainKwargs(DataOptionsKwargs, SelectionKwargs, DepthRecipeKwargs, RuntimeKwargs, LoggingKwargs): ...

class DepthEvaluateKwargs(EstimatorOptionsKwargs, DepthScoreOptionsKwargs, DataOptionsKwargs, RuntimeKwargs): ...

class DepthEncodeKwargs(EncodeOptionsKwargs, DepthOptionsKwargs, RuntimeKwargs): ...

class RecipeDict(TypedDict):
    preset: str
    backbone: str
    pretrained: bool
    size: int | None
    max_size: int
    seed: int
    epochs: int | None
    steps: int | None
    batch_size: int
    optimizer: Literal["muon", "adamw", "sgd"]
    learning_rate: float
    backbone_rate: float
    weight_decay: float
    warmup: float
    drops: Sequence[float] | None
    clip_norm: float
    hold_backbone: float
    augment: Literal["mirror", "full"]
    detector: str
    fusion: str
    encoding: str
    depth_size: int | None
    candidates: int | None
    max_candidates: int
    prune: bool
    matcher: Literal["mask", "box"]
    nms: Literal["matrix", "hard"]
    views: int | None
    compose: float | None
    heads: Literal["full", "light", "tiny"]
    anchors: Sequence[int] | None
    depth_dropout: float
    depth_faults: float
    calibration: float

class DepthRecipeDict(TypedDict):
    preset: str
    backbone: str
    pretrained: bool
    size: int | None
    max_size: int
    seed: int
    epochs: int | None
    steps: int | None
    batch_size: int
    optimizer: Literal["muon", "adamw", "sgd"]
    learning_rate: float
    backbone_rate: float
    weight_decay: float
    warmup: float
    drops: Sequence[float] | None
    clip_norm: float
    hold_backbone: float
    augment: Literal["mirror", "full"]
    model: str
    supervision: Literal["depth", "stereo", "video", "both"]
    baseline: float | None
    order: Literal["mixed", "sequence"]

class ProblemDict(TypedDict):
    severity: Literal["error", "warning"]
    file: str
    cause: str
    cure: str

class InventoryDict(TypedDict):
    found: int
    frames: int
    depth: int
    masks: int
    passed_over: dict[str, list[str]]

class DepthSummaryDict(TypedDict):
    frames: int
    with_camera: int
    kind: Literal["metres", "relative"]
    unit: str
    near: float
    median: float
    far: float
    holes: float
    estimated: bool

class ArmResultDict(TypedDict):
    name: str
    row: str
    column: str
    baseline: str | None
    metric: Literal["coco", "mask", "voc", "voc07"]
    recipe: str
    runs: list[str]
    AP: float
    seed_AP: list[float]
    per_class: dict[str, float | None]
    scores: dict[str, dict[str, float | None]]
    seconds: float
    depth: Literal["sensor", "estimated", "borrowed"] | None
    gain: float
    interval: Sequence[float]
    verdict: Literal["helps", "hurts", "unclear"] | None
    image_noise: float | None
    seed_noise: float | None
    detectable: float | None
    control: str | None
    gain_over_control: float | None
    milliseconds: float | None
    mask_gain: float | None
    mask_interval: Sequence[float] | None
    mask_verdict: Literal["helps", "hurts", "unclear"] | None

class DataSummaryDict(TypedDict):
    name: str
    format: str
    train: int
    split: str
    scored: int
    objects: dict[str, int]
    depth: str
    synthetic: bool
    notes: list[str]
    recordings: float | None
    too_few_recordings: bool
    folds: int

class NearDuplicatesDict(TypedDict):
    images: int
    names: list[str]
    AP: dict[str, float]
    gain: dict[str, float]
