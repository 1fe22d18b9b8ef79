"""An estimator that `depth train` wrote, or one of Monodepth2's official checkpoints."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from rgbdet.base.errors import RgbdetError, choose
from rgbdet.base.version import __version__
from rgbdet.config.options import DataOptions, DepthRecipe, EstimateKind, Selection
from rgbdet.data.loading.preprocess import Preprocessor
from rgbdet.data.loading.resizing import resize_images
from rgbdet.data.splitting.splits import SPLIT_FILE, RecordedSplit
from rgbdet.estimation.estimator import Estimator
from rgbdet.estimation.networks.network import DepthNetwork
from rgbdet.estimation.networks.table import NETWORKS
from rgbdet.models.backbone import build_backbone
from rgbdet.models.backbone_specs import BACKBONES, BackboneSpec
from rgbdet.models.build import ready_to_train
from rgbdet.storage.files import parsing, read_json
from rgbdet.storage.migration import WEIGHTS_FILE, read_stored
from rgbdet.structures import DepthKind, Size

DEPTH_RUN_FORMAT = 1
DEPTH_RUN_FILE = "estimator.json"
OFFICIAL_FILES = "encoder.pth", "depth.pth"
KITTI_SCALE = 5.4


@dataclass(frozen=True)
class DepthRun:
    """What estimator.json holds.

    scale: what the network's output is multiplied by.
    sources, reading, selection: its data, from which its folds are trained when they are needed.
    """

    recipe: DepthRecipe
    backbone: BackboneSpec
    kind: DepthKind
    scale: float
    sources: list[str]
    reading: DataOptions
    selection: Selection
    metrics: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    format: int = DEPTH_RUN_FORMAT
    version: str = __version__


def read_depth_run(folder: Path) -> DepthRun:
    return read_stored(folder / DEPTH_RUN_FILE, DepthRun, DEPTH_RUN_FORMAT)


def build_network(recipe: DepthRecipe, backbone: BackboneSpec, load: bool) -> DepthNetwork:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        kind = choose(NETWORKS, recipe.model, "--model")
        network = kind.build(recipe, lambda: build_backbone(backbone, load, kind.strides))
    return ready_to_train(network, recipe)


def preprocessor_for(recipe: DepthRecipe, network: DepthNetwork) -> Preprocessor:
    assert recipe.size is not None
    return Preprocessor(recipe.size, recipe.max_size, grid=network.size_step)


class TrainedEstimator(Estimator):
    def __init__(self, folder: Path, run: DepthRun, network: DepthNetwork) -> None:
        super().__init__(str(folder), run.kind)
        self.folder, self.run, self.network = folder, run, network
        self.preprocessor = preprocessor_for(run.recipe, network)

    @classmethod
    def open(cls, folder: Path) -> TrainedEstimator:
        run = read_depth_run(folder)
        estimator = cls(folder, run, build_network(run.recipe, run.backbone, load=False))
        with parsing(folder / WEIGHTS_FILE, "this run's weights", "Copy the run again."):
            estimator.network.load_state_dict(load_file(folder / WEIGHTS_FILE))
        estimator.seen = frozenset(read_json(folder / SPLIT_FILE, RecordedSplit).train.values())
        return estimator

    def infer(self, images: Tensor, zoom: int = 1) -> Tensor:
        size = self.preprocessor.zoomed(zoom).input_size((images.shape[2], images.shape[3]))
        return self.network(resize_images(images, size)) * self.run.scale

    def identity_parts(self) -> Sequence[object]:
        return [
            self.preprocessor,
            self.run.scale,
            self.run.backbone.settings,
            *super().identity_parts(),
        ]

    def store(self, folder: Path) -> Path:
        return _copy(self.folder, (DEPTH_RUN_FILE, WEIGHTS_FILE, SPLIT_FILE), folder)


class OfficialMonodepth2(Estimator):
    """Its depth is relative. Metres, asked for by `kind`, hold only for KITTI's camera."""

    def __init__(self, folder: Path, kind: EstimateKind | None) -> None:
        super().__init__(str(folder), "metres" if kind == "metres" else "relative")
        self.folder = folder
        cure = "Give the folder of a ResNet-18 Monodepth2 model. Only plain weights are loaded."
        recipe = DepthRecipe(model="monodepth2", supervision="stereo")
        self.network = build_network(recipe, BACKBONES["resnet18"], load=False)
        with parsing(folder, "a Monodepth2 checkpoint", cure):
            encoder, decoder = (
                torch.load(folder / name, "cpu", weights_only=True) for name in OFFICIAL_FILES
            )
            self.size: Size = int(encoder["height"]), int(encoder["width"])
            stored = {
                name.replace(".conv.", ".").replace(".conv.", "."): t for name, t in decoder.items()
            }
            stored |= {name.replace("encoder.", "encoder.body."): t for name, t in encoder.items()}
            self.network.load_state_dict({name: stored[name] for name in self.network.state_dict()})
        if kind == "metres" and not encoder.get("use_stereo"):
            cause = "it was trained without stereo, so its depth has no scale"
            raise RgbdetError(folder, cause, "Leave out --estimator-kind.")

    def infer(self, images: Tensor, zoom: int = 1) -> Tensor:
        size = zoom * self.size[0], zoom * self.size[1]
        return self.network(resize_images(images, size)) * KITTI_SCALE

    def identity_parts(self) -> Sequence[object]:
        return [self.size, *super().identity_parts()]

    def store(self, folder: Path) -> Path:
        return _copy(self.folder, OFFICIAL_FILES, folder)


def _copy(source: Path, names: Sequence[str], folder: Path) -> Path:
    for name in names:
        shutil.copyfile(source / name, folder / name)
    return folder
