"""A command that comes back to its folder loses none of the user's work, nor does a full disk."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest

import rgbdet
from rgbdet import DepthMap, RgbdetError
from rgbdet.data.synthetic import write_synthetic
from rgbdet.depth.estimate_files import write_estimate
from rgbdet.draw.overlays import save_image
from rgbdet.inference.video_file import video_file
from rgbdet.storage.files import replacing_files, write_text
from rgbdet.storage.manifest import MANIFEST_FILE
from rgbdet.storage.outputs import claim

FORMATS = ["pictures", "json", "csv", "coco", "yolo"]
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.name != ".lock"}


def edit(path):
    Path(path).write_bytes(edited := Path(path).read_bytes() + b"\n")
    return edited


@pytest.fixture
def predict(model, scenes):
    return lambda out=None: rgbdet.predict(model, scenes / "images", out, save=FORMATS, frames=2)


def test_an_unchanged_repeat_works_beside_the_users_files(predict):
    first = predict("out")
    Path("out/notes.txt").write_text("mine")
    before = contents("out")
    assert predict("out") == first
    assert contents("out") == before


def test_no_changed_prediction_is_overwritten(predict):
    predict("out")
    names = "coco.json", "labels/0002.txt", "classes.txt", "predictions.csv", "0001.jpg"
    for path in (Path("out", name) for name in names):
        original = path.read_bytes()
        edit(path)
        before = contents("out")
        with pytest.raises(RgbdetError, match=f"{path.name}: it was changed"):
            predict("out")
        assert contents("out") == before
        path.write_bytes(original)


def test_the_default_folder_is_left_alone_once_changed(predict):
    predict()
    edit("runs/predict/coco.json")
    before = contents("runs/predict")
    predict(), predict()
    assert contents("runs/predict") == before
    assert sorted(path.name for path in Path("runs").iterdir()) == ["predict", "predict-2"]


def test_drafts_without_a_manifest_are_replaced_only_by_their_equals(predict):
    predict("out")
    Path("out", MANIFEST_FILE).unlink()
    predict("out")
    Path("out", MANIFEST_FILE).unlink()
    corrected, whole = edit("out/labels/0001.txt"), Path("out/coco.json").read_bytes()
    with pytest.raises(RgbdetError, match=r"0001\.txt: it was changed"):
        predict("out")
    assert Path("out/labels/0001.txt").read_bytes() == corrected
    assert Path("out/coco.json").read_bytes() == whole


@pytest.mark.parametrize(
    ("verb", "name"),
    [
        ("check", "contact_sheet.jpg"),
        ("encode_folder", "encoding.json"),
        ("evaluate", "report.html"),
    ],
)
def test_other_commands_refuse_to_overwrite_changes(model, scenes, verb, name):
    def run():
        getattr(rgbdet, verb)(*[model] * (verb == "evaluate"), scenes, "out")

    run(), run()
    edit(Path("out", name))
    before = contents("out")
    with pytest.raises(RgbdetError, match=f"{name}: it was changed"):
        run()
    assert contents("out") == before


def test_a_study_goes_on_and_sets_changed_files_aside(scenes, quick):
    options = quick | {"seeds": 1, "steps": 1, "score_subset": 3, "control": "needed"}
    rgbdet.compare(scenes, **options)
    table = Path("runs/compare/tables/arms.tex")
    original, first = table.read_bytes(), edit(table)
    assert rgbdet.compare(scenes, **options)["report"] == str(Path("runs/compare/report.html"))
    table.write_bytes(b"second")
    rgbdet.report("runs/compare")
    assert table.read_bytes() == original
    kept = sorted(Path("runs/compare").glob("set-aside-*/**/[!.]*.*"))
    assert [path.read_bytes() for path in kept] == [first, b"second"]


def test_an_added_file_is_kept_and_a_torn_manifest_is_harmless():
    with claim("out", "job") as folder:
        write_text(folder / "a b%\u00e9.txt", "1")
    with Path("out", MANIFEST_FILE).open("a") as file:
        file.write("\nb.t")
    Path("out/b.txt").write_text("mine")
    for text in "23":
        with claim("out", "job") as folder:
            write_text(folder / "a b%\u00e9.txt", text)
            write_text(folder / "b.txt", text)
    found = {path.as_posix(): path.read_text() for path in Path("out").rglob("*.txt")}
    assert found == {"out/a b%\u00e9.txt": "3", "out/b.txt": "3", "out/set-aside-1/b.txt": "mine"}


def test_the_demos_data_keeps_a_changed_picture():
    with claim("out", "demo", resumes=True) as folder:
        write_synthetic(folder / "synthetic", 1, 1, (48, 64))
        edited = edit("out/synthetic/images/0001.jpg")
        write_synthetic(folder / "synthetic", 1, 1, (48, 64))
    assert [path.read_bytes() for path in Path("out").glob("set-aside-*/*/*/*")] == [edited]


def test_a_copied_study_keeps_its_edited_report():
    shutil.copytree(Path(__file__).parent / "stored/study-2", "study")
    Path("study/report.html").write_text("mine")
    rgbdet.report("study")
    assert Path("study/set-aside-1/report.html").read_text() == "mine"


def test_a_changed_export_is_never_replaced(scenes, quick, monkeypatch):
    onnx = pytest.importorskip("onnx")
    model = rgbdet.train(scenes, **quick | {"steps": 1, "score_subset": 3})

    def write_onnx(model, path, *_):
        """Tracing is slow and tested elsewhere. Only the run in the metadata matters here."""
        a, b = (
            onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [1] * 3) for n in "ab"
        )
        graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["a"], ["b"])], "g", [a], [b])
        opsets = [onnx.helper.make_opsetid("", 18)]
        file = onnx.helper.make_model(graph, ir_version=9, opset_imports=opsets)
        stated = {"run": (model.folder / "run.json").read_text()}
        onnx.helper.set_model_props(file, stated | {"training_frames": "", "estimator_frames": ""})
        onnx.save(file, path)

    monkeypatch.setattr("rgbdet.exporting.export.write_onnx", write_onnx)
    rgbdet.export(model, "a.onnx"), rgbdet.export(model, "a.onnx")
    assert list(Path().glob("*.onnx")) == [Path("a.onnx")]
    graph = onnx.load("a.onnx")
    graph.doc_string = "mine"
    onnx.save(graph, "a.onnx")
    with pytest.raises(RgbdetError, match=r"a\.onnx: it was changed"):
        rgbdet.export(model, "a.onnx")
    del graph.metadata_props[-1]
    onnx.save(graph, "a.onnx")
    rgbdet.export(model, "a.onnx")
    assert onnx.load("a-old-1.onnx").doc_string == "mine"


@contextmanager
def room_for(size):
    """Writes past this size of a file come up short and then fail, as on a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_folder_of_files_is_not_left_half_written():
    with (
        pytest.raises(RgbdetError, match="copy: it could not be written"),
        room_for(10),
        replacing_files(Path("copy")) as scratch,
    ):
        (scratch / "weights").write_bytes(bytes(100))
    assert not list(Path("copy").iterdir())


def write_video(path):
    with video_file(path, 30, NOISE.shape[:2]) as append:
        for shift in range(20):
            append(np.roll(NOISE, 7 * shift, 0))


WRITERS = {
    "a.mp4": write_video,
    "a.jpg": lambda path: save_image(path, NOISE),
    "a.png": lambda path: save_image(path, NOISE),
    "depth.png": lambda path: write_estimate(path, DepthMap(NOISE[..., 0] / np.float32(9))),
    "depth.tiff": lambda path: write_estimate(path, DepthMap(NOISE[..., 0] / np.float32(9))),
    "a.txt": lambda path: write_text(path, "text" * 100),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_leaves_no_broken_file(name):
    WRITERS[name](path := Path(name))
    whole = path.read_bytes()
    for size in (0, 30, len(whole) // 2, len(whole) - 100, len(whole) - 1):
        with pytest.raises((RgbdetError, OSError), match=name), room_for(size):
            WRITERS[name](path)
        assert contents(".") == {path: whole}


def test_a_video_on_a_full_disk_fails_with_one_message(model, shell):
    write_video(Path("clip.mp4"))
    arguments = "predict", model.folder, "clip.mp4", "--save", "pictures"
    with room_for(5000):
        code, _, error = shell(*arguments, out="out")
    assert (code, error.count("error:")) == (1, 1)
    assert "clip.mp4: it could not be written" in error
    assert not list(Path("out").glob("*.mp4"))
    assert shell(*arguments, out="out")[0] == 0
    assert cv2.VideoCapture("out/clip.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 20
