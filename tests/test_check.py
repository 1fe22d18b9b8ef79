"""`rgbdet check`, seeded splits and subsets."""

import json
import shutil

import cv2
import numpy as np
import pytest
from layouts import coco_document, pictures, put
from PIL import Image

import rgbdet
from rgbdet.data.checks.inspection import inspect
from rgbdet.data.dataset import open_dataset
from rgbdet.data.splitting.splits import seeded_split
from rgbdet.data.splitting.subset import stratified_subset


def edit(paths, change):
    for path in paths:
        put(path, np.ascontiguousarray(change(np.asarray(Image.open(path)))))


def causes(data):
    return {p["file"].removeprefix(f"{data}/"): p["cause"] for p in rgbdet.check(data)["problems"]}


def test_a_sound_set(scenes, shell):
    code, found, _ = shell("check", scenes, "--json")
    assert (code, found["problems"], found["classes"]) == (0, [], ["ball", "cube", "can"])
    objects = len(json.loads((scenes / "val.json").read_text())["annotations"])
    assert [found["splits"]["val"][key] for key in ("images", "objects", "with_depth")] == [
        10,
        objects,
        10,
    ]
    assert Image.open(found["contact_sheet"]).width > 1000
    assert "unit mm, range 0." in shell("check", scenes)[1]


def test_every_problem_is_reported_in_one_pass(data, shell):
    (data / "images/0001.jpg").unlink()
    (data / "images/0002.jpg").write_bytes((data / "images/0002.jpg").read_bytes()[:900])
    edit([data / "depth/0003.png"], lambda depth: depth.byteswap())
    edit([data / "depth/0004.png"], lambda depth: depth[:, :90])
    edit([data / "depth/0005.png"], lambda depth: (depth // 10).astype(np.uint8))
    edit([data / "images/0006.jpg"], lambda image: image[::2, ::2])
    (data / "depth/0007.png").unlink()
    shutil.copy(data / "images/0008.jpg", data / "images/0020.jpg")
    (data / "depth/0020.png").unlink()
    found = causes(data)
    expected = {
        "images/0001.jpg": "no such file",
        "images/0002.jpg": "truncated",
        "depth/0003.png": "byte order",
        "depth/0004.png": "another shape",
        "depth/0005.png": "relative",
        "images/0006.jpg": "labels it at 128x96",
        "images/0020.jpg": "two splits",
    }
    assert {file: expected[file] in cause for file, cause in found.items()} == dict.fromkeys(
        expected, True
    )
    assert shell("check", data)[0] == 1


def test_a_copy_saved_again_is_found_in_two_splits(data):
    train, val = (json.loads((data / f"{split}.json").read_text()) for split in ("train", "val"))
    number = train["annotations"][0]["image_id"]
    Image.open(data / f"images/{number:04d}.jpg").save(data / "images/copy.jpg", quality=70)
    val["images"].append({"id": 99, "file_name": "copy.jpg"})
    val["annotations"] += [
        a | {"image_id": 99} for a in train["annotations"] if a["image_id"] == number
    ]
    put(data / "val.json", val)
    assert "two splits" in causes(data)["images/copy.jpg"]
    with pytest.raises(rgbdet.RgbdetError, match="two splits"):
        rgbdet.train(data)


def zoom(depth, factor):
    matrix = cv2.getRotationMatrix2D((63.5, 47.5), 0, factor)
    return cv2.warpAffine(depth, matrix, (128, 96), None, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE)


FAULTS = {
    "times wider": lambda depth: zoom(depth, 1 / 1.4),
    "1.3 times narrower": lambda depth: zoom(depth, 1.3),
    "mirrored": lambda depth: depth[:, ::-1],
    "upside down": lambda depth: depth[::-1],
    "+6 px in x": lambda depth: np.roll(depth, 6, 1),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_misalignment_throughout_is_one_error(data, fault):
    edit(data.glob("depth/*"), FAULTS[fault])
    ((file, cause),) = causes(data).items()
    assert (file, fault in cause) == ("depth", True)


@pytest.mark.parametrize("fault", FAULTS)
def test_one_misaligned_frame_is_named(data, fault):
    edit([data / "depth/0003.png"], FAULTS[fault])
    ((file, cause),) = causes(data).items()
    assert (file, fault in cause) == ("depth/0003.png", True)


def test_another_frames_depth(data):
    shutil.copy(data / "depth/0009.png", data / "depth/0003.png")
    assert "fits images/0009.jpg" in causes(data)["depth/0003.png"]


@pytest.mark.parametrize(
    "folder",
    [
        pytest.param("nyu17", marks=pytest.mark.slow),
        "ycbv",
        *(f"samples/{n}" for n in ("coco", "voc", "kitti", "sunrgbd")),
    ],
)
def test_no_false_alarm_on_real_data(shared, folder):
    assert rgbdet.check(shared / folder)["problems"] == []


def test_a_first_kinects_raw_depth_gets_a_warning(shared):
    (problem,) = rgbdet.check(shared / "samples/video")["problems"]
    assert (problem["severity"], "1.1 times narrower" in problem["cause"]) == ("warning", True)


@pytest.mark.parametrize(
    ("fault", "word"), [("shift", "shifted"), ("mirror", "mirrored"), ("order", "frame's")]
)
def test_faults_put_into_real_data(shared, tmp_path, fault, word):
    names = sorted(path.stem for path in (shared / "nyu17/images").iterdir())[::90]
    for name, other in zip(names, np.roll(names, 1), strict=True):
        depth = np.asarray(
            Image.open(shared / f"nyu17/depth/{other if fault == 'order' else name}.png")
        )
        depth = {"shift": np.roll(depth, 5, 1), "mirror": depth[:, ::-1]}.get(fault, depth)
        put(tmp_path / f"set/{name}_depth.png", np.ascontiguousarray(depth))
        shutil.copy(shared / f"nyu17/images/{name}.jpg", tmp_path / "set")
    assert any(word in cause for cause in causes(tmp_path / "set").values())


def test_the_shared_file_with_swapped_bytes(shared, tmp_path):
    (tmp_path / "set").mkdir()
    shutil.copy(shared / "depth-files/colour.png", tmp_path / "set/x.png")
    shutil.copy(shared / "depth-files/bytes_swapped.png", tmp_path / "set/x_depth.png")
    assert "byte order" in causes(tmp_path / "set")["x_depth.png"]


def split_of(root):
    dataset = open_dataset(root)
    stats = inspect(dataset.splits, dataset.problems, dataset.notes, 1)
    sides = seeded_split(dataset.frames, stats, dataset.notes)
    return [[frame.name for frame in side] for side in sides], dataset.notes


def pan(root, seed, names):
    world = np.random.default_rng(seed).integers(0, 256, (6, 12, 3), np.uint8)
    world = np.asarray(Image.fromarray(world).resize((192, 96), Image.Resampling.BICUBIC))
    for step, name in enumerate(names):
        put(root / name, world[:, 2 * step : 2 * step + 128].copy())


def test_a_seeded_split_keeps_recordings_whole(tmp_path):
    for take in range(10):
        pan(tmp_path, take, [f"frame{6 * take + n}.png" for n in range(6)])
    (train, val), _ = split_of(tmp_path)
    takes = [{int(name[5:-4]) // 6 for name in side} for side in (train, val)]
    assert (len(train), len(val), takes[0] & takes[1]) == (48, 12, set())
    assert split_of(tmp_path)[0] == [train, val]


def test_recordings_before_one_backdrop_are_told_apart(tmp_path):
    random = np.random.default_rng(0)
    for take, names in enumerate(random.permutation(40).reshape(10, 4)):
        picture = (
            np.linspace(0, 255, 128).astype(np.uint8)[None, :, None].repeat(96, 0).repeat(3, 2)
        )
        picture[8 * take : 8 * take + 16, 10 * take : 10 * take + 16] += 100
        for name in names:
            noise = random.integers(0, 2, picture.shape, np.uint8)
            put(tmp_path / f"{name}-{take}.png", picture ^ noise)
    takes = [{name[-5] for name in side} for side in split_of(tmp_path)[0]]
    assert (len(takes[1]), takes[0] & takes[1]) == (2, set())


def test_of_one_recording_the_end_is_held_out(tmp_path):
    pan(tmp_path, 0, [f"{n}.png" for n in range(20)])
    (_, val), notes = split_of(tmp_path)
    assert val == [f"{n}.png" for n in range(16, 20)]
    assert any("one recording" in note for note in notes)


def test_a_subset_keeps_the_class_shares(scenes):
    frames = open_dataset(scenes).frames * 8

    def shares(some):
        counts = np.bincount(np.concatenate([frame.truth.labels for frame in some]))
        return counts / counts.sum()

    subset = stratified_subset(frames, 0.1, 3)
    assert len(subset) == len(stratified_subset(frames, 21, 3)) == 21
    np.testing.assert_allclose(shares(subset), shares(frames), atol=0.015)


def test_a_depth_ramp_is_never_blamed(tmp_path):
    pictures(tmp_path / "set")
    put(tmp_path / "set/all.json", coco_document())
    assert causes(tmp_path / "set") == {}


@pytest.mark.parametrize("frames", [1, 4])
@pytest.mark.parametrize("kind", ["flat", "slope", "noisy", "holes", "small object", "one step"])
def test_depth_with_few_edges_is_never_blamed(tmp_path, kind, frames):
    """The images show a pattern that is printed on the surface, so it has no depth edges."""
    for seed in range(2):
        random = np.random.default_rng(seed)
        for n in range(frames):
            slope = random.uniform(-4, 4, 2) * (kind != "flat")
            depth = 1500 + np.indices((96, 128)).transpose(1, 2, 0) @ slope
            image = random.integers(0, 256, (3, 4, 3), np.uint8).repeat(32, 0).repeat(32, 1)
            y, x = random.integers(10, 70, 2)
            if kind == "noisy":
                depth += random.normal(0, 10, depth.shape)
            elif kind == "holes":
                depth[y : y + 20, x : x + 30] = 0
            elif kind == "small object":
                depth[y : y + 8, x : x + 8] -= 100
            elif kind == "one step":
                depth[y:] -= 300
            put(tmp_path / f"{seed}/{n}.png", image)
            put(tmp_path / f"{seed}/{n}_depth.png", depth.astype(np.uint16))
        assert causes(tmp_path / str(seed)) == {}
