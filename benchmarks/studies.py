"""The tables of docs/studies.md, from the results files of finished small studies.

Usage: studies.py DATA STUDY... Arms that were not trained are left out.
A report compares each arm with RGB. The papers also compare arms with each other, as here.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from rgbdet.data.checks.inspection import inspect
from rgbdet.data.dataset import open_dataset
from rgbdet.evaluation.matches import mean_over_classes
from rgbdet.evaluation.results import RESULTS_FILE, from_results, read_results
from rgbdet.evaluation.scores import match
from rgbdet.study.analysis.eval_set import EvalSet
from rgbdet.study.analysis.statistics import ArmAP, GainTest

FIRST = [
    ("early-gray", "rgb"),
    ("early-gray", "early-raw-gray"),
    ("middle-gray", "middle-raw-gray"),
    ("late-gray", "late-raw-gray"),
    ("early-gray", "middle-gray"),
    ("early-gray", "late-gray"),
    ("early-hha", "late-hha"),
    ("early-hha", "split-hha"),
    ("early-hha", "early-gray"),
    ("early-hha", "early-jet"),
    ("early-gray", "early-gray-estimated"),
    ("early-gray-estimated", "rgb"),
]
SECOND = [
    ("depth-alone", "rgb"),
    ("4-channel", "rgb"),
    ("4-channel", "6-channel"),
    ("4-channel", "4-to-3"),
    ("6-channel", "6-to-3"),
]
ROWS = [
    ("resnet-18", "voc", FIRST),
    ("resnet-18", "coco", FIRST),
    ("faster-r-cnn", "coco", SECOND),
    ("mask-r-cnn", "mask", SECOND),
    ("solov2", "mask", SECOND),
]


def main(data, *studies):
    dataset = open_dataset(data)
    frames = dataset.splits["val"]
    stats = inspect({"val": frames}, dataset.problems, dataset.notes, aligned=1)
    bootstrap = EvalSet(frames, stats, {}, {}).bootstrap
    for row, metric, pairs in ROWS:
        seeds = defaultdict(list)
        for study in studies:
            for path in sorted(Path(study).glob(f"runs/{row}-*/{RESULTS_FILE}")):
                found = from_results(read_results(path), frames, dataset.classes, path)
                column = path.parent.name.removeprefix(f"{row}-").rpartition("-seed")[0]
                table = bootstrap.class_ap(match(frames, found, metric))
                seeds[column].append(mean_over_classes(table))
        arms = {column: ArmAP(np.stack(own)) for column, own in seeds.items()}
        for column, arm in arms.items():
            aps = arm.seeds[:, 0]
            print(f"{row}, {metric}: {column}: {aps.mean():.1f} AP, by seed {aps.round(1)}")
        for first, second in pairs:
            if first in arms and second in arms:
                gain = GainTest(bootstrap).gain(arms[second], arms[first])
                span = "{:+.1f} to {:+.1f}".format(*gain.interval)
                print(f"{row}, {metric}: {first} over {second}: {gain.gain:+.1f} ({span})")


if __name__ == "__main__":
    main(*sys.argv[1:])
