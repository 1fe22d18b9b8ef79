"""Monodepth2 against depth that it never saw: `monodepth2.py CASE... [OPTION=VALUE]...`.

The options are those of `train_depth`. A guess that learned nothing is scored beside each model.
"""

import json
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from drive import write_drive

import rgbdet
from rgbdet.api.resources import estimator_for
from rgbdet.config.options import DepthScoreOptions
from rgbdet.data.dataset import open_dataset
from rgbdet.depth.lidar import project_lidar
from rgbdet.evaluation.depth import score_frame

DATA = Path(__file__).resolve().parents[2] / "shared/data"
SHORT = {"batch_size": 4, "learning_rate": 0.001, "backbone_rate": 0.3, "warmup": 20}


def pairs(folder):
    samples = (frame.load() for frame in open_dataset(folder).frames)
    return {sample.name: (sample.image, sample.depth.values) for sample in samples}


def drive(folder):
    """Video of one street. Settings are chosen on a second, and reported on a third."""
    video = write_drive(folder / "video", seed=0, frames=800)
    parts = {"frames trained on": list(pairs(video).values())[::20]}
    for seed, name in enumerate(("tuning street", "test street"), 1):
        parts[name] = pairs(write_drive(folder / name, seed, frames=50, spacing=8)).values()
    options = SHORT | {"size": 64, "steps": 2400, "depth": "none", "optimizer": "muon"}
    options |= {"learning_rate": 0.004, "backbone_rate": 0.1, "weight_decay": 0.01}
    return video, options, DepthScoreOptions(max_depth=80), lambda run: parts


def recording(source):
    """Frames with a sensor's depth, which training does not read. It holds out the last fifth."""

    def parts(run):
        frames, split = pairs(source), json.loads((run / "split.json").read_text())
        names = {"frames trained on": split["train"], "held-out frames": split["scored"]}
        return {part: [frames[name] for name in own] for part, own in names.items()}

    options = SHORT | {"size": 96, "steps": 400}
    return lambda folder: (source, options, DepthScoreOptions(max_depth=10), parts)


def stereo(folder):
    """One KITTI pair, in metres, against its laser scan."""
    source = DATA / "samples/kitti/stereo_pair"
    image = cv2.imread(source / "left.png")[..., ::-1]
    truth = project_lidar(source / "lidar.bin", source / "calib.txt", image.shape[:2]).values
    options = {"supervision": "stereo", "camera": source / "calib.txt"}
    options |= {"size": 96, "batch_size": 2, "steps": 200}
    scoring = DepthScoreOptions(crop="garg", max_depth=80)
    return source, options, scoring, lambda run: {"the pair trained on": [(image, truth)]}


CASES = {
    "drive": drive,
    "table": recording(DATA / "washington-table"),
    "7-scenes": recording(DATA / "samples/video"),
    "stereo": stereo,
}


def scores(estimates, truths, kind, scoring):
    rows = [score_frame(*pair, kind, scoring) for pair in zip(estimates, truths, strict=True)]
    abs_rel, delta1 = np.mean([(row["abs_rel"], row["delta1"]) for row in rows], 0)
    return f"AbsRel {abs_rel:.3f}, delta1 {delta1:.2f}"


def measure(name, folder, **given):
    data, options, scoring, parts = CASES[name](folder)
    result = rgbdet.train_depth(data, folder / "run", **{"supervision": "video"} | options | given)
    print(f"{name} {given}: {result['recipe']['steps']} steps in {result['seconds']:.0f} s")
    estimator = estimator_for({"estimator": result["run"]})
    for part, frames in parts(folder / "run").items():
        images, truths = zip(*frames, strict=True)
        estimates = [estimator.estimate([image])[0] for image in images]
        ours = scores(estimates, truths, result["kind"], scoring)
        flat = scores(map(np.ones_like, truths), truths, "relative", scoring)
        print(f"  {part}, {len(images)}: {ours}; one distance for all pixels: {flat}", flush=True)


if __name__ == "__main__":
    words = [word.split("=") for word in sys.argv[1:]]
    for (case,) in [word for word in words if len(word) == 1] or zip(CASES, strict=True):
        with tempfile.TemporaryDirectory() as scratch:
            measure(case, Path(scratch), **dict(word for word in words if len(word) == 2))
