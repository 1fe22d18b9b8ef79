"""Exported files, from arrays to positions, beside the networks of nano and small YOLOs alone.

Usage: realtime.py DATA FILE.onnx... It times DATA's `val` frames on one core and on two, all models
in turns. The first call installs Ultralytics (AGPL) under runs/peer, apart from the project, and
builds its networks from their YAML with random weights, which take as long as trained ones.
"""

import os
import subprocess
import sys
from pathlib import Path

PEER, YOLOS = Path("runs/peer").resolve(), ("yolo11n-seg", "yolo26n-seg", "yolo11s-seg")
EXPORT = "import sys, ultralytics as u; u.YOLO(sys.argv[1]).export(format='onnx', imgsz=(480, 640), simplify=False)"  # noqa: E501


def build_peers():
    if not (PEER / "ultralytics").is_dir():
        install = "-m", "pip", "install", "--quiet", "--no-deps", "--target", PEER
        subprocess.run([sys.executable, *install, "ultralytics", "psutil"], check=True)
    own = {"PYTHONPATH": str(PEER), "YOLO_CONFIG_DIR": str(PEER)}
    own |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
    for name in YOLOS:
        if not (PEER / f"{name}.onnx").exists():
            line = [sys.executable, "-c", EXPORT, f"{name}.yaml"]
            subprocess.run(line, cwd=PEER, env=os.environ | own, check=True)


def measure(data, files):
    """The imports wait until the cores are set, since thread pools are sized by them."""
    import numpy as np
    from timing import SIZE, seconds

    import rgbdet
    from rgbdet.data.dataset import open_dataset
    from rgbdet.storage.onnx_session import open_session

    models, pixels = list(map(rgbdet.load, files)), np.zeros((1, 3, *SIZE), np.float32) + 0.5
    peers = [open_session(PEER / f"{name}.onnx", "cpu") for name in YOLOS]
    times = []
    for frame in open_dataset(data).splits["val"][:32]:
        s = frame.load()
        ours = [
            lambda m=m, s=s: m.predict(s.image, s.depth.values, camera=s.depth.camera).positions
            for m in models
        ]
        theirs = [lambda peer=peer: peer.run(None, {"images": pixels}) for peer in peers]
        times.append(seconds(1, *ours, *theirs))
    means, worst = 1000 * np.mean(times, 0), 1000 * np.max(times, 0)
    for path, mean, most in zip([*files, *YOLOS], means, worst, strict=True):
        ratio = means[len(files)] / mean
        print(f"  {path}: {mean:.0f} ms (at most {most:.0f}), {ratio:.2f}x the speed of {YOLOS[0]}")


if __name__ == "__main__":
    build_peers()
    cores = sorted(os.sched_getaffinity(0))
    for count in (1, 2):
        print(f"threads: {count}", flush=True)
        if os.fork() == 0:
            os.sched_setaffinity(0, cores[:count])
            measure(sys.argv[1], sys.argv[2:])
            sys.exit()
        if os.wait()[1]:
            sys.exit(1)
