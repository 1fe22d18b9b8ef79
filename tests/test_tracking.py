"""Ids over time."""

import cv2
import numpy as np
import objects
import pytest

import rgbdet

CAMERA = rgbdet.Camera(160, 160, 79.5, 59.5, (120, 160))
WALL = cv2.resize(np.random.default_rng(0).integers(0, 255, (15, 80, 3), np.uint8), (640, 120))


def follow(frames, tracker=None):
    """Each frame: {name: (x, z)} of like objects before a wall, and the camera's x or None.

    Gives each name's set of ids. A camera that has an x sees the wall's texture, else nothing.
    """
    tracker, ids = tracker or rgbdet.Tracker(), {}
    for things, camera_x, *pose in frames:
        values, boxes = np.full((120, 160), 2, np.float32), {}
        for name, (x, z) in sorted(things.items(), key=lambda item: -item[1][1]):
            middle, half = 80 + 160 * (x - (camera_x or 0)) / z, 8 / z
            box = np.clip([middle - half, 60 - half, middle + half, 60 + half], 0, 160).round()
            if box[2] - box[0] > 3:
                boxes[name] = left, top, right, bottom = box.astype(int)
                values[top:bottom, left:right] = z
        for name, (left, top, right, bottom) in list(boxes.items()):
            if not (values[top:bottom, left:right] == np.float32(things[name][1])).any():
                del boxes[name]  # It is wholly hidden.
        image = np.roll(WALL, -round(80 * (camera_x or 0)), 1)[:, :160]
        image = image * (camera_x is not None and not pose)
        found = rgbdet.locate(
            None, values, camera=CAMERA, boxes=[*boxes.values()], image=image, pose=pose or None
        )
        for name, own in zip(boxes, tracker.update(found).track_ids, strict=True):
            ids.setdefault(name, set()).add(own)
    return ids


def assert_one_each(ids):
    assert sorted(map(tuple, ids.values())) == [(n + 1,) for n in range(len(ids))]


@pytest.mark.parametrize("posed", [False, True])
def test_ids_outlast_leaving_the_view_of_a_moving_camera(posed):
    things = {"a": (-0.2, 1), "b": (0, 1), "c": (1.5, 1), "d": (1.7, 1)}
    xs = np.r_[0:1.5:0.05, 1.5:-0.01:-0.05]
    poses = [[np.eye(4) + x * np.eye(4, k=3)] * posed for x in xs]
    assert_one_each(follow((things, x, *pose) for x, pose in zip(xs, poses, strict=True)))


def test_depth_tells_apart_what_crosses_in_the_image():
    ways = np.r_[-0.3:0:0.03, 0:-0.3:-0.03] + 0.03  # They meet in the image, and turn back.
    assert_one_each(follow(({"near": (x, 1), "far": (-1.5 * x, 1.5)}, 0) for x in ways))
    assert_one_each(follow([({"near": (0, 1)}, 0)] * 3 + [({}, 0), ({"far": (0, 1.5)}, 0)]))


def test_a_conveyor_with_a_tunnel():
    def belt(n):
        places = {name: -0.55 + 0.04 * n - 0.28 * name for name in range(4)}
        return {name: (x, 1) for name, x in places.items() if not -0.1 < x < 0.15}

    assert_one_each(follow((belt(n), None) for n in range(45)))


def test_a_jolt_that_the_image_does_not_explain():
    things = {"a": (-0.3, 1), "b": (-0.15, 1.2), "c": (0.1, 1)}
    jolted = {name: (x + 0.25, z) for name, (x, z) in things.items()}
    assert_one_each(follow([(things, None)] * 3 + [(jolted, None)] * 2))


@pytest.mark.parametrize(("memory", "ids"), [(30, {1}), (10, {1, 2})])
def test_a_hidden_object_is_remembered_for_a_while(memory, ids):
    seen = [({"a": (0, 1)}, 0)] * 3
    assert follow(seen + [({}, 0)] * 20 + seen, rgbdet.Tracker(memory))["a"] == ids


def test_idf1_counts_the_best_pairing_of_ids():
    box = np.array([[0.0, 0, 9, 9]])
    truths, tracks = ([(box, np.array([n])) for n in ids] for ids in ((5, 5, 5, 5), (1, 2, 2, 2)))
    assert objects.idf1(truths, tracks) == 0.75


@pytest.mark.slow
def test_idf1_on_a_real_recording(shared):
    frames, ids = zip(*objects.washington(shared / "washington-table", True), strict=True)
    truths = [(found.boxes, own) for found, own in zip(frames, ids, strict=True)]
    assert objects.idf1(truths, objects.tracked(frames)) > 0.95
