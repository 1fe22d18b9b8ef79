"""3D boxes and points, and `locate`."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import objects
import pytest
import solids
from solids import turn

import rgbdet
from rgbdet import Camera, DepthMap, RgbdetError
from rgbdet.inference.geometry import scene
from rgbdet.structures import Masks, Pose
from rgbdet.structures.distortion import Distortion

CAMERA = Camera(400, 400, 159.5, 119.5, (240, 320))


def solid(shape, size, at=(0, 0), lift=0.0, rotation=None):
    size, rotation = np.array(size) / 100, turn("z", 30) if rotation is None else rotation
    return shape, np.array([*at, lift + np.abs(rotation[2]) @ size / 2]), size, rotation


def view(*things, pitch=35, camera=CAMERA, table=True, target=0.0):
    pose = solids.looking_at(np.array([0, target, 0.06]), 0.7 + target / 2, pitch)
    depth, owners = solids.render(things, pose, camera, table)
    depth = DepthMap(solids.sensed(depth, camera, np.random.default_rng(0)), camera=camera)
    return owners == np.arange(len(things))[:, None, None], depth, solids.in_camera(things, pose)


CARTON = solid("carton", (14, 6, 18))
FISHEYE = replace(CAMERA, fx=220, fy=220, distortion=Distortion("fisheye", (-0.1, 0, 0, 0)))
CASES = {
    "standing": ([CARTON], {}),
    "from straight above": ([solid("flat box", (14, 9, 6))], {"pitch": 90}),
    "with no plane": ([CARTON], {"table": False}),
    "leaning": ([solid("carton", (14, 6, 18), rotation=turn("z", 40) @ turn("x", -30))], {}),
    "a can's unseen back": ([solid("can", (9, 9, 16), rotation=np.eye(3))], {"pitch": 6}),
    "stacked": ([solid("flat box", (9, 6, 4), lift=0.06), solid("flat box", (20, 16, 6))], {}),
    "stacked, from above": (
        [solid("flat box", (9, 6, 6), lift=0.06), solid("flat box", (20, 16, 6))],
        {"pitch": 90},
    ),
    "below the plane": (
        [
            solid("carton", (24, 16, 30), (0, 0.9), -0.35),
            *(solid("can", (8, 8, 9), (x, 0.3)) for x in (-0.2, 0.2)),
        ],
        {"pitch": 55, "target": 0.6},
    ),
    "held in the air": ([solid("flat box", (12, 9, 7), lift=0.1)], {}),
    "its foot hidden": ([CARTON, solid("carton", (22, 3, 13), (0, -0.15), 0, np.eye(3))], {}),
    "through a wide lens": ([solid("carton", (14, 8, 18), (0.3, -0.1))], {"camera": FISHEYE}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_box_fits_the_whole_object(case):
    masks, depth, truth = view(*CASES[case][0], **CASES[case][1])
    boxes = rgbdet.locate(masks, depth).boxes3d
    assert solids.iou_3d(boxes, truth)[0] > 0.65
    assert boxes.rotations[0].T @ boxes.rotations[0] == pytest.approx(np.eye(3), abs=1e-6)
    assert np.linalg.det(boxes.rotations[0]) == pytest.approx(1)
    assert Pose.of((0, 0, 0), boxes.quaternions[0]).rotation == pytest.approx(boxes.rotations[0])


def test_a_2d_box_alone_and_a_mask_that_spills_over_fit_too():
    masks, depth, truth = view(CARTON)
    alone = rgbdet.locate(None, depth, boxes=rgbdet.locate(masks, depth).boxes)
    spilt = rgbdet.locate(cv2.dilate(masks[0].view(np.uint8), np.ones((7, 7))), depth)
    assert solids.iou_3d(alone.boxes3d, truth)[0] > 0.7
    assert solids.iou_3d(spilt.boxes3d, truth)[0] > 0.6


def test_a_stray_pixel_changes_no_size():
    masks, depth, _ = view(CARTON)
    (clean,) = rgbdet.locate(masks, depth).to_records()
    masks[0, 3, 5] = True
    depth.values[120, 160] = 9
    (stray,) = rgbdet.locate(masks, depth).to_records()
    assert stray["size_m"] == pytest.approx(clean["size_m"], abs=0.002)
    assert stray["box3d"]["size"] == pytest.approx(clean["box3d"]["size"], abs=0.005)
    x1, y1, x2, y2 = clean["box"]
    sides = np.array([x2 - x1, y2 - y1]) * clean["distance_m"] / CAMERA.fx
    assert clean["size_m"][:2] == pytest.approx(sides, abs=1e-3)


def test_points_lie_on_the_object_and_are_saved_with_their_colours():
    masks, depth, truth = view(CARTON)
    image = cv2.resize(masks[0, ..., None] * np.uint8([9, 8, 7]), (640, 480), interpolation=0)
    found = rgbdet.locate(masks.repeat(2, 1).repeat(2, 2), depth, image=image)
    (points,) = found.points
    assert len(points) > 0.7 * masks.sum()
    assert (np.abs((points - truth.centres) @ truth.rotations[0]) < truth.sizes / 2 + 0.015).all()
    found.save_ply("carton.ply")
    header, body = Path("carton.ply").read_bytes().split(b"end_header\n")
    saved = np.frombuffer(body, [("point", "<f4", 3), ("colour", "u1", 3)])
    assert f"element vertex {len(points)}\n".encode() in header
    assert (saved["point"] == points).all()
    assert (saved["colour"] == (9, 8, 7)).all()


def test_boxes_are_fitted_once_and_only_when_asked_for(monkeypatch):
    masks, depth, _ = view(*CASES["stacked"][0])
    whole, calls, fit = rgbdet.locate(masks, depth).boxes3d, [], scene.fit_box
    monkeypatch.setattr(scene, "fit_box", lambda *given: calls.append(1) or fit(*given))
    found = rgbdet.locate(masks, depth)
    assert not calls
    assert (found[1].boxes3d.centres == whole.centres[1]).all()
    assert len(calls) == 1
    assert (found[::-1].boxes3d.sizes == whole.sizes[::-1]).all()
    assert len(calls) == 2


def test_pictures_show_the_3d_box():
    masks, depth, _ = view(CARTON)
    found = rgbdet.locate(masks, depth, image=np.zeros((240, 320, 3), np.uint8))
    xs, ys = CAMERA.project(found.boxes3d.corners[0]).round().astype(int)
    assert found.draw()[ys, xs].any(1).all()
    assert (found.draw() != found.draw(boxes3d=False)).any()


def test_every_form_of_masks_gives_the_same_records():
    masks, depth, _ = view(*CASES["stacked"][0])
    expected, packed = (
        rgbdet.locate(masks, depth).to_records(),
        Masks.from_pixels(masks, (240, 320)),
    )
    assert json.loads(json.dumps(expected)) == expected
    for form in (
        list(masks),
        masks * np.uint8(255),
        masks.astype(int),
        masks[:, None] * 0.7 + 0.2,
        masks * 9.0 - 4,
        [packed.rle(0), packed.segments[1]],
    ):
        assert rgbdet.locate(form, depth).to_records() == expected
    (named,) = rgbdet.locate(masks[0], depth, labels=["tea"], scores=[0.5]).to_records()
    assert (named["label"], named["score"]) == ("tea", 0.5)
    assert rgbdet.locate(masks[:0], depth).to_records() == []


def test_what_is_unknown_is_none():
    masks, depth, _ = view(CARTON)
    for own, distance in (
        (replace(depth, camera=None), True),
        (replace(depth, kind="relative"), False),
        (replace(depth, values=depth.values * ~masks[0]), False),
    ):
        found = rgbdet.locate(masks, own, pose=np.eye(4))
        (record,) = found.to_records()
        assert (record["distance_m"] is not None) == distance
        assert record["box3d"] is record["robot_box3d"] is record["robot_position_m"] is None
        assert (found.points[0].shape, found.draw().shape) == ((0, 3), (240, 320, 3))
    assert rgbdet.locate(masks & False, depth).to_records()[0]["distance_m"] is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(8))
def test_any_mask_with_depth_gets_a_finite_box(seed):
    random = np.random.default_rng(seed)
    values = random.uniform(0.5, 0.5 + seed % 2 * 3, (48, 64)) * (
        random.random((48, 64)) > seed / 10
    )
    lens = Distortion("brown_conrady", (-0.4, 0, 0, 0)) if seed % 3 == 0 else None
    depth = DepthMap(values.astype(np.float32), camera=Camera(50, 50, 31.5, 23.5, (48, 64), lens))
    masks = random.random((7, 48, 64)) < np.array([0, 0, 0, 0, 0.01, 0.5, 1])[:, None, None]
    masks[0, 20, 30] = masks[1, 24] = masks[2, :, 30] = masks[3, -2:, -2:] = True
    by_masks = rgbdet.locate(masks, depth)
    boxes = [*by_masks.boxes, (-20, -20, 9, 9), (70, 5, 90, 9), (5.2, 5.2, 5.4, 5.4)]
    for found in (by_masks, rgbdet.locate(None, depth, boxes=boxes)):
        known = found.boxes3d[found.boxes3d.known]
        assert len(known) >= 3
        assert (known.sizes > 0).all()
        assert np.linalg.det(known.rotations) == pytest.approx(1)
        assert all(np.isfinite(points).all() for points in found.points)
        assert found.draw().shape == (48, 64, 3)


@pytest.mark.parametrize(
    ("masks", "more", "message"),
    [
        (np.ones((1, 64, 64), bool), {}, "64x64 pixels, and the frame 64x48"),
        (np.arange(48 * 64).reshape(48, 64) % 3, {}, "several ids"),
        ([np.ones((48, 64)), np.ones((24, 32))], {}, "differ in size"),
        ("masks.png", {}, "file name"),
        (None, {}, "neither masks nor boxes"),
        (None, {"boxes": [[9, 9, 4, 4]]}, "ends before it starts"),
        (np.ones((1, 48, 64), bool), {"labels": ["a", "b"]}, "labels: there are 2 for 1"),
    ],
)
def test_bad_input_is_explained(masks, more, message):
    with pytest.raises(RgbdetError, match=message):
        rgbdet.locate(masks, np.full((48, 64), 900, np.uint16), **more)


def test_iou_on_real_frames(shared):
    assert objects.mean_ious(objects.ycbv(shared / "ycbv"))[0].mean() > 0.65
