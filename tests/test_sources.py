"""Predicting on patterns, video, webcams and batches, into every kind of file."""

import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from bags import write_bag
from PIL import Image
from test_scans import write_stray_scan

import rgbdet
from rgbdet import DepthMap, Detections, RgbdetError
from rgbdet.api.extracting import extract
from rgbdet.inference.positions import locate


@pytest.fixture
def film(scenes):
    """Lossless, with its depth in a folder."""
    video = cv2.VideoWriter("film.avi", cv2.VideoWriter.fourcc(*"FFV1"), 10, (128, 96))
    Path("film-depth").mkdir()
    for n in range(8, 12):
        video.write(np.asarray(Image.open(scenes / f"images/{n:04d}.jpg"))[..., ::-1])
        Image.open(scenes / f"depth/{n:04d}.png").save(f"film-depth/{n}.png")
    video.release()
    return "film.avi"


def test_video_with_paired_depth_equals_its_frames(model, scenes, film, shell):
    code, records, _ = shell(
        "predict",
        model.folder,
        film,
        "--json",
        depth="film-depth",
        camera=scenes / "camera.json",
        out="out",
    )
    expected = model.predict(scenes / "images/0010.jpg").to_records()
    assert code == 0
    assert (
        [r for r in records if r["frame"] == 2]
        == [{"image": film, "frame": 2} | r for r in expected]
        != []
    )
    assert cv2.VideoCapture("out/film.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 4
    Path("film-depth/9.png").unlink()
    assert "3 depth maps" in shell("predict", model.folder, film, depth="film-depth")[2]


@pytest.mark.parametrize("kind", ["bag", "scan"])
def test_a_recording_predicts_as_its_extracted_frames(model, kind):
    source = write_bag(Path("a.bag")) if kind == "bag" else write_stray_scan(Path("a"))
    extract(source, "data")
    options = {"threshold": 0, "frames": 3, "save": ["pictures", "coco"]}
    found = rgbdet.predict(model, source, "out", **options)
    expected = rgbdet.predict(model, "data/images", "stills", **options)
    assert {(r["image"], r["frame"]) for r in found} == {(str(source), n) for n in range(3)}
    assert found[0]["position_m"] is not None
    for key in ("box", "distance_m", "position_m"):
        assert found[0][key] == pytest.approx(expected[0][key], abs=0.02)
    images = [json.loads(Path(f, "coco.json").read_text())["images"] for f in ("out", "stills")]
    assert images[0] == images[1]
    assert cv2.VideoCapture("out/a.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 3


def test_a_bag_cut_short_is_predicted_as_far_as_it_goes(model, shell):
    bag = write_bag(Path("a.bag"))
    bag.write_bytes(bag.read_bytes()[:130_000])
    code, records, errors = shell("predict", model.folder, bag, "--json", threshold=0)
    assert (code, {record["frame"] for record in records}) == (0, {0, 1, 2})
    assert "cut short" in errors
    assert "4 ms apart" in errors


def test_a_stray_scan_is_read_from_its_video(model, shared, shell):
    errors = shell("predict", model.folder, shared / "layouts/stray_scanner")[2]
    assert "range 0.80 to 2.00" in errors
    assert "in 4 images (4 with depth)" in errors


def test_a_webcam_streams_until_it_is_stopped(model, film, monkeypatch):
    capture = cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: capture(film))
    records = rgbdet.predictions(model, 0, "out", threshold=0, save=["json"])
    first = next(records)
    records.close()
    assert json.loads(Path("out/predictions.json").read_text())[0] == first
    assert first["image"] == "webcam 0"


def test_a_bad_frame_is_reported_and_the_rest_goes_on(model, data, shell):
    (data / "images/0002.jpg").write_bytes(b"broken")
    code, records, error = shell(
        "predict", model.folder, data / "images/000[1-3].jpg", "--json", threshold=0, out="out"
    )
    assert code == 1
    assert "0002.jpg" in error
    assert {Path(record["image"]).name for record in records} == {"0001.jpg", "0003.jpg"}
    assert json.loads(Path("out/predictions.json").read_text()) == records
    assert shell("predict", model.folder, data / "images", "--json", threshold=1, frames=3)[:2] == (
        1,
        [],
    )


def test_labels_that_it_writes_are_read_back(model, data):
    records = rgbdet.predict(model, data / "images", "out", save=["csv", "coco", "yolo"])
    rows = list(csv.DictReader(Path("out/predictions.csv").read_text().splitlines()))
    assert [float(row["z_m"]) for row in rows] == [record["distance_m"] for record in records]
    for name in ("train.json", "val.json"):
        (data / name).unlink()
    for name in ("coco.json", "labels", "classes.txt"):
        Path("out", name).rename(data / name)
    for form in ("coco", "yolo"):
        found = rgbdet.check(data, format=form)
        assert found["classes"] == ["ball", "cube", "can"]
        assert sum(split["objects"] for split in found["splits"].values()) == len(records)


def test_one_picture_or_many_in_any_container(model, scenes):
    images = [np.array(Image.open(scenes / f"images/000{n}.jpg")) for n in (1, 2)]
    depths = [rgbdet.read_depth(scenes / f"depth/000{n}.png").values for n in (1, 2)]
    expected = [model.predict(*pair).to_records() for pair in zip(images, depths, strict=True)]
    tensors = (
        torch.tensor(np.stack(images)).permute(0, 3, 1, 2) / 255,
        torch.tensor(np.stack(depths))[:, None],
    )
    for many in (
        model.predict(images, depths),
        model.predict(*tensors),
        model.stream(iter(images), iter(depths)),
    ):
        assert [found.to_records() for found in many] == expected
    assert model.predict(images[0], depths[0])._repr_jpeg_()[:2] == b"\xff\xd8"
    with pytest.raises(RgbdetError, match="fewer maps"):
        model.predict(images, depths[:1])


@pytest.mark.parametrize("trouble", ["hole", "wall", "pole"])
def test_a_box_alone_finds_its_objects_distance(trouble):
    values = np.full((100, 100), 5, np.float32)
    values[30:70, 30:70] = 2
    if trouble == "pole":
        values[:, 42:58] = 1
    else:
        values[38:62, 38:62] = 0 if trouble == "hole" else 5
    found = Detections(np.array([[30.0, 30, 70, 70]]), np.zeros(1, int), np.ones(1))
    located = locate(
        found, DepthMap(values, camera=rgbdet.Camera(100, 100, 49.5, 49.5)), (100, 100)
    )
    assert located.positions[0] == pytest.approx([0, 0, 2], abs=0.03)
    assert located.sizes[0, :2] == pytest.approx([0.8, 0.8])
