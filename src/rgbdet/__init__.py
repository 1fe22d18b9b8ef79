"""Object detection and instance segmentation with depth, and an honest answer to whether it helps.

Names are imported on first use, so that `import rgbdet` and `rgbdet --help` stay quick.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rgbdet.base.errors import RgbdetError as RgbdetError
from rgbdet.base.errors import needing as _needing
from rgbdet.base.version import __version__ as __version__

if TYPE_CHECKING:
    from rgbdet.api.caching import cache as cache
    from rgbdet.api.checking import check as check
    from rgbdet.api.comparing import compare as compare
    from rgbdet.api.comparing import demo as demo
    from rgbdet.api.comparing import plan_study as plan_study
    from rgbdet.api.encoding import encode_folder as encode_folder
    from rgbdet.api.estimating import estimate_depth as estimate_depth
    from rgbdet.api.estimating import evaluate_depth as evaluate_depth
    from rgbdet.api.estimating import train_depth as train_depth
    from rgbdet.api.exporting import export as export
    from rgbdet.api.extracting import extract as extract
    from rgbdet.api.locating import locate as locate
    from rgbdet.api.predicting import predict as predict
    from rgbdet.api.predicting import predictions as predictions
    from rgbdet.api.reporting import report as report
    from rgbdet.api.scoring import evaluate as evaluate
    from rgbdet.api.training import plan_training as plan_training
    from rgbdet.api.training import train as train
    from rgbdet.depth.files import read_depth as read_depth
    from rgbdet.depth.fitted_encoder import encode as encode
    from rgbdet.inference.loading import load as load
    from rgbdet.inference.model import Model as Model
    from rgbdet.inference.prediction import Prediction as Prediction
    from rgbdet.inference.predictor import Predictor as Predictor
    from rgbdet.inference.tracking.tracker import Tracker as Tracker
    from rgbdet.structures import Boxes3D as Boxes3D
    from rgbdet.structures import Camera as Camera
    from rgbdet.structures import DepthMap as DepthMap
    from rgbdet.structures import Detections as Detections

_NAMES = {
    "api.caching": ("cache",),
    "api.checking": ("check",),
    "api.comparing": ("compare", "demo", "plan_study"),
    "api.encoding": ("encode_folder",),
    "api.estimating": ("estimate_depth", "evaluate_depth", "train_depth"),
    "api.exporting": ("export",),
    "api.extracting": ("extract",),
    "api.locating": ("locate",),
    "api.predicting": ("predict", "predictions"),
    "api.reporting": ("report",),
    "api.scoring": ("evaluate",),
    "api.training": ("plan_training", "train"),
    "depth.fitted_encoder": ("encode",),
    "depth.files": ("read_depth",),
    "inference.loading": ("load",),
    "inference.model": ("Model",),
    "inference.prediction": ("Prediction",),
    "inference.predictor": ("Predictor",),
    "inference.tracking.tracker": ("Tracker",),
    "structures": ("Boxes3D", "Camera", "DepthMap", "Detections"),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'rgbdet' has no attribute {name!r}")
        try:
            with _needing(f"rgbdet.{name}"):
                return getattr(import_module(f"rgbdet.{_HOMES[name]}"), name)
        except RgbdetError as error:
            return _unavailable(name, error)


def _unavailable(name: str, error: RgbdetError) -> type:
    """Raises only when it is called, so that imports, `help` and `isinstance` work without it."""

    def refuse(*args: Any, **kwargs: Any) -> None:
        raise RgbdetError(*error.args)

    return type(name, (), {"__new__": refuse, "__doc__": str(error)})


def __dir__() -> list[str]:
    return sorted([*_HOMES, "RgbdetError", "__version__"])
