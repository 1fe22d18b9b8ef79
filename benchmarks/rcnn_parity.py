"""The AP of `faster-rcnn` beside torchvision's, with the same frames, order, weights and schedule.

Usage: rcnn_parity.py DATA OUT [--only NAME] [options of `rgbdet train`; see --help]
Finished runs are kept. The defaults suit two CPU cores.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from torchvision.models.detection import FasterRCNN
from training import peer_model

import rgbdet
from rgbdet.models.detectors import DETECTORS
from rgbdet.models.devices import autocast
from rgbdet.models.interface import Detector
from rgbdet.structures.batch import RawDetections

SMALL = {"backbone": "resnet50", "heads": "tiny", "size": 192, "epochs": 4, "batch_size": 4}
SMALL |= {"learning_rate": 4e-4, "seed": 0}


class Torchvision(Detector):
    """Its model as it is. It has no notion of a crowd, so those are background."""

    def __init__(self, model_spec):
        super().__init__()
        recipe = model_spec.recipe
        self.model = peer_model(
            FasterRCNN, model_spec.classes, recipe.backbone, recipe.size, recipe.heads
        )

    def loss(self, batch):
        objects = [target.take(~target.ignored) for target in batch.targets]
        targets = [{"boxes": own.boxes, "labels": own.labels + 1} for own in objects]
        return autocast(self.model, batch.image, batch.image / 255, targets)

    def predict(self, batch):
        found = self.model(batch.image / 255)
        return [RawDetections(own["boxes"], own["labels"] - 1, own["scores"]) for own in found]


if __name__ == "__main__":
    DETECTORS["torchvision"] = replace(DETECTORS["faster-rcnn"], build=Torchvision)
    names, parser = ["faster-rcnn", "torchvision"], argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", choices=names)
    for name, default in SMALL.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    options = vars(parser.parse_args())
    data, out, only = (options.pop(name) for name in ("data", "out", "only"))
    for name in [only] if only else names:
        folder = out / f"{name}-seed{options['seed']}"
        fixed = {"preset": "quick", "fusion": "none", "calibration": 0, "candidates": 32}
        model = rgbdet.train(data, folder, detector=name, **fixed, **options)
        box = model.metrics["box"]
        print(f"{name}: {box['AP']:.1f} AP, {box['AP50']:.1f} AP50", flush=True)
