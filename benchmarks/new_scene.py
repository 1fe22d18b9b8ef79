"""Box AP of one-class runs in a place that they never saw, whose classes all count as one.

Usage: new_scene.py DATA RUN... DATA has labels.json, images, depth and camera.json.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import rgbdet

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(shutil.copytree(sys.argv[1], Path(scratch, "data")))
        labels = json.loads((data / "labels.json").read_text())
        (data / "labels.json").unlink()
        labels["annotations"] = [entry | {"category_id": 1} for entry in labels["annotations"]]
        for run in sys.argv[2:]:
            model = rgbdet.load(run)
            labels["categories"] = [{"id": 1, "name": model.classes[0].name}]
            (data / "val.json").write_text(json.dumps(labels))
            box = rgbdet.evaluate(model, data, score_subset=32)["box"]
            print(f"{run}: {box['AP']:.1f} AP, {box['AP50']:.1f} AP50")
