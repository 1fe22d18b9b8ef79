"""How often one training step of `--preset full` makes the host wait for a GPU.

Usage: syncs.py [DETECTOR].
It needs no GPU: the tests' stand-in marks the tensors that would be on one.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch

from rgbdet.config.options import DataOptions, Selection
from rgbdet.config.presets import choose_recipe
from rgbdet.data.dataset import open_dataset
from rgbdet.data.loading.preprocess import Preprocessor
from rgbdet.data.synthetic import write_synthetic
from rgbdet.data.training_data import prepare
from rgbdet.models.build import build_detector
from rgbdet.training.data_loader import batch_sampler
from rgbdet.training.detection_set import DetectionSet
from rgbdet.training.gradients import Gradients
from rgbdet.training.loop import _update
from rgbdet.training.plan import plan

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fake_gpu import GPU, FakeGpu, move, on_gpu

READS = {"item", "tolist", "cpu", "__bool__", "__float__", "__int__", "__index__"}
DYNAMIC_SHAPES = {"nonzero", "nms", "unique", "masked_select"}


class CountingGpu(FakeGpu):
    def __init__(self):
        super().__init__()
        self.waits = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        first = args[0] if args else None
        if on_gpu(first) and name in READS | DYNAMIC_SHAPES | {"new_tensor"}:
            self.waits[name] += 1
        elif on_gpu(first) and name in ("__getitem__", "__setitem__"):
            parts = args[1] if isinstance(args[1], tuple) else args[1:2]
            masked = any(on_gpu(part) and part.dtype == torch.bool for part in parts)
            self.waits["boolean index"] += masked
        elif name in ("to", "tensor", "as_tensor") and not on_gpu(first):
            upload = any(value is GPU for value in (*args, *kwargs.values()))
            self.waits["blocking upload"] += upload and not kwargs.get("non_blocking")
        return super().__torch_function__(function, types, args, kwargs)


def main():
    with tempfile.TemporaryDirectory() as folder:
        dataset = open_dataset(write_synthetic(Path(folder), train=8, val=2, size=(96, 128)))
        data = prepare(dataset, DataOptions(), Selection())
        given = {"preset": "full", "size": 96, "detector": next(iter(sys.argv[1:]), None)}
        run = plan(data, choose_recipe(given, has_gpu=True))
        recipe = run.recipe
        samples = DetectionSet(data, data.train, Preprocessor(96, 128, run.encoder), recipe)
        keys = next(batch_sampler(len(samples), recipe))
        loaded = list(map(samples.load, keys))
    detector = build_detector(recipe, run.backbone, len(run.classes), run.masks, load=False)
    with CountingGpu() as gpu:
        Gradients(move(detector).train(), samples, GPU, len(keys)).compute(keys, loaded)
        _update(detector, [], recipe, 0)
    print(f"{gpu.waits.total()} waits in a step of {len(keys)} frames: {dict(+gpu.waits)}")


if __name__ == "__main__":
    main()
