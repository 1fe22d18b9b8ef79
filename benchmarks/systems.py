"""The training runs behind docs/results.md: `systems.py OUT [PATTERN...]`.

With no pattern it lists them. Each run is a folder in OUT, and the same command resumes it.
"""

import fnmatch
import shlex
import sys
from pathlib import Path

from rgbdet.cli.main import main

DATA = Path(__file__).resolve().parents[2] / "shared/data"

LIGHT = "--backbone resnet18 --heads light --size 240 --steps 400 --batch-size 4 --fusion none"
TINY = (
    "--backbone resnet18 --heads tiny --steps 1200 --batch-size 4 --fusion none --optimizer muon "
    "--learning-rate 0.008 --backbone-rate 0.07"
)
C4 = (
    "--detector faster-rcnn-c4 --encoding gray --heads tiny --size 160 --steps 300 --batch-size 4 "
    "--views 300 --anchors 64 128 256"
)
HU = (
    "--model hu --size 128 --epochs 6 --batch-size 4 --augment mirror --learning-rate 0.001 "
    "--backbone-rate 0.1 --warmup 0.05"
)

RUNS = {"hu-convnext": ("depth train", "nyu17", f"{HU} --backbone convnext_tiny.fb_in22k")}
for name in ("add", "gate", "product", "auxiliary"):
    for data in ("osd", "nyu17"):
        RUNS[f"fusion-{name}-{data}"] = "train", data, f"--fusion {name}"
for name in ("mask-rcnn", "solov2"):
    RUNS[f"{name}-light"] = "train", "osd", f"--detector {name} {LIGHT}"
for name, size in (("mask-rcnn", 192), ("mask-rcnn", 256), ("solov2", 192)):
    RUNS[f"{name}-tiny-{size}"] = "train", "osd", f"--detector {name} --size {size} {TINY}"
for name, fusion in (("vgg16", "early"), ("vgg16", "late"), ("resnet18", "early")):
    RUNS[f"c4-{name}-{fusion}"] = "train", "osd", f"--backbone {name} --fusion {fusion} {C4}"


if __name__ == "__main__":
    patterns = sys.argv[2:]
    for name, (command, data, options) in RUNS.items():
        words = [*command.split(), str(DATA / data), "--preset", "quick", *options.split()]
        if not patterns:
            print(f"{name}: rgbdet {shlex.join(words)}")
        elif any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            print(f"\n{name}", flush=True)
            if code := main([*words, "--out", str(Path(sys.argv[1], name))]):
                sys.exit(code)
