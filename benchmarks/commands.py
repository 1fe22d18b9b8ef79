"""Each command's seconds and peak memory, from an empty cache, in a shell and in a warm Python.

Usage: commands.py FRAMES WIDTH HEIGHT [COMMAND ...] [--python] [--small]. `--small` puts a tiny
backbone and estimator in place of the real ones, to show all the other work on many frames.
"""

import argparse
import importlib
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np

import rgbdet
from rgbdet.cli.commands import COMMANDS
from rgbdet.data.synthetic import write_synthetic
from rgbdet.parallel.threads import prefetch_map

RENDERED = 10
SMALL = {"backbone": "test_resnet", "pretrained": False, "size": 64}


def write_frames(root, count, size):
    """Ten scenes, of which two are scored, repeated.

    Each frame has a tint and intrinsics of its own, so none is served by another's cache entry.
    """
    write_synthetic(root, RENDERED * 4 // 5, RENDERED // 5, size)
    camera = json.loads((root / "camera.json").read_text())
    scenes = [cv2.imread(str(path)) for path in sorted(root.glob("images/*"))]
    (root / "intrinsics").mkdir()

    def repeat(number):
        scene, name = (number - 1) % RENDERED, f"{number:04d}"
        tint = np.diag(np.random.default_rng(number).uniform(0.6, 1, 3))
        cv2.imwrite(str(root / f"images/{name}.jpg"), cv2.transform(scenes[scene], tint))
        os.link(root / f"depth/{scene + 1:04d}.png", root / f"depth/{name}.png")
        own = camera | {"cx": camera["cx"] + number / 1000}
        (root / f"intrinsics/{name}.json").write_text(json.dumps(own))

    list(prefetch_map(repeat, range(RENDERED + 1, count + 1)))
    shifts = range(0, count, RENDERED)
    for split in ("train", "val"):
        document = json.loads((root / f"{split}.json").read_text())
        document["images"] = [
            image | {"id": image["id"] + shift, "file_name": f"{image['id'] + shift:04d}.jpg"}
            for shift in shifts
            for image in document["images"]
        ]
        document["annotations"] = [
            own | {"id": own["id"] + 100 * shift, "image_id": own["image_id"] + shift}
            for shift in shifts
            for own in document["annotations"]
        ]
        (root / f"{split}.json").write_text(json.dumps(document))


def calls(small):
    recipe = {"epochs": 1} | (SMALL if small else {})
    return {
        "check": ({"data": "data"}, {}),
        "train": ({"data": "data"}, recipe),
        "evaluate": ({"model": "train", "data": "data"}, {}),
        "predict": ({"model": "train", "source": "data/images"}, {}),
        "export": ({"run": "train"}, {"out": "model.onnx"}),
        "compare": ({"data": "data"}, recipe | {"seeds": 1, "control": "needed"}),
        "report": ({"study": "compare"}, {}),
        "cache": ({}, {}),
        "depth encode": ({"data": "data"}, {}),
        "depth train": ({"data": "data"}, recipe),
        "depth estimate": ({"data": "data"}, {"estimator": "depth-train"}),
        "depth evaluate": ({"data": "data"}, {"estimator": "depth-train"}),
    }


def measure(name, arguments, options, in_python):
    if COMMANDS[name].out:  # The others show what `compare` left.
        rgbdet.cache(clear=True)
        options = {"out": name.replace(" ", "-")} | options
    start = time.perf_counter()
    if in_python:
        result = COMMANDS[name].action.call(**arguments, **options)
        list(result)
        return f"{time.perf_counter() - start:.1f} s"
    flags = [f"--{key}={value}" for key, value in options.items()]
    line = [sys.executable, "-m", "rgbdet", *name.split(), *arguments.values(), *flags]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, line
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss >> 10} MB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for number in ("frames", "width", "height"):
        parser.add_argument(number, type=int)
    parser.add_argument("commands", nargs="*")
    for switch in ("--python", "--small"):
        parser.add_argument(switch, action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["RGBDET_CACHE"] = f"{scratch}/cache"
        with ProcessPoolExecutor(1) as apart:  # A child's peak memory starts at its parent's.
            size = given.height, given.width
            apart.submit(write_frames, Path("data").resolve(), given.frames, size).result()
        for module in pkgutil.walk_packages(rgbdet.__path__, "rgbdet.") if given.python else ():
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
        for name, call in calls(given.small).items():
            if name in (given.commands or [name]):
                print(f"{name}: {measure(name, *call, given.python)}", flush=True)
