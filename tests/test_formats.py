"""Labels in every format, and as people really save them."""

import json
import shutil

import numpy as np
import pytest
from layouts import (
    CLASSES,
    FIXED_NAMES,
    LAYOUTS,
    SCENES,
    assert_is_the_set,
    bop,
    coco,
    coco_document,
    cvat,
    kitti,
    label_studio,
    labelme,
    pictures,
    put,
    voc,
    yolo,
)
from PIL import Image
from scipy.io import savemat

from rgbdet import RgbdetError
from rgbdet.config.options import DataOptions
from rgbdet.data.dataset import open_dataset


@pytest.fixture
def root(tmp_path):
    return tmp_path / "set"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_set_reads_back_equal_from_every_format(root, layout):
    write, name, masks = LAYOUTS[layout]
    write(root)
    dataset = open_dataset(root)
    assert dataset.format == name
    assert_is_the_set(dataset, masks, names=FIXED_NAMES.get(name, CLASSES))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_marks_line_ends_and_desktop_litter_change_nothing(root, layout, encoding):
    write, name, masks = LAYOUTS[layout]
    write(root)
    for path in [path for path in root.rglob("*") if path.is_file()]:
        if path.suffix in (".json", ".txt", ".yaml", ".xml"):
            path.write_bytes((path.read_text() + "\n\n").replace("\n", "\r\n").encode(encoding))
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
        path.with_name(".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    names = FIXED_NAMES.get(name, CLASSES)
    assert_is_the_set(open_dataset(root), masks, names=names)


def _text_ids(document):
    for row, key in [
        *((i, "id") for i in document["images"]),
        *((a, "image_id") for a in document["annotations"]),
    ]:
        row[key] = f"frame-{row[key]}"


def _drop(table, *keys):
    return lambda document: [row.pop(key) for row in document[table] for key in keys]


def _rename(pattern):
    return lambda document: [
        image.update(file_name=pattern(image["file_name"])) for image in document["images"]
    ]


EDITS = {
    "text image ids": _text_ids,
    "no area, id or iscrowd": _drop("annotations", "area", "id", "iscrowd"),
    "no boxes": _drop("annotations", "bbox"),
    "no sizes": _drop("images", "width", "height"),
    "windows paths": _rename(lambda name: f"C:\\Users\\me\\shots\\{name}"),
    "other letter case": _rename(str.upper),
    "numbers as text": lambda d: [
        a.update(bbox=list(map(str, a["bbox"]))) for a in d["annotations"]
    ],
}


@pytest.mark.parametrize("edit", EDITS)
def test_coco_as_tools_write_it(root, edit):
    coco(root)
    for path in root.glob("annotations/instances*"):
        EDITS[edit](document := json.loads(path.read_text()))
        path.write_text(json.dumps(document, indent=2))
    assert_is_the_set(open_dataset(root))


@pytest.mark.parametrize("ids", [(0, 1), (5, 90), ("a", "b")])
def test_class_ids_are_kept(root, ids):
    pictures(root)
    put(root / "all.json", coco_document(ids=ids))
    dataset = open_dataset(root)
    assert_is_the_set(dataset)
    assert tuple(category.id for category in dataset.classes) == ids


def test_classes_of_two_files_are_matched_by_name(root):
    pictures(root)
    put(root / "train.json", coco_document("train", ids=(2, 1)))
    put(root / "val.json", coco_document("val", ids=(1, 2)))
    assert_is_the_set(open_dataset(root))


def test_non_ascii_names_in_either_unicode_form(root):
    pictures(root, "images/{split}/e\u0301碗{stem}.png", "depth/{split}/é碗{stem}.png")
    put(root / "all.json", coco_document(name="é碗{stem}.png"))
    assert_is_the_set(open_dataset(root))


def test_boxes_are_cut_to_the_frame_and_empty_ones_are_named(root):
    pictures(root)
    document = coco_document()
    document["annotations"][0]["bbox"] = [-5, 40, 20, 30]
    document["annotations"][1]["bbox"] = [70, 0, 5, 5]
    put(root / "all.json", document)
    dataset = open_dataset(root)
    assert dataset.frames[0].truth.boxes.tolist() == [[0, 40, 15, 48]]
    (problem,) = dataset.problems
    assert (problem.severity, problem.file) == ("warning", str(root / "all.json"))


def test_a_missing_image_is_not_replaced_by_its_namesake(root):
    put(root / "a/1.png", SCENES[0].image)
    put(root / "b/2.png", SCENES[1].image)
    document = coco_document()
    document["images"] = [document["images"][0] | {"file_name": "b/1.png"}]
    put(root / "all.json", document | {"annotations": document["annotations"][:1]})
    with pytest.raises(RgbdetError, match=r"b.1\.png: no such file"):
        open_dataset(root).frames[0].load()


def test_a_label_file_can_stand_for_its_folder(root):
    coco(root)
    dataset = open_dataset(root / "annotations/instances_val2017.json")
    assert [frame.load().depth is not None for frame in dataset.splits["val"]] == [True, True]


def test_a_label_studio_export_can_stand_for_its_folder(root):
    label_studio(root)
    dataset = open_dataset(next(root.glob("*.json")))
    assert dataset.format == "labelstudio"
    assert_is_the_set(dataset, masks=False)


def test_trainval_beside_unsplit_labels_is_trained_on(root):
    pictures(root, "images/{stem}.png", "depth/{stem}.png")
    put(root / "trainval.json", coco_document("train"))
    put(root / "all.json", coco_document())
    dataset = open_dataset(root)
    assert list(dataset.splits) == ["train", "val"]
    assert_is_the_set(dataset)


def test_roboflow_yolo_paths_and_names_that_look_like_other_things(root):
    yolo(root)
    for split, folder in (("train", "train"), ("val", "valid")):
        for kind in ("images", "labels", "depth"):
            shutil.move(root / kind / split, root / folder / kind)
    put(
        root / "data.yaml",
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [no, 1.10]",
    )
    assert_is_the_set(open_dataset(root), masks=False, names=["no", "1.10"])


def test_yolo_with_lists_of_images(root):
    yolo(root)
    for split in ("train", "val"):
        lines = (f"./images/{split}/{scene.stem}.png" for scene in SCENES if scene.split == split)
        put(root / f"{split}.txt", "\n".join(lines))
    put(root / "data.yaml", "train: train.txt\nval: val.txt\nnames: [cup, tin]")
    assert_is_the_set(open_dataset(root), masks=False)


@pytest.mark.parametrize(
    "line", ["0 12 20 16 24", "5 0.5 0.5 0.1 0.1", "0 0.5 0.5", "0 0,5 0,5 0,1 0,1"]
)
def test_a_bad_yolo_line_is_named(root, line):
    yolo(root)
    path = put(root / "labels/train/shot_1.txt", f"0 0.5 0.5 0.2 0.2\n{line}")
    (problem,) = open_dataset(root).problems
    assert problem.file == str(path)
    assert "line 2" in problem.cause


def test_yaml_builds_no_objects(root, tmp_path):
    yolo(root)
    text = (root / "data.yaml").read_text()
    put(root / "data.yaml", f"{text}\ndownload: !!python/object/apply:os.mkdir ['{tmp_path}/made']")
    assert_is_the_set(open_dataset(root), masks=False)
    assert not (tmp_path / "made").exists()


def test_voc_difficult_and_no_image_sets(root):
    voc(root)
    shutil.rmtree(root / "ImageSets")
    path = root / "Annotations/shot_0.xml"
    path.write_text(path.read_text().replace("<difficult>0", "<difficult>1", 1))
    assert open_dataset(root).splits["all"][0].truth.ignored.tolist() == [True, False]


def test_xml_entities_are_refused(root):
    voc(root)
    path = root / "Annotations/shot_0.xml"
    path.write_text('<!DOCTYPE a [<!ENTITY x "xx">]>' + path.read_text().replace("cup", "&x;"))
    assert [problem.file for problem in open_dataset(root).problems.errors] == [str(path)]


def test_labelme_rectangles_circles_and_groups(root):
    labelme(root)
    shapes = [
        {"label": "cup", "points": [[30, 20], [10, 5]], "shape_type": "rectangle"},
        {"label": "tin", "points": [[40, 20], [45, 20]], "shape_type": "circle"},
        {"label": "tin", "points": [[0, 40], [4, 40], [4, 44]], "group_id": 1},
        {"label": "tin", "points": [[8, 40], [12, 40], [12, 46]], "group_id": 1},
    ]
    put(root / "train/shot_0.json", {"shapes": shapes})
    truth = open_dataset(root).frames[0].truth
    np.testing.assert_allclose(truth.boxes, [[10, 5, 30, 20], [35, 15, 45, 25], [0, 40, 12, 46]])
    assert truth.masks.present.tolist() == [False, True, True]


def test_cvat_rotation_ellipses_groups_and_tracks(root):
    cvat(root)
    shapes = (
        '<box label="cup" xtl="10" ytl="20" xbr="30" ybr="26" rotation="90"/>'
        '<ellipse label="tin" cx="40" cy="20" rx="8" ry="4" rotation="90"/>'
        '<polygon label="tin" points="0,40;4,40;4,44" group_id="1"/>'
        '<mask label="tin" left="8" top="40" width="2" height="2" rle="1, 3" group_id="1"/>'
    )
    box = 'xtl="1" ytl="2" xbr="3" ybr="4"'
    track = f'<track label="cup"><box frame="7" {box}/><box frame="8" outside="1" {box}/></track>'
    image = f'<image name="shot_0.png">{shapes}</image>'
    put(root / "annotations.xml", f"<annotations>{image}{track}</annotations>")
    put(root / "images/train/frame_000007.PNG", SCENES[1].image)
    first, second = (frame.truth for frame in open_dataset(root).frames)
    np.testing.assert_allclose(first.boxes, [[17, 13, 23, 33], [36, 12, 44, 28], [0, 40, 10, 44]])
    assert np.asarray(first.masks)[2, 40:42, 8:10].tolist() == [[False, True], [True, True]]
    assert second.boxes.tolist() == [[1, 2, 3, 4]]


def test_label_studio_rotation_separate_labels_and_skipped_tasks(root):
    label_studio(root)
    (path,) = root.glob("*.json")
    tasks = json.loads(path.read_text())
    box = {"x": 50, "y": 25, "width": 25, "height": 12.5, "rotation": 90}
    oval = {"x": 50, "y": 50, "radiusX": 25, "radiusY": 12.5, "ellipselabels": ["cup"]}
    results = [
        {"id": "a", "type": "rectangle", "value": box},
        {"id": "a", "type": "labels", "value": box | {"labels": ["tin"]}},
        {"id": "b", "type": "ellipselabels", "value": oval},
    ]
    tasks[0]["annotations"].append({"result": results})
    tasks[0]["data"] = {"img": "/data/local-files/?d=set/images/train/shot%5F0.png"}
    tasks[1]["annotations"][0]["was_cancelled"] = True
    put(path, tasks)
    frames = open_dataset(root).frames
    assert (len(frames), frames[0].truth.names) == (5, ["tin", "cup"])
    np.testing.assert_allclose(frames[0].truth.boxes, [[26, 12, 32, 28], [16, 18, 48, 30]])


def test_bop_has_a_camera_for_each_frame_and_needs_no_masks(root):
    bop(root)
    for folder in list(root.glob("*/*/mask_visib")):
        shutil.rmtree(folder)
    dataset = open_dataset(root)
    assert_is_the_set(dataset, masks=False, names=["1", "2"])
    assert [frame.load().depth.camera.fx for frame in dataset.frames] == list(range(60, 66))


def test_masks_as_palette_colours_or_one_file_an_object(root):
    first, second = SCENES[0].masks()
    for stem in "abc":
        put(root / f"images/{stem}.png", SCENES[0].image)
    palette = Image.fromarray((first + 2 * second).astype(np.uint8)).convert("P")
    palette.save(put(root / "masks/a.png", ""))
    put(root / "masks/b_mask.png", np.dstack([second, first, first & False]).astype(np.uint8) * 200)
    put(root / "masks/c/cup_1.png", first.astype(np.uint8) * 255)
    put(root / "masks/c/tin_1.png", second.astype(np.uint8) * 255)
    frames = open_dataset(root).frames
    assert [frame.truth.names for frame in frames] == [
        ["object"] * 2,
        ["object"] * 2,
        ["cup", "tin"],
    ]
    for frame in frames:
        assert sorted(frame.truth.boxes.tolist()) == [list(box) for _, box in SCENES[0].objects]


def test_kitti_lidar_and_dont_care(root):
    kitti(root)
    shutil.rmtree(root / "train/depth")
    calibration = "P2: 60 0 32 0 0 60 24 0 0 0 1 0\nR0_rect: 1 0 0 0 1 0 0 0 1\n"
    put(root / "train/calib/shot_0.txt", calibration + "Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0")
    points = np.float32([[10, -1, 0, 0], [20, -2, 0, 0], [-5, 0, 0, 0]])
    points.tofile(put(root / "train/velodyne/shot_0.bin", ""))
    put(root / "train/label_2/shot_0.txt", "DontCare -1 -1 -10 1 2 9 9 -1 -1 -1 0 0 0 0")
    sample = open_dataset(root).frames[0].load()
    assert np.argwhere(sample.depth.values).tolist() == [[24, 38]]
    assert sample.depth.values.max() == 10
    assert sample.truth.crowd.tolist() == [True, True]


def test_kitti_drives(root):
    drive = "2011_09_26_drive_0001_sync"
    put(root / f"raw/2011_09_26/{drive}/image_02/data/0000000005.png", SCENES[0].image)
    stored = np.full((48, 64), 5120, np.uint16)
    put(root / f"depth/val/{drive}/proj_depth/groundtruth/image_02/0000000005.png", stored)
    put(
        root / "raw/2011_09_26/calib_cam_to_cam.txt",
        "calib_time: 09-Jan\nP_rect_02: 60 0 32 4 0 60 24 0 0 0 1 0",
    )
    (frame,) = open_dataset(root).splits["val"]
    assert (frame.load().depth.median, frame.load().depth.camera.fx) == (20, 60)


def test_make3d(root):
    put(root / "Train400Img/img-yard.jpg", np.zeros((128, 96, 3), np.uint8))
    grid = np.full((55, 305, 4), 12.0)
    grid[:10] = 81
    savemat(put(root / "Train400Depth/depth_sph_corr-yard.mat", ""), {"Position3DGrid": grid})
    depth = open_dataset(root).splits["train"][0].load().depth
    assert (depth.values[0].max(), depth.values[-1].min()) == (0, 12)


def test_classes_can_be_picked(root):
    coco(root)
    assert open_dataset(root, DataOptions(classes="tin")).frames[0].truth.names == ["tin"]
    with pytest.raises(RgbdetError, match="Did you mean cup"):
        open_dataset(root, DataOptions(classes="cups"))


@pytest.mark.parametrize(
    ("folder", "name", "splits", "classes"),
    [
        ("nyu17", "coco", {"train": 795, "val": 313}, 17),
        ("samples/coco", "coco", {"val": 50}, 80),
        ("samples/voc", "voc", {"all": 24}, 13),
        ("samples/kitti", "kitti", {"train": 1}, 3),
        ("samples/sunrgbd", "sunrgbd", {"train": 1, "test": 1}, 19),
    ],
)
def test_real_sets(shared, folder, name, splits, classes):
    dataset = open_dataset(shared / folder)
    assert (dataset.format, len(dataset.classes), list(dataset.problems)) == (name, classes, [])
    assert {split: len(frames) for split, frames in dataset.splits.items()} == splits


def test_real_sunrgbd_depth_and_37_classes(shared):
    frames = open_dataset(shared / "samples/sunrgbd", DataOptions(classes="sunrgbd-37")).frames
    spans = sorted(frame.load().depth.span for frame in frames)
    np.testing.assert_allclose(spans, [(0.64, 3.78), (1.43, 2.53)], atol=0.006)
    assert {name for frame in frames for name in frame.truth.names} >= {"wall", "shelves", "books"}
