"""What a user of the light install does. As a script, it needs nothing that the install lacks.

Usage: light.py SCENES, in a folder that holds the model.onnx of `write_model`.
"""

import contextlib
import io
import json
import sys
from pathlib import Path

import cv2
import numpy as np

import rgbdet
from rgbdet.cli.main import main
from rgbdet.ros.main import main as ros_main

GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
one_box (uint8[H, W, 3] image, float threshold, float[h, w] depth, float[3, 3] intrinsics)
    => (float[1, 4] boxes, int64[1] labels, float[1] scores) {
    boxes = Constant <value = float[1, 4] {%d, %d, %d, %d}> ()
    labels = Constant <value = int64[1] {0}> ()
    scores = Constant <value = float[1] {0.9}> ()
}"""
BOX = 10, 10, 40, 40
COMPLETE = 'pip install ".[onnx]"'


def write_model(path="model.onnx", box=BOX):
    """An exported file that finds this box in any image."""
    import onnx

    model = onnx.parser.parse_model(GRAPH % box)
    run = Path(__file__).with_name("stored") / "run-3/run.json"
    onnx.helper.set_model_props(model, {"run": run.read_text()})
    onnx.save(model, path)
    return path


def refusal(function, *arguments):
    try:
        function(*arguments)
    except rgbdet.RgbdetError as error:
        return str(error)
    raise AssertionError(f"{function} was not refused")


def complaint(*arguments):
    with contextlib.redirect_stderr(text := io.StringIO()):
        assert main(list(arguments)) == 1, arguments
    return text.getvalue()


def predicts(scenes):
    (record,) = rgbdet.load("model.onnx").predict(f"{scenes}/images/0020.jpg").to_records()
    assert record["box"] == list(BOX)
    assert record["position_m"][2] > 0
    formats = "pictures", "json", "csv", "coco", "yolo", "cvat", "labelstudio"
    assert main(["predict", "model.onnx", scenes, "--out", "out", "--save", *formats]) == 0
    records = json.loads(Path("out/predictions.json").read_text())
    (twin,) = (one for one in records if one["image"].endswith("0020.jpg"))
    assert np.allclose(twin["position_m"], record["position_m"])


def predicts_on_video(scenes):
    video = cv2.VideoWriter("a.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, (128, 96))
    for _ in range(3):
        video.write(cv2.imread(f"{scenes}/images/0020.jpg"))
    video.release()
    assert [r["frame"] for r in rgbdet.predict("model.onnx", "a.mp4", "video")] == [0, 1, 2]
    assert list(Path("video").glob("*.mp4"))


def places_and_tracks(scenes):
    pose = {"translation": [0, 0, 1], "rotation": {"x": 0, "y": 0, "z": 1, "w": 0}}
    Path("pose.json").write_text(json.dumps(pose))
    options = "--track", "--pose", "pose.json", "--frames", "3", "--save", "json", "ply"
    assert main(["predict", "model.onnx", scenes, "--out", "tracks", *options]) == 0
    first, *_ = json.loads(Path("tracks/predictions.json").read_text())
    assert first["track_id"] == 1
    x, y, z = first["position_m"]
    assert np.allclose(first["robot_position_m"], (-x, -y, z + 1), atol=1e-3)

    depth, mask = np.full((96, 128), 1.0, np.float32), np.zeros((96, 128), bool)
    mask[30:60, 40:90], depth[30:60, 40:90] = True, 0.9
    found = rgbdet.locate([mask], depth, camera=rgbdet.Camera.typical((96, 128)))
    assert 0.9 <= found.to_records()[0]["box3d"]["centre"][2] < 1
    assert np.isclose(np.linalg.norm(found.boxes3d.quaternions), 1)


def registers():
    lens = {"width": 64, "height": 48, "fy": 50, "cx": 31.5, "cy": 23.5, "fx": 50}
    moved = {"rotation": np.eye(3).tolist(), "translation": [0, 0, 0.1]}
    rig = {"color": lens, "depth": lens, "depth_to_color": moved, "depth_registered": False}
    depth = rgbdet.read_depth(np.full((48, 64), 900, np.uint16), camera=rig)
    assert np.isclose(depth.values[24, 32], 1)


def names_the_install_for_the_rest(scenes):
    from rgbdet import Model, compare, export, train

    assert not isinstance(scenes, Model)
    Path("run").mkdir()
    for function in (train, compare, export, rgbdet.evaluate):
        assert COMPLETE in refusal(function, scenes)
    assert COMPLETE in refusal(rgbdet.load, "run")
    for command in ("train", "compare", "export", "report"):
        assert COMPLETE in complaint(command, scenes)
    assert COMPLETE in complaint("depth", "encode", scenes)
    assert COMPLETE in complaint("predict", "run", scenes)

    Path("depth.exr").write_bytes(b"v/1\x01")
    cv2.imwrite("lzw.tiff", np.ones((8, 8), np.uint16))
    for name in ("depth.exr", "lzw.tiff"):
        assert '"rgbdet[formats]"' in refusal(rgbdet.read_depth, name)
    Path("a.bag").write_bytes(b"#ROSBAG V2.0\n")
    assert '"rgbdet[recordings]"' in complaint("predict", "model.onnx", "a.bag")
    with contextlib.redirect_stderr(text := io.StringIO()):
        assert ros_main(["model.onnx"]) == 1
    assert "setup.bash" in text.getvalue()


if __name__ == "__main__":
    predicts(sys.argv[1])
    predicts_on_video(sys.argv[1])
    places_and_tracks(sys.argv[1])
    registers()
    names_the_install_for_the_rest(sys.argv[1])
