"""Predicting from files and arrays."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import rgbdet
from rgbdet import Camera, DepthMap, Detections, RgbdetError
from rgbdet.data.dataset import open_dataset
from rgbdet.inference.positions import locate
from rgbdet.inference.postprocess import postprocess
from rgbdet.inference.selection import box_iou
from rgbdet.structures import Category, Masks
from rgbdet.structures.batch import RawDetections


@pytest.fixture(scope="module")
def frame(scenes):
    return max(open_dataset(scenes).splits["train"], key=lambda frame: len(frame.truth))


def test_files_and_arrays_agree(model, frame):
    expected = model.predict(frame.image.path).to_records()
    assert expected[0]["position_m"][2] == expected[0]["distance_m"]
    picture, stored = Image.open(frame.image.path), np.asarray(Image.open(frame.depth.path))
    for image, depth in (
        (frame.image.path, frame.depth.path),
        (picture, stored),
        (np.asarray(picture), stored * np.float32(0.001)),
        (np.asarray(picture) / 255, rgbdet.read_depth(frame.depth.path)),
    ):
        assert model.predict(image, depth, camera=frame.camera).to_records() == expected
    assert model.predict(frame.image.path, stored).to_records() == expected


@pytest.mark.parametrize("scale", [1, 5])
def test_boxes_and_masks_are_in_the_original_pixels(model, frame, scale):
    picture = Image.open(frame.image.path).resize(
        (128 * scale, 96 * scale), Image.Resampling.NEAREST
    )
    best = model.predict(picture, frame.depth.path)[:1]
    truth = frame.truth.boxes * scale
    assert box_iou(best.boxes, truth).max() > 0.7
    assert np.asarray(best.masks).shape == (1, 96 * scale, 128 * scale)
    assert box_iou(best.masks.boxes(), truth).max() > 0.7


def test_a_mask_patch_lands_on_its_window():
    patch = torch.zeros(1, 4, 4)
    patch[0, 1:3, 2:] = 1
    window = torch.tensor([[8.0, 4, 24, 20]])
    found = RawDetections(window, torch.tensor([0]), torch.tensor([0.9]), patch, window)
    assert postprocess(found, (32, 32), (64, 96), (), 0).masks.boxes().tolist() == [
        [48, 16, 72, 32]
    ]


def test_without_depth_it_says_so_or_refuses(model, frame, scenes, quick, capsys):
    found = rgbdet.load(model.folder).predict(frame.image.path, "none", threshold=0)
    assert "colour alone" in capsys.readouterr().err
    assert found.to_records()[0]["distance_m"] is None
    with pytest.raises(RgbdetError, match="never trained to do without"):
        rgbdet.train(scenes, depth_dropout=0, **quick).predict(frame.image.path, "none")


def test_a_model_taught_with_depth_needs_none(scenes, quick, frame):
    folder = rgbdet.train(scenes, fusion="auxiliary", depth_dropout=0, **quick).folder
    assert "depth" in (folder / "log.csv").read_text().splitlines()[0]
    model = rgbdet.load(folder)
    given, withheld = (model.predict(frame.image.path, d, threshold=0) for d in (None, "none"))
    np.testing.assert_array_equal(given.boxes, withheld.boxes)


def test_depth_in_another_unit_is_refused(model, frame):
    with pytest.raises(RgbdetError, match=r"trained on.*--depth-unit"):
        model.predict(frame.image.path, depth_unit="cm")


def test_a_run_remembers_the_unit_that_was_named(scenes, quick, frame):
    model = rgbdet.train(scenes, depth_unit=0.0005, **quick)
    assert model.predict(frame.image.path, threshold=0).distances.max() < 1.05
    assert rgbdet.evaluate(model, scenes) == model.metrics


def test_positions_come_from_the_objects_own_pixels():
    values, mask = np.full((20, 20), 5, np.float32), np.zeros((40, 40), bool)
    values[4:8, 12:16], mask[8:16, 24:32] = 2, True
    values[5:7, 13:15] = 0
    boxes = np.array([[0.0, 0, 40, 40], [26, 10, 30, 14]])
    masks = Masks.from_pixels([mask, mask & False], (40, 40))
    found = Detections(boxes, np.zeros(2, int), np.ones(2), (Category(1, "a"),), masks)
    seen, holed = locate(
        found, DepthMap(values, camera=Camera(10, 10, 9.5, 9.5)), (40, 40)
    ).to_records()
    assert (seen["distance_m"], seen["position_m"]) == (2, [0.8, -0.8, 2])
    assert (holed["distance_m"], holed["position_m"]) == (None, None)


def test_rows_and_supervision(model, frame):
    found = model.predict(frame.image.path, threshold=0)
    sure = found[found.scores > found.scores[3]]
    assert len(sure) == len(sure.masks) == len(sure.distances) == 3
    converted = sure.to_supervision()
    assert (converted.mask.shape, list(converted["class_name"])) == ((3, 96, 128), sure.names)
    assert len(found[:0].to_supervision()) == 0


def test_a_folder_gives_records_and_drawn_pictures(model, scenes, shell):
    code, records, _ = shell("predict", model.folder, scenes / "images", "--json", out="drawn")
    assert code == 0
    assert records == json.loads(Path("drawn/predictions.json").read_text())
    assert set(records[0]) == {
        "image",
        "label",
        "score",
        "box",
        "distance_m",
        "position_m",
        "size_m",
        "box3d",
    }
    assert len(list(Path("drawn").glob("*.jpg"))) == 26
    source = Path(records[0]["image"])
    drawn, plain = (np.asarray(Image.open(path), int) for path in (f"drawn/{source.name}", source))
    assert np.abs(drawn - plain).max() > 60


def test_the_command_tracks_filters_and_places(model, scenes, shell):
    Path("pose.txt").write_text("1 0 0 5\n0 1 0 0\n0 0 1 0\n0 0 0 1")
    options = {"pose": "pose.txt", "classes": "can,ball", "max_distance": 1.2, "threshold": 0.05}
    arguments = "predict", model.folder, scenes / "images", "--track", "--frames=3"
    code, records, _ = shell(*arguments, "--json", **options)
    assert code == 0
    assert records
    for record in records:
        assert record["label"] != "cube"
        assert record["distance_m"] <= 1.2
        assert record["robot_position_m"][0] == pytest.approx(record["position_m"][0] + 5, abs=1e-3)
    header, first, *_ = shell(*arguments, **options)[1].splitlines()
    assert first.split()[header.split().index("id")] == str(records[0]["track_id"])


def test_pictures_with_one_stem_do_not_overwrite_each_other(model, frame, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.jpg", "a.png"):
        Image.open(frame.image.path).save(tmp_path / "in" / name)
    rgbdet.predict(model, tmp_path / "in")
    assert len(list(Path("runs/predict").glob("*.jpg"))) == 2


def test_a_newer_or_damaged_run_is_refused_by_name(model):
    folder = Path(shutil.copytree(model.folder, "copy"))
    (folder / "model.safetensors").write_bytes(b"short")
    with pytest.raises(RgbdetError, match=r"model\.safetensors"):
        rgbdet.load(folder)
    (folder / "run.json").write_text('{"format": 99}')
    with pytest.raises(RgbdetError, match=r"format 99.*Upgrade"):
        rgbdet.load(folder)
