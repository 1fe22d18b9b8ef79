"""Labels that depart from their format, as scripts and labelling tools write them."""

import base64
import io
import json
import shutil

import cv2
import numpy as np
import pytest
from layouts import (
    HEIGHT,
    SCENES,
    WIDTH,
    assert_is_the_set,
    coco_document,
    labelme,
    pictures,
    put,
    voc,
    yolo,
)
from PIL import Image

import rgbdet
from rgbdet.config.options import DataOptions
from rgbdet.data.dataset import open_dataset


@pytest.fixture
def root(tmp_path):
    return tmp_path / "set"


def replace_text(path, old, new):
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def rewritten(document, box_format, shares=False, area=True):
    scale = np.array([WIDTH, HEIGHT]) if shares else 1
    for row in document["annotations"]:
        corner, sides = np.reshape(row["bbox"], (2, 2)) / scale
        pairs = {"xywh": (corner, sides), "xyxy": (corner, corner + sides)}
        row["bbox"] = np.ravel(pairs.get(box_format, (corner + sides / 2, sides))).tolist()
        if isinstance(polygons := row["segmentation"], list):
            row["segmentation"] = [
                (np.reshape(p, (-1, 2)) / scale).ravel().tolist() for p in polygons
            ]
        if not area:
            del row["area"]
    return document


@pytest.mark.parametrize("segment", ["polygon", "rle"])
@pytest.mark.parametrize("shares", [False, True])
@pytest.mark.parametrize("box_format", ["xywh", "xyxy", "cxcywh"])
def test_masks_show_what_coco_boxes_mean(root, box_format, shares, segment):
    pictures(root)
    put(root / "all.json", rewritten(coco_document(segment=segment), box_format, shares))
    assert_is_the_set(open_dataset(root))


@pytest.mark.parametrize("area", [False, True])
@pytest.mark.parametrize(
    ("box_format", "shares"), [("xywh", False), ("xyxy", False), ("xyxy", True), ("xywh", True)]
)
def test_coco_boxes_without_masks(root, box_format, shares, area):
    pictures(root)
    for split in ("train", "val"):
        document = rewritten(coco_document(split, "empty"), box_format, shares, area)
        put(root / f"{split}.json", document)
    assert_is_the_set(open_dataset(root), masks=False)


def test_shares_that_fit_two_ways_are_refused(root):
    pictures(root)
    document = coco_document(segment="empty")
    for row in document["annotations"]:
        row["bbox"] = [0.4, 0.5, 0.2, 0.1]
    put(root / "all.json", document)
    (problem,) = open_dataset(root).problems.errors
    assert "normalised" in problem.cause


def test_shares_in_a_format_of_pixels_are_refused(root):
    labelme(root)
    shape = {"label": "cup", "points": [[0.1, 0.2], [0.5, 0.7]], "shape_type": "rectangle"}
    path = put(root / "train/shot_0.json", {"shapes": [shape]})
    assert [problem.file for problem in open_dataset(root).problems.errors] == [str(path)]


@pytest.mark.parametrize("attributes", [{"occluded": False}, None])
def test_brush_masks_with_iscrowd_are_objects(root, attributes):
    pictures(root)
    document = coco_document(segment="runs")
    for row in document["annotations"][bool(attributes) :]:
        row |= {"iscrowd": 1, "attributes": attributes}
    put(root / "all.json", document)
    assert all(frame.truth.crowd is None for frame in open_dataset(root).frames)


def test_run_lengths_as_text(root):
    pictures(root)
    document = coco_document(segment="runs")
    for row in document["annotations"]:
        row["segmentation"]["counts"] = list(map(str, row["segmentation"]["counts"]))
    put(root / "all.json", document)
    assert_is_the_set(open_dataset(root))


def test_real_crowds_stay_crowds(root):
    pictures(root)
    document = coco_document(segment="runs")
    document["annotations"][0]["iscrowd"] = 1
    put(root / "all.json", document)
    assert open_dataset(root).frames[0].truth.crowd.tolist() == [True, False]


def test_rotated_rectangles_in_coco_and_voc(root):
    pictures(root / "coco")
    document = coco_document(segment="empty")
    document["annotations"][0]["attributes"] = {"occluded": False, "rotation": 90.0}
    put(root / "coco/all.json", document)
    voc(root / "voc")
    angle = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    replace_text(root / "voc/Annotations/shot_0.xml", "cup</name>", f"cup</name>{angle}")
    for name in ("coco", "voc"):
        assert open_dataset(root / name).frames[0].truth.boxes[0].tolist() == [0, 10, 24, 26]


@pytest.mark.parametrize("width", [-64, 0.5, 1e30])
def test_an_impossible_image_size_is_named(root, width):
    pictures(root)
    document = coco_document()
    document["images"][0]["width"] = width
    put(root / "all.json", document)
    (problem,) = rgbdet.check(root, depth="none")["problems"]
    assert "shot_0.png a size of" in problem["cause"]


@pytest.mark.parametrize("spelling", ["Cup", "cup ", "cup\u00a0", "\u200bCUP"])
@pytest.mark.parametrize("layout", ["coco", "voc", "labelme", "yolo"])
def test_one_class_spelled_two_ways(root, layout, spelling):
    if layout == "coco":
        pictures(root)
        for split in ("train", "val"):
            put(root / f"{split}.json", coco_document(split))
        files = ["val.json"]
    elif layout == "yolo":
        yolo(root)
        (root / "data.yaml").unlink()
        files = [put(root / f"labels/{s}/classes.txt", "cup\ntin") for s in ("val", "train")][:1]
    else:
        {"voc": voc, "labelme": labelme}[layout](root)
        files = list(root.rglob("shot_[45].[xj]*"))
    for name in files:
        replace_text(root / name, "cup", spelling)
    dataset = open_dataset(root)
    assert [category.name for category in dataset.classes] == ["cup", "tin"]
    assert_is_the_set(dataset, masks=layout in ("coco", "labelme"))
    assert open_dataset(root, DataOptions(classes="Cup")).frames[-1].truth.names == ["cup"]


def test_names_that_one_list_tells_apart_stay_apart(root):
    yolo(root)
    replace_text(root / "data.yaml", "tin", "CUP")
    assert_is_the_set(open_dataset(root), masks=False, names=["cup", "CUP"])


def test_labelme_reserved_names_and_brush_masks(root):
    labelme(root)
    Image.fromarray(np.eye(3, dtype=np.uint8)).save(png := io.BytesIO(), "PNG")
    shapes = [
        {"label": name, "points": [[0, 0], [9, 0], [9, 9]]}
        for name in ("__ignore__", "_background_")
    ]
    shapes.append(
        {"label": "cup", "points": [[5, 7], [7, 9]], "shape_type": "mask"}
        | {"mask": base64.b64encode(png.getvalue()).decode()}
    )
    put(root / "train/shot_0.json", {"shapes": shapes})
    dataset = open_dataset(root)
    assert [category.name for category in dataset.classes] == ["cup", "tin"]
    assert np.argwhere(dataset.frames[0].truth.masks).tolist() == [[0, 7, 5], [0, 8, 6], [0, 9, 7]]


@pytest.mark.parametrize("count", [2, 4, 17])
@pytest.mark.parametrize("third", [None, "visibility", "score"])
def test_yolo_keypoints_without_settings(root, third, count):
    yolo(root)
    (root / "data.yaml").unlink()
    random = np.random.default_rng(count)
    for path in sorted(root.rglob("*.txt")):
        lines = []
        for line in path.read_text().splitlines():
            centre, sides = np.reshape(line.split()[1:], (2, 2)).astype(float)
            points = centre + sides * random.uniform(-0.5, 0.5, (count, 2))
            if third:
                last = (
                    random.integers(0, 3, count) if third == "visibility" else random.random(count)
                )
                points = np.c_[points * (last[:, None] > 0), last]
            lines.append(" ".join([line, *map(str, points.ravel())]))
        path.write_text("\n".join(lines))
    assert_is_the_set(open_dataset(root), masks=False, names=["0", "1"])


def test_small_yolo_polygons_are_not_taken_for_keypoints(root):
    random = np.random.default_rng(0)
    for n in range(12):
        put(root / f"images/{n}.png", SCENES[0].image)
        corners = random.uniform(0.3, 0.55, 2) + np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) / 12
        put(root / f"labels/{n}.txt", " ".join(["0", *map(str, corners.ravel())]))
    dataset = open_dataset(root)
    assert not list(dataset.problems)
    for frame in dataset.frames:
        np.testing.assert_allclose(frame.truth.xywh[0, 2:], [WIDTH / 12, HEIGHT / 12], atol=1e-3)


def test_yolo_corners_are_refused(root):
    yolo(root)
    for path in root.glob("labels/*/*.txt"):
        path.write_text("0 0.1 0.2 0.5 0.6")
    assert "x1 y1 x2 y2" in open_dataset(root).problems.errors[0].cause


def test_each_yolo_folder_has_its_own_class_list(root):
    yolo(root)
    (root / "data.yaml").unlink()
    put(root / "labels/train/classes.txt", "cup\ntin")
    put(root / "labels/val/classes.txt", "tin\ncup")
    for path in root.glob("labels/val/shot*"):
        lines = path.read_text().splitlines()
        path.write_text("\n".join(f"{1 - int(line[0])}{line[1:]}" for line in lines))
    assert_is_the_set(open_dataset(root), masks=False)


def names_by_split(dataset):
    assert not list(dataset.problems)
    return {split: [frame.name for frame in frames] for split, frames in dataset.splits.items()}


def test_yolo_lists_of_one_name(root):
    for part in "ab":
        yolo(root / part)
        (root / part / "data.yaml").unlink()
        put(root / part / "train.txt", "./images/train/shot_0.png\n")
    put(
        root / "data.yaml",
        "train: [a/train.txt, b/train.txt]\nval: b/images/val\nnames: [cup, tin]",
    )
    assert names_by_split(open_dataset(root)) == {
        "train": ["a/images/train/shot_0.png", "b/images/train/shot_0.png"],
        "val": ["b/images/val/shot_4.png", "b/images/val/shot_5.png"],
    }


@pytest.mark.parametrize(
    ("base", "used"),
    [
        ("", ""),
        ("v2", "v2/"),
        ("/elsewhere/v2", "v2/"),
        ("C:\\sets\\old", "old/"),
        ("{}/v2", "v2/"),
    ],
)
def test_yolo_path_picks_one_of_several_copies(root, base, used):
    for part in ("old", "v2", ""):
        yolo(root / part)
        (root / part / "data.yaml").unlink()
    splits = "train: images/train\nval: images/val\nnames: [cup, tin]"
    put(root / "data.yaml", f"path: {base.format(root)}\n{splits}")
    found = names_by_split(open_dataset(root))
    assert found["train"] == [f"{used}images/train/shot_{n}.png" for n in range(4)]


def test_yolo_settings_outside_the_data(root):
    yolo(root / "data")
    replace_text(root / "data/data.yaml", "/elsewhere/set", "../data")
    shutil.move(root / "data/data.yaml", put(root / "configs/cups.yaml", ""))
    for data in (root, root / "configs/cups.yaml"):
        assert_is_the_set(open_dataset(data), masks=False)


def discs(values, scale=1):
    picture = np.zeros((120 * scale, 160 * scale, *np.shape(values)[1:]), np.uint8)
    for n, value in enumerate(values):
        cv2.circle(picture, ((30 + 50 * n) * scale, 60 * scale), 20 * scale, value, -1)
    return picture


SOFTENINGS = {
    "antialiased": lambda values: cv2.resize(
        discs(values, 8), (160, 120), interpolation=cv2.INTER_AREA
    ),
    "blurred": lambda values: cv2.GaussianBlur(discs(values), (0, 0), 1),
    "feathered": lambda values: cv2.GaussianBlur(discs(values), (0, 0), 2.5),
    "jpeg": lambda values: cv2.imdecode(cv2.imencode(".jpg", discs(values))[1], -1),
}


@pytest.mark.parametrize(
    ("softening", "values"),
    [
        *((name, values) for name in SOFTENINGS for values in ([255], [80, 160, 240])),
        *((name, [(255, 0, 0), (0, 200, 90)]) for name in SOFTENINGS),
        ("blurred", [1, 2, 3]),
    ],
)
def test_soft_edges_make_no_objects(root, softening, values):
    put(root / "images/a.png", np.zeros((120, 160, 3), np.uint8))
    put(root / "masks/a.png", SOFTENINGS[softening](values))
    masks = np.asarray(open_dataset(root).frames[0].truth.masks)
    assert len(masks) == len(values)
    for n in range(len(values)):
        disc = discs([0] * n + [1]) > 0
        assert ((masks & disc).sum((1, 2)) / (masks | disc).sum((1, 2))).max() > 0.9


def test_thin_tiny_and_nearly_equal_objects_are_kept(root):
    ids = discs([1, 2, 3])
    ids[5, 5:150], ids[100, 100], ids[58:60, 50:52] = 4, 5, 6
    put(root / "images/a.png", np.zeros((120, 160, 3), np.uint8))
    put(root / "masks/a.png", ids)
    masks = open_dataset(root).frames[0].truth.masks
    np.testing.assert_array_equal(masks, [ids == n for n in range(1, 7)])


def test_a_mask_in_the_alpha_channel(root):
    put(root / "images/a.png", np.zeros((120, 160, 3), np.uint8))
    put(root / "masks/a.png", np.dstack([np.full((120, 160, 3), 255, np.uint8), discs([255])]))
    np.testing.assert_array_equal(open_dataset(root).frames[0].truth.masks, [discs([1]) > 0])


@pytest.mark.parametrize(
    "folder", ["no_mask", "with_mask", "mask", "shipping_labels", "no_depth", "depth_camera"]
)
def test_photos_in_a_folder_with_a_telling_name(root, folder):
    for n, scene in enumerate(SCENES):
        place = f"{folder if n % 2 else 'plain'}/{scene.stem}"
        put(root / f"images/{place}.png", scene.image)
        put(root / f"labels/{place}.txt", "0 0.5 0.5 0.2 0.2")
    result = rgbdet.check(root)
    assert sum(split["objects"] for split in result["splits"].values()) == 6
    assert result["pictures"]["passed_over"] == {}


def test_check_accounts_for_every_picture(root):
    voc(root)
    replace_text(root / "ImageSets/Main/train.txt", "shot_3", "")
    put(root / "JPEGImages/new.png", SCENES[0].image)
    put(root / "JPEGImages/phone.heic", "")
    put(root / "depth_vis/shot_0.png", SCENES[0].image)
    result = rgbdet.check(root)
    pictures = result["pictures"]
    assert (pictures["found"], pictures["frames"], pictures["depth"]) == (15, 5, 5)
    assert pictures["passed_over"]["in no list of ImageSets"] == ["JPEGImages/shot_3.png"]
    passed = [name for names in pictures["passed_over"].values() for name in names]
    assert len(passed) == 5
    assert all(json.dumps(result["notes"]).count(name) == 1 for name in passed)


@pytest.mark.parametrize(
    ("folder", "classes", "objects"),
    [
        ("cvat_mask_iscrowd", ["box", "can"], 8),
        ("cvat_rotated_box", ["box", "can"], 8),
        ("cvat_xml", ["box", "can"], 8),
        ("bop_no_coco", ["1", "2"], 8),
        ("labelme_ignore", ["box", "can"], 6),
        ("labelme2voc_npy", ["box", "can"], 4),
    ],
)
def test_folders_as_tools_write_them(shared, folder, classes, objects):
    result = rgbdet.check(shared / "layouts" / folder)
    assert (result["classes"], result["problems"]) == (classes, [])
    assert sum(split["objects"] for split in result["splits"].values()) == objects
