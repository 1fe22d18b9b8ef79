"""What `predict` does with a detector's output: filters, poses, tracks and their files."""

import csv
import json
from pathlib import Path

import bags
import numpy as np
import pytest
from PIL import Image

import rgbdet
from rgbdet import RgbdetError
from rgbdet.inference.run import read_run
from rgbdet.structures import Category, Detections, Masks

CAMERA = {"width": 80, "height": 60, "fx": 80, "fy": 80, "cx": 39.5, "cy": 29.5}
BOXES = np.array([[10, 20, 26, 36], [10, 20, 26, 35], [50, 20, 66, 36]])
IMAGE, DEPTH = np.zeros((60, 80, 3), np.uint8), np.full((60, 80), 3000, np.uint16)
DEPTH[20:36, 10:26], DEPTH[20:36, 50:66] = 1000, 2000
LOOKING_DOWN = np.array([[0, -1, 0, 0.5], [-1, 0, 0, 0], [0, 0, -1, 3], [0, 0, 0, 1]])


class Fixed(rgbdet.Predictor):
    """Finds a cup at 1 m, which it also takes for a bowl, and a bowl at 2 m."""

    classes = Category(1, "cup"), Category(2, "bowl")
    patches = None

    def _detect_and_estimate(self, sample, threshold, estimate):
        masks = self.patches and Masks.from_patches(self.patches, sample.size)
        scores = np.array([0.9, 0.8, 0.7])
        return Detections(BOXES * 1.0, np.array([0, 1, 1]), scores, self.classes, masks), None


@pytest.fixture
def fixed():
    folder = Path(__file__).parent / "stored/run-4"
    return Fixed(folder, read_run(folder))


def write_frames(*stems):
    for name, pixels in (("images", IMAGE), ("depth", DEPTH)):
        Path("in", name).mkdir(parents=True)
        for stem in stems:
            Image.fromarray(pixels).save(f"in/{name}/{stem}.png")
    Path("in/camera.json").write_text(json.dumps(CAMERA))
    return "in/images"


def write_tum(times):
    Path("tum.txt").write_text("".join(f"{t} {x} 0 0 0 0 0 1\n" for x, t in enumerate(times)))
    return "tum.txt"


def shifts(records):
    return [r["robot_position_m"][0] - r["position_m"][0] for r in records if r["label"] == "cup"]


@pytest.mark.parametrize(
    ("options", "distances"),
    [
        ({}, [1, 2]),
        ({"classes": "bowl"}, [2]),
        ({"classes": "bowl, cup"}, [1, 2]),
        ({"classes": ["cup"], "min_distance": 1.5}, []),
        ({"min_distance": 0, "max_distance": 1.5}, [1]),
    ],
)
def test_filters_and_one_label_an_object(fixed, options, distances):
    assert fixed.predict(IMAGE, DEPTH, **options).distances.tolist() == distances
    assert [r["distance_m"] for r in rgbdet.predict(fixed, write_frames(1), **options)] == distances


@pytest.mark.parametrize(("crossed", "count"), [(False, 2), (True, 3)])
def test_masks_tell_two_objects_in_one_box_from_one(fixed, crossed, count):
    pen = np.eye(16, dtype=bool)
    fixed.patches = [((20, 10), pen), ((20, 10), pen[::-1] if crossed else pen), ((20, 50), pen)]
    assert len(fixed.predict(IMAGE, DEPTH)) == count


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": "cups"}, "no class 'cups'.*cup"),
        ({"min_distance": 2, "max_distance": 1}, "beyond --max-distance"),
        ({"max_distance": -1}, "--max-distance.*not valid"),
        ({"max_distance": 1, "depth": "none"}, "no depth in metres"),
        ({"track": True}, "rgbdet.Tracker"),
    ],
)
def test_bad_settings_are_explained(fixed, options, message):
    with pytest.raises(RgbdetError, match=message):
        fixed.predict(IMAGE, **{"depth": DEPTH} | options)


def test_a_stream_is_tracked_and_takes_a_pose_for_each_frame(fixed):
    poses = [np.eye(4) + 0.01 * n * np.eye(4, k=3) for n in range(3)]
    frames = {"images": [IMAGE] * 3, "depths": [DEPTH] * 3, "camera": CAMERA}
    for pose in (poses, iter(poses)):
        found = list(fixed.stream(**frames, pose=pose, track=True, classes="bowl"))
        assert [own.track_ids.tolist() for own in found] == [[2]] * 3
        moved = [(own.robot_positions - own.positions)[0, 0] for own in found]
        assert moved == pytest.approx([0, 0.01, 0.02])
    for pose, message in ((poses[:2], "2 poses for 3"), (iter(poses[:2]), "fewer poses")):
        with pytest.raises(RgbdetError, match=message):
            list(fixed.stream(**frames, pose=pose))


def test_the_files_hold_tracks_points_and_the_robots_frame(fixed):
    save = ["json", "csv", "ply", "pictures", "coco"]
    records = rgbdet.predict(
        fixed, write_frames(9, 10), "o", track=True, pose=LOOKING_DOWN, save=save
    )
    order = [(Path(r["image"]).stem, r["track_id"]) for r in records]
    assert order == [("9", 1), ("9", 2), ("10", 1), ("10", 2)]
    (x, y, z), box, placed = (records[0][key] for key in ("position_m", "box3d", "robot_box3d"))
    assert records[0]["robot_position_m"] == pytest.approx([0.5 - y, -x, 3 - z], abs=2e-4)
    assert placed["centre"] == pytest.approx((LOOKING_DOWN @ [*box["centre"], 1])[:3], abs=2e-4)
    assert placed["rotation"] == pytest.approx(LOOKING_DOWN[:3, :3] @ box["rotation"])
    row = next(csv.DictReader(Path("o/predictions.csv").read_text().splitlines()))
    assert (row["track_id"], float(row["box3d_size_z_m"])) == ("1", box["size"][2])
    assert float(row["robot_box3d_r32"]) == pytest.approx(placed["rotation"][2][1], abs=1e-4)
    assert {p.stem for p in Path("o/points").glob("*.ply")} == {"9-0", "9-1", "10-0", "10-1"}
    assert json.loads(Path("o/coco.json").read_text())["annotations"][3]["track_id"] == 2
    with pytest.raises(RgbdetError, match="other work"):
        rgbdet.predict(fixed, "in/images", "o", track=True, pose=np.eye(4), save=save)


def test_a_trajectory_meets_numbered_images_in_order(fixed):
    images = write_frames(8, 9, 10)
    assert shifts(rgbdet.predict(fixed, images, pose=write_tum([1, 2, 3]))) == pytest.approx(
        [0, 1, 2]
    )
    with pytest.raises(RgbdetError, match="2 poses for 3 frames"):
        rgbdet.predict(fixed, images, pose=write_tum([1, 2]))


def test_a_trajectory_meets_timed_images_by_time(fixed):
    records = rgbdet.predict(fixed, write_frames("5.25", "5.75"), pose=write_tum([5, 5.5, 6]))
    assert shifts(records) == pytest.approx([0.5, 1.5], abs=2e-4)


def test_a_trajectory_meets_a_bag_by_time(fixed, tmp_path):
    bags.write_bag(tmp_path / "a.bag", frames=range(3))
    pose = write_tum([bags.time_of(n) / 1e9 for n in (0, 2)])
    records = rgbdet.predict(fixed, tmp_path / "a.bag", pose=pose, save=[])
    assert shifts(records) == pytest.approx([0, 0.5, 1], abs=2e-4)
