"""What the public functions return, which is also what `--json` prints. AP is in percent."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from typing_extensions import NotRequired

from rgbdet.types.generated import (
    ArmResultDict,
    DataSummaryDict,
    DepthRecipeDict,
    DepthSummaryDict,
    InventoryDict,
    NearDuplicatesDict,
    ProblemDict,
    RecipeDict,
)


class Box3DRecord(TypedDict):
    """In metres. The columns of the 3x3 rotation are the box's axes, and size is along them."""

    centre: list[float]
    size: list[float]
    rotation: list[list[float]]


class ObjectRecord(TypedDict):
    """box: x1, y1, x2, y2 in pixels. The rest is in metres, or None where unknown."""

    label: str
    score: float
    box: list[float]
    distance_m: float | None
    position_m: list[float] | None
    size_m: list[float] | None
    box3d: Box3DRecord | None
    track_id: NotRequired[int]
    robot_position_m: NotRequired[list[float] | None]
    robot_box3d: NotRequired[Box3DRecord | None]


class PredictRecord(ObjectRecord):
    image: str
    frame: NotRequired[int]


class CocoMetrics(TypedDict):
    """A figure by size is None if no object has that size."""

    AP: float
    AP50: float
    AP75: float
    APs: float | None
    APm: float | None
    APl: float | None
    AR1: float
    AR10: float
    AR100: float
    ARs: float | None
    ARm: float | None
    ARl: float | None
    AP_at_100: NotRequired[float]


class VocMetrics(TypedDict):
    iou: float
    AP_11_point: float
    AP_all_points: float


class DetectionMetrics(TypedDict):
    images: int
    box: CocoMetrics
    per_class: dict[str, float | None]
    voc: VocMetrics
    mask: NotRequired[CocoMetrics]
    per_class_mask: NotRequired[dict[str, float | None]]
    max_detections: NotRequired[int]


class WithoutDuplicates(TypedDict):
    """The images with a near duplicate in training, and the scores on all the others."""

    images: int
    names: list[str]
    scores: DetectionMetrics | None


class EvaluateResult(DetectionMetrics):
    split: str
    near_duplicates: NotRequired[WithoutDuplicates]


class CompareResult(TypedDict):
    """arms: the RGB arm first. model: the recommended run's folder."""

    answer: str
    caveats: list[str]
    advice: str | None
    price: str | None
    arms: list[ArmResultDict]
    model: str | None
    report: str
    data: DataSummaryDict
    near_duplicates: NotRequired[NearDuplicatesDict]
    max_detections: NotRequired[int]


class TrainingPlan(TypedDict):
    parameters: int
    trainable: int
    frames: int
    steps: int
    recipe: RecipeDict


class ArmPlan(TrainingPlan):
    name: str
    slug: str
    depth: str | None


class StudyPlan(TypedDict):
    title: str
    seeds: int
    most_seeds: int
    folds: int
    control: Literal["always", "needed"]
    controls: int
    arms: list[ArmPlan]


class SplitCounts(TypedDict):
    images: int
    objects: int
    with_depth: int
    per_class: dict[str, int]


class CheckedDepth(DepthSummaryDict):
    summary: str


class CheckResult(TypedDict):
    format: str
    classes: list[str]
    splits: dict[str, SplitCounts]
    depth: CheckedDepth | None
    pictures: InventoryDict
    problems: list[ProblemDict]
    notes: list[str]
    contact_sheet: str | None


class ExportCost(TypedDict):
    AP: float
    milliseconds: float


class ExportResult(TypedDict):
    file: str
    bytes: int
    int8: NotRequired[dict[Literal["float32", "int8"], ExportCost]]


class CachePart(TypedDict):
    entries: int
    bytes: int


class CacheResult(TypedDict):
    folder: str
    limit_bytes: int
    parts: dict[str, CachePart]
    freed_bytes: int


class DepthEncodeResult(TypedDict):
    encoding: str
    frames: int
    kind: str
    range: Sequence[float]
    out: str


class DepthEstimateResult(TypedDict):
    estimator: str
    kind: str
    frames: int
    out: str


class DepthMetrics(TypedDict, total=False):
    """An estimator trained without held-out depth has none of these."""

    abs_rel: float
    sq_rel: float
    rmse: float
    rmse_log: float
    log10: float
    silog: float
    delta1: float
    delta2: float
    delta3: float
    edge_f1: float | None
    aligned: bool
    alignment: str | None
    images: int


class DepthEvaluateResult(DepthMetrics):
    split: str


class DepthTrainResult(DepthMetrics):
    run: str
    kind: str
    recipe: DepthRecipeDict
    seconds: float
