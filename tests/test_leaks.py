"""Near duplicates: what counts as one, and that none raises a score unnoticed."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
from layouts import put

import rgbdet
from rgbdet.data.checks.frame_stats import signatures_of
from rgbdet.data.checks.inspection import inspect
from rgbdet.data.dataset import open_dataset
from rgbdet.data.discovery import naming
from rgbdet.data.splitting.duplicates import near_duplicates
from rgbdet.data.splitting.folds import assign_folds
from rgbdet.data.splitting.provenance import Provenance
from rgbdet.data.splitting.splits import recordings, seeded_split
from rgbdet.data.splitting.thumbnail_maps import map_boxes
from rgbdet.evaluation.leakage import split_by_provenance

SIDE = 128


def texture(random, side, cells):
    coarse = random.integers(20, 256, (cells, cells, 3), np.uint8)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def scene(seed, background=None, side=28, moved=0):
    """An image and its boxes: the same three objects, at places that the seed decides."""
    random = np.random.default_rng(seed)
    image = texture(np.random.default_rng(seed if background is None else background), SIDE, 16)
    cells = np.array(np.divmod(random.permutation(9)[:3], 3)).T
    corners = 6 + 36 * cells + random.integers(0, 8, (3, 2)) + [moved, 0]
    for number, (x, y) in enumerate(corners):
        image[y : y + side, x : x + side] = texture(np.random.default_rng(900 + number), side, 5)
    return image, np.hstack([corners, corners + side]).astype(float)


def warped(image, boxes, matrix):
    matrix = np.array(matrix, float)
    return cv2.warpAffine(image, matrix, (SIDE, SIDE)), map_boxes(boxes, matrix).clip(0, SIDE)


AUGMENTATIONS = {
    "flip": lambda *own: warped(*own, [[-1, 0, SIDE - 1], [0, 1, 0]]),
    "turn": lambda *own: warped(*own, [[0, 1, 0], [-1, 0, SIDE - 1]]),
    "rotation": lambda *own: warped(*own, cv2.getRotationMatrix2D((64, 64), 12, 1)),
    "crop": lambda *own: warped(*own, [[1.2, 0, -8], [0, 1.2, -14]]),
    "mirrored crop": lambda *own: warped(*own, [[-1.2, 0, 140], [0, 1.2, -10]]),
    "colour": lambda image, boxes: ((image * [0.8, 0.7, 0.5]).astype(np.uint8), boxes),
    "size": lambda image, boxes: (cv2.resize(image, (192, 96)), boxes * [1.5, 0.75, 1.5, 0.75]),
}


def write(root, frames, split="labels"):
    """frames: (image, boxes) by file name."""
    images, objects = [], []
    for number, (name, (image, boxes)) in enumerate(frames.items(), 1):
        put(Path(root, "images", name), image)
        images.append({"id": number, "file_name": name})
        objects += [
            {"image_id": number, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for x1, y1, x2, y2 in boxes.tolist()
        ]
    objects = [own | {"id": number} for number, own in enumerate(objects, 1)]
    labels = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "part"}]}
    put(Path(root, f"{split}.json"), labels)
    return root


def videos(count, length, suffix="png"):
    """Objects that creep across one background, and are laid out anew for each video."""
    return {
        f"{length * take + n}.{suffix}": scene(take, background=99, moved=n)
        for take in range(count)
        for n in range(length)
    }


def read(root):
    dataset = open_dataset(root)
    stats = inspect({"all": dataset.frames}, dataset.problems, [], 1)
    return sorted(dataset.frames, key=lambda frame: naming.natural(frame.name)), stats


def groups(root):
    return recordings(*read(root)).tolist()


@pytest.mark.parametrize("kind", AUGMENTATIONS)
def test_an_augmented_copy_joins_its_original_under_any_name(kind):
    frames = {f"{n}.jpg": scene(n) for n in range(6)}
    frames |= {f"{n + 6}.jpg": AUGMENTATIONS[kind](*scene(n)) for n in range(6)}
    assert groups(write("data", frames)) == [*range(6)] * 2


def test_roboflow_copies_stay_on_one_side_however_they_were_changed():
    frames = {f"p{n // 3}_png.rf.{n:032x}.jpg": scene(n) for n in range(30)}
    sides = seeded_split(*read(write("data", frames)), [])
    train, val = ({frame.name.split("_")[0] for frame in side} for side in sides)
    assert (len(train), len(val), train & val) == (8, 2, set())


@pytest.mark.parametrize("side", [28, 4])
def test_new_arrangements_before_a_fixed_camera_are_no_duplicates(side):
    frames = {f"{n}.png": scene(n, background=99, side=side) for n in range(12)}
    assert groups(write("data", frames)) == [*range(12)]


def test_slow_video_from_a_fixed_camera_is_one_recording():
    assert groups(write("data", videos(4, 5))) == np.repeat(range(4), 5).tolist()


def test_sparse_frames_of_a_moving_camera_stay_together(shared):
    frames, stats = read(shared / "washington-table")
    assert max(np.bincount(recordings(frames[::8], stats))) >= 10


@pytest.mark.parametrize(("length", "count", "cut"), [(2, 8, False), (16, 1, True)])
def test_folds_are_even_and_keep_recordings_whole_where_they_can(length, count, cut):
    folds, was_cut = assign_folds(*read(write("data", videos(count, length))), 4)
    assert (np.bincount(folds).tolist(), was_cut) == ([4] * 4, cut)
    assert (np.ptp(folds.reshape(-1, min(length, 4)), axis=1) == 0).all()


@pytest.mark.slow
def test_real_recordings(shared):
    assert max(np.bincount(groups(shared / "osd"))) <= 2
    assert max(np.bincount(groups(shared / "washington-table"))) >= 120
    assert set(groups(shared / "samples/video")) == {0}
    assert not any("near duplicate" in p["cause"] for p in rgbdet.check(shared / "osd")["problems"])


def test_near_duplicates_across_a_users_split_are_counted_and_scored_apart(quick):
    write("data", {f"a{n}.png": scene(n) for n in range(6)}, "train")
    val = {f"b{n}.png": warped(*scene(n), [[1, 0, 5], [0, 1, 2]]) for n in (0, 1, 10, 11, 12)}
    write("data", val, "val")
    (problem,) = rgbdet.check("data")["problems"]
    assert (problem["severity"], problem["cause"][:26]) == ("warning", "2 of the 5 frames of val, ")

    metrics = rgbdet.train("data", "run", **quick).metrics
    twins = metrics["near_duplicates"]
    assert (twins["images"], twins["names"]) == (2, ["images/b0.png", "images/b1.png"])
    assert twins["scores"]["images"] == 3
    assert rgbdet.evaluate("run", "data") == rgbdet.evaluate("run/results.json", "data") == metrics

    # Results that are right on the near duplicates alone.
    objects = json.loads(Path("data/val.json").read_text())["annotations"]
    put(Path("known.json"), [
        own | {"score": 1.0} if own["image_id"] <= 2 else own | {"score": 0.1, "bbox": [0, 0, 3, 3]}
        for own in objects
    ])  # fmt: skip
    scores = rgbdet.evaluate("known.json", "data")
    assert scores["box"]["AP"] == pytest.approx(40, abs=1)
    assert scores["near_duplicates"]["scores"]["box"]["AP"] == 0


@pytest.mark.parametrize("older", [False, True])
def test_training_frames_saved_again_are_not_scored(quick, older):
    model = rgbdet.train(write("data", videos(5, 3)), "run", **quick)
    assert "near_duplicates" not in model.metrics
    if older:
        Path("run/signatures.json").unlink()
    again = {name: AUGMENTATIONS["size"](*own) for name, own in videos(5, 3, "jpg").items()}
    rgbdet.evaluate("run", write("again", again), "out")
    ours, theirs = (
        {Path(name).stem for name in json.loads(Path(run, "split.json").read_text())["scored"]}
        for run in ("run", "out")
    )
    assert (ours, len(ours)) == (theirs, 3)


def test_an_export_recognises_copies_without_holding_the_images():
    frames, stats = read(write("data", videos(5, 3)))
    signatures = signatures_of(frames, stats)
    stated = Provenance(signatures[:12]).for_export()
    known = msgspec.json.decode(stated, type=Provenance)
    assert [own.thumbnail for own in known.train] == [b""] * 12
    again, stats = read(write("again", videos(5, 3, "jpg")))
    assert split_by_provenance(again, stats, known) == (again[:12], again[12:])
    assert near_duplicates(signatures_of(again, stats), known.train) == (True,) * 12 + (False,) * 3


@pytest.mark.parametrize("older", [False, True])
def test_frames_that_a_subset_left_out_are_not_scored(quick, older):
    model = rgbdet.train(write("data", videos(5, 4)), "run", subset=12, **quick)
    if older:
        Path("run/signatures.json").unlink()
    assert rgbdet.evaluate("run", "data") == model.metrics
    assert model.metrics["images"] == 4


def test_a_run_says_which_frames_calibrated_it(quick, capsys):
    for count, expected in ((10, "trained"), (45, "held-out")):
        data = write(f"data{count}", {f"{n}.png": scene(n) for n in range(count)})
        rgbdet.train(data, f"run{count}", **quick)
        assert json.loads(Path(f"run{count}/run.json").read_text())["calibrated_on"] == expected
        assert ("too confident" in capsys.readouterr().err) == (expected == "trained")


@pytest.mark.parametrize("count", [1, 3])
def test_blank_images_are_duplicates_of_each_other_alone(count):
    blank = {f"{n}.png": (np.full((9, 9, 3), 7, np.uint8), np.zeros((0, 4))) for n in range(count)}
    frames, stats = read(write("data", blank | {"9.png": scene(0)}))
    assert recordings(frames, stats).tolist() == [0] * count + [1]
    *blanks, other = signatures_of(frames, stats)
    assert near_duplicates((other,), tuple(blanks)) == (False,)


def test_frames_that_state_one_recording_form_one_group():
    frames, stats = read(write("data", {f"{n}.png": scene(n) for n in range(4)}))
    stated = [replace(f, recording=r) for f, r in zip(frames, ["a", None, "a", "b"], strict=True)]
    stats = {new: stats[old] for new, old in zip(stated, frames, strict=True)}
    assert recordings(stated, stats).tolist() == [0, 1, 0, 2]


@pytest.mark.usefixtures("traced_export")
def test_an_exported_file_knows_its_training_frames_saved_again(quick):
    model = rgbdet.train(write("data", videos(5, 3)), "run", **quick)
    rgbdet.export("run", "model.onnx")
    scores = rgbdet.evaluate("model.onnx", write("again", videos(5, 3, "jpg")))
    assert scores["images"] == model.metrics["images"] == 3
