"""One small labelled set, and writers that save it as each tool does."""

import json
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

HEIGHT, WIDTH = 48, 64
CLASSES = ["cup", "tin"]


@dataclass
class Scene:
    stem: str
    split: str
    image: np.ndarray
    millimetres: np.ndarray
    objects: list  # class position and box

    def masks(self):
        for _, (x1, y1, x2, y2) in self.objects:
            mask = np.zeros((HEIGHT, WIDTH), bool)
            mask[y1:y2, x1:x2] = True
            yield mask


def _scene(number):
    random = np.random.default_rng(number)
    objects = [(0, (4 + number, 6, 20 + number, 30)), (1, (34, 10 + number, 60, 40))]
    objects = objects[: (2, 1, 0, 2, 2, 1)[number]]
    image = random.integers(0, 256, (6, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    depth = (1500 + 100 * number + 7 * np.arange(WIDTH) + np.zeros((HEIGHT, 1))).astype(np.uint16)
    depth[:3, :5] = 0
    return Scene(f"shot_{number}", "train" if number < 4 else "val", image, depth, objects)


SCENES = [_scene(number) for number in range(6)]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def outline(box):
    x1, y1, x2, y2 = box
    return [x1, y1, x2, y1, x2, y2, x1, y2]


def pictures(root, image="images/{split}/{stem}.png", depth="depth/{split}/{stem}.png"):
    for scene in SCENES:
        put(root / image.format_map(vars(scene)), scene.image)
        if depth:
            put(root / depth.format_map(vars(scene)), scene.millimetres)


def coco_document(split=None, segment="polygon", name="{stem}.png", ids=(3, 7)):
    images, annotations = [], []
    for number, scene in enumerate(SCENES):
        if split not in (None, scene.split):
            continue
        file_name = name.format_map(vars(scene))
        images.append({"id": number, "file_name": file_name, "width": WIDTH, "height": HEIGHT})
        for (label, box), mask in zip(scene.objects, scene.masks(), strict=True):
            rle = coco_mask.encode(np.asfortranarray(mask, np.uint8))
            edges = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False, append=True))
            segments = {
                "polygon": [outline(box)],
                "rle": {"size": rle["size"], "counts": rle["counts"].decode()},
                "runs": {"size": rle["size"], "counts": np.diff(edges, prepend=0).tolist()},
                "empty": [],
            }
            annotations.append(
                {"id": len(annotations) + 1, "image_id": number, "category_id": ids[label]}
                | {"bbox": [*box[:2], box[2] - box[0], box[3] - box[1]], "iscrowd": 0}
                | {"segmentation": segments[segment], "area": int(mask.sum())}
            )
    categories = [{"id": id, "name": name} for id, name in zip(ids, CLASSES, strict=True)]
    return {"images": images, "annotations": annotations, "categories": categories}


def coco(root, segment="polygon"):
    pictures(root, "{split}2017/{stem}.png", "depth/{split}2017/{stem}.png")
    for split in ("train", "val"):
        put(root / f"annotations/instances_{split}2017.json", coco_document(split, segment))
        put(root / f"annotations/captions_{split}2017.json", {"images": [], "annotations": []})


def coco_single(root):
    pictures(root)
    put(root / "labels.json", coco_document(segment="runs", name="images/{split}/{stem}.png"))


def roboflow(root):
    name = "{stem}_png.rf.0a1b2c3d4e5f.png"
    pictures(root, "{split}/" + name, "depth/{stem}.png")
    for split in ("train", "val"):
        document = coco_document(split, "rle", name, (1, 2))
        document["categories"] = [
            {"id": 0, "name": "things", "supercategory": "none"},
            *(category | {"supercategory": "things"} for category in document["categories"]),
        ]
        put(root / split / "_annotations.coco.json", document)
    (root / "val").rename(root / "valid")


def yolo(root, polygons=False):
    pictures(root)
    settings = (
        "path: /elsewhere/set\ntrain: images/train\nval: images/val\nnames:\n  0: cup\n  1: tin"
    )
    put(root / "data.yaml", settings)
    for scene in SCENES:
        lines = []
        for label, (x1, y1, x2, y2) in scene.objects:
            values = [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]
            values = outline((x1, y1, x2, y2)) if polygons else values
            shares = np.reshape(values, (-1, 2)) / (WIDTH, HEIGHT)
            lines.append(" ".join([str(label), *(f"{share:.8f}" for share in shares.ravel())]))
        if lines:
            put(root / f"labels/{scene.split}/{scene.stem}.txt", "\n".join(lines))


def voc(root):
    pictures(root, "JPEGImages/{stem}.png", "Depth/{stem}.png")
    for scene in SCENES:
        objects = "".join(
            f"<object><name>{CLASSES[label]}</name><difficult>0</difficult><bndbox><xmin>{x1 + 1}"
            f"</xmin><ymin>{y1 + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
            for label, (x1, y1, x2, y2) in scene.objects
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        text = f"<annotation><filename>old.jpg</filename>{size}{objects}</annotation>"
        put(root / f"Annotations/{scene.stem}.xml", text)
    for split in ("train", "val"):
        names = "\n".join(scene.stem for scene in SCENES if scene.split == split)
        put(root / f"ImageSets/Main/{split}.txt", names)


def labelme(root):
    pictures(root, "{split}/{stem}.png", "{split}/{stem}_depth.png")
    for scene in SCENES:
        shapes = [
            {"label": CLASSES[label], "points": np.reshape(outline(box), (4, 2)).tolist()}
            | {"shape_type": "polygon", "group_id": None}
            for label, box in scene.objects
        ]
        document = {"shapes": shapes, "imagePath": f"..\\shots\\{scene.stem}.png"}
        put(root / f"{scene.split}/{scene.stem}.json", document)


def cvat(root, shape="box"):
    pictures(root)
    images = []
    for scene in SCENES:
        shapes = ""
        for label, (x1, y1, x2, y2) in scene.objects:
            width, height = x2 - x1, y2 - y1
            fields = {
                "box": f'xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}" rotation="0"',
                "polygon": f'points="{x1},{y1};{x2},{y1};{x2},{y2};{x1},{y2}"',
                "mask": f'left="{x1}" top="{y1 - 1}" width="{width}" height="{height + 1}" '
                f'rle="{width}, {width * height}"',
            }
            shapes += f'<{shape} label="{CLASSES[label]}" {fields[shape]}/>'
        size = f'width="{WIDTH}" height="{HEIGHT}"'
        images.append(
            f'<image name="{scene.stem}.png" subset="{scene.split}" {size}>{shapes}</image>'
        )
    put(root / "annotations.xml", f"<annotations>{''.join(images)}</annotations>")


def brush_runs(mask):
    """A mask as Label Studio packs it: runs of RGBA bytes, here with lengths of 16 bits."""
    values = mask.ravel().repeat(4) * 255
    bits = f"{len(values):032b}{7:05b}" + "1111" * 4
    for value, run in groupby(values):
        bits += f"100{len(list(run)) - 1:016b}{value:08b}"
    return np.packbits(list(map(int, bits))).tolist()


def label_studio(root, shape="rectangle"):
    pictures(root)
    tasks = []
    for scene in SCENES:
        results = []
        for (label, box), mask in zip(scene.objects, scene.masks(), strict=True):
            points = np.reshape(outline(box), (4, 2)) / (WIDTH, HEIGHT) * 100
            (x, y), (width, height) = points[0], points[2] - points[0]
            values = {
                "rectangle": {"x": x, "y": y, "width": width, "height": height, "rotation": 0},
                "polygon": {"points": points.tolist()},
                "brush": {"format": "rle", "rle": brush_runs(mask)},
            }
            results.append(
                {"id": f"r{label}", "type": f"{shape}labels"}
                | {"original_width": WIDTH, "original_height": HEIGHT}
                | {"value": values[shape] | {f"{shape}labels": [CLASSES[label]]}}
            )
        data = {"image": f"/data/upload/3/0a1b2c3d-{scene.stem}.png"}
        tasks.append({"annotations": [{"result": results, "was_cancelled": False}], "data": data})
    put(root / "project-3-at-2025-01-01.json", tasks)


def bop(root):
    """Its classes are numbers, and its depth is in tenths of a millimetre."""
    for split in ("train", "val"):
        home, truth, infos, cameras = root / f"{split}_real/000001", {}, {}, {}
        for n, scene in enumerate(SCENES):
            if scene.split != split:
                continue
            put(home / f"rgb/{n:06d}.png", scene.image)
            put(home / f"depth/{n:06d}.png", scene.millimetres * 10)
            for row, mask in enumerate(scene.masks()):
                put(home / f"mask_visib/{n:06d}_{row:06d}.png", mask * np.uint8(255))
            truth[n] = [{"obj_id": label + 1} for label, _ in scene.objects]
            infos[n] = [
                {"bbox_visib": [x1, y1, x2 - x1, y2 - y1], "visib_fract": 1.0}
                for _, (x1, y1, x2, y2) in scene.objects
            ]
            cameras[n] = {"cam_K": [60 + n, 0, 31.5, 0, 60, 23.5, 0, 0, 1], "depth_scale": 0.1}
        for name, table in (("gt", truth), ("gt_info", infos), ("camera", cameras)):
            put(home / f"scene_{name}.json", table)


def replicator(root):
    fields = [(name, "i4") for name in ("semanticId", "x_min", "y_min", "x_max", "y_max")]
    for n, scene in enumerate(SCENES):
        home = put(root / f"{scene.split}/rgb_{n:04d}.png", scene.image).parent
        np.save(home / f"distance_to_image_plane_{n:04d}.npy", scene.millimetres / 1000)
        rows = [(label, x1, y1, x2 - 1, y2 - 1) for label, (x1, y1, x2, y2) in scene.objects]
        np.save(home / f"bounding_box_2d_tight_{n:04d}.npy", np.array(rows, fields))
        names = {label: {"class": CLASSES[label]} for label, _ in scene.objects}
        put(home / f"bounding_box_2d_tight_labels_{n:04d}.json", names)


def mask_ids(root):
    pictures(root)
    put(root / "classes.txt", "cup\ntin\n")
    for scene in SCENES:
        ids = np.zeros((HEIGHT, WIDTH), np.uint16)
        for number, ((label, _), mask) in enumerate(zip(scene.objects, scene.masks(), strict=True)):
            ids[mask] = 1000 * (label + 1) + number
        put(root / f"masks/{scene.split}/{scene.stem}.png", ids)


def kitti(root):
    pictures(root, "{split}/image_2/{stem}.png", None)
    for scene in SCENES:
        rows = (
            f"{CLASSES[n]} 0 0 0 {' '.join(map(str, box))} 1 1 1 0 0 9 0"
            for n, box in scene.objects
        )
        put(root / f"{scene.split}/label_2/{scene.stem}.txt", "\n".join(rows))
        stored = (scene.millimetres * 0.256).round().astype(np.uint16)
        put(root / f"{scene.split}/depth/{scene.stem}.png", stored)


def nyu(root):
    import h5py
    from scipy.io import savemat

    root.mkdir(exist_ok=True)
    labels = np.zeros((len(SCENES), HEIGHT, WIDTH), np.uint16)
    for plane, scene in zip(labels, SCENES, strict=True):
        for (label, _), mask in zip(scene.objects, scene.masks(), strict=True):
            plane[mask] = label + 1
    with h5py.File(root / "nyu_depth_v2_labeled.mat", "w", userblock_size=512) as file:
        file["images"] = np.stack([scene.image.T for scene in SCENES])
        file["depths"] = np.stack([scene.millimetres.T / np.float32(1000) for scene in SCENES])
        file["labels"] = labels.swapaxes(1, 2)
        file["instances"] = (labels.swapaxes(1, 2) > 0).astype(np.uint8)
        letters = [np.array([[ord(letter)] for letter in name], np.uint16) for name in CLASSES]
        links = [
            file.create_dataset(f"#refs#/{n}", data=name).ref for n, name in enumerate(letters)
        ]
        file.create_dataset("names", data=[links], dtype=h5py.ref_dtype)
    savemat(root / "splits.mat", {"trainNdxs": [[1], [2], [3], [4]], "testNdxs": [[5], [6]]})


def sunrgbd(root, boxes=False):
    """Its classes are fixed: cup and tin are saved as bed and chair, spelt as the real set does."""
    from scipy.io import savemat

    names, records = ["Beds", "chair "], []
    for scene in SCENES:
        frame = root / "SUNRGBD/kv1/set" / scene.stem
        put(frame / "image/picture.png", scene.image)
        for folder in ("depth", "depth_bfx"):
            put(frame / folder / "other.png", (scene.millimetres << 3) | (scene.millimetres >> 13))
        put(frame / "intrinsics.txt", "60 0 32.5 0 60 24.5 0 0 1")
        polygons = [
            {"x": outline(box)[::2], "y": outline(box)[1::2], "object": label + 1}
            for label, box in scene.objects
        ]
        objects = [[], *({"name": name} for name in names)]
        document = {"frames": [{"polygon": [] if boxes else polygons}], "objects": objects}
        put(frame / "annotation2Dfinal/index.json", document)
        rows = [
            (np.uint8([x1 + 1, y1 + 1, x2 - x1, y2 - y1]), names[label])
            for label, (x1, y1, x2, y2) in scene.objects
        ]
        rows = np.array(rows, [("gtBb2D", object), ("classname", object)]) if rows else []
        records.append((f"SUNRGBD/kv1/set/{scene.stem}", rows))
    lists = {
        key: np.array(
            [f"/n/fs/data/SUNRGBD//kv1/set/{s.stem}/" for s in SCENES if s.split == split], object
        )
        for key, split in (("alltrain", "train"), ("alltest", "val"))
    }
    savemat(root / "allsplit.mat", lists)
    if boxes:
        table = np.array(records, [("sequenceName", object), ("groundtruth2DBB", object)])
        savemat(root / "SUNRGBDMeta2DBB_v2.mat", {"SUNRGBDMeta2DBB": table})


# Each layout's writer, the format that it must be read as, and whether it keeps masks.
LAYOUTS = {
    "coco-polygons": (coco, "coco", True),
    "coco-rle": (lambda root: coco(root, "rle"), "coco", True),
    "coco-boxes": (lambda root: coco(root, "empty"), "coco", False),
    "coco-single": (coco_single, "coco", True),
    "roboflow": (roboflow, "coco", True),
    "yolo-boxes": (yolo, "yolo", False),
    "yolo-polygons": (lambda root: yolo(root, True), "yolo", True),
    "voc": (voc, "voc", False),
    "labelme": (labelme, "labelme", True),
    "cvat-boxes": (cvat, "cvat", False),
    "cvat-polygons": (lambda root: cvat(root, "polygon"), "cvat", True),
    "cvat-masks": (lambda root: cvat(root, "mask"), "cvat", True),
    "labelstudio-boxes": (label_studio, "labelstudio", False),
    "labelstudio-polygons": (lambda root: label_studio(root, "polygon"), "labelstudio", True),
    "labelstudio-brush": (lambda root: label_studio(root, "brush"), "labelstudio", True),
    "bop": (bop, "bop", True),
    "replicator": (replicator, "replicator", False),
    "masks": (mask_ids, "masks", True),
    "kitti": (kitti, "kitti", False),
    "nyu": (nyu, "nyu", True),
    "sunrgbd-polygons": (sunrgbd, "sunrgbd", True),
    "sunrgbd-boxes": (lambda root: sunrgbd(root, True), "sunrgbd", False),
}
FIXED_NAMES = {"sunrgbd": ["bed", "chair"], "bop": ["1", "2"]}


def assert_is_the_set(dataset, masks=True, depth=True, names=CLASSES):
    assert [str(problem) for problem in dataset.problems] == []
    assert [len(frames) for frames in dataset.splits.values()] == [4, 2]
    for frame, scene in zip(dataset.frames, SCENES, strict=True):
        sample = frame.load()
        np.testing.assert_array_equal(sample.image, scene.image)
        assert sample.truth.names == [names[label] for label, _ in scene.objects]
        boxes = np.reshape([box for _, box in scene.objects], (-1, 4))
        np.testing.assert_allclose(sample.truth.boxes, boxes, atol=1e-3)
        if depth:
            np.testing.assert_allclose(sample.depth.values, scene.millimetres / 1000, atol=0.002)
        if masks and scene.objects:
            np.testing.assert_array_equal(sample.truth.masks, list(scene.masks()))
        else:
            assert sample.truth.masks is None
