"""Folders as cameras' tools, renderers and labelling tools write them."""

import json
import shutil

import h5py
import numpy as np
import pytest
from layouts import SCENES, bop, coco_document, pictures, put
from PIL import Image
from test_pairing import distances, write

import rgbdet
from rgbdet import RgbdetError
from rgbdet.config.options import DataOptions, DepthOptions
from rgbdet.data.dataset import open_dataset
from rgbdet.data.inputs.stills import open_source
from rgbdet.depth.calibration.cameras import read_camera
from rgbdet.inference.positions import locate

CENTRED, OAK = (90, 90, 47.5, 35.5), (90, 90, 48, 36)
METRES = 0.8, 1.2
# Frames, the depth of the box and of the can, and the intrinsics.
SHARED_LAYOUTS = {
    "alpha_far_clipped": (4, (102, 153), None),
    "blenderproc_hdf5": (3, METRES, None),
    "bop_no_coco": (4, METRES, CENTRED),
    "cvat_mask_iscrowd": (4, METRES, None),
    "cvat_rotated_box": (4, METRES, None),
    "cvat_xml": (4, METRES, None),
    "depth_scale_in_intrinsics": (4, METRES, CENTRED),
    "isaac_replicator": (3, METRES, None),
    "labelme2voc_npy": (2, None, None),
    "labelme_ignore": (3, METRES, None),
    "ndds_names": (4, METRES, CENTRED),
    "oak_calib_json": (4, METRES, OAK),
    "realsense_viewer_raw": (2, METRES, CENTRED),
    "roboflow_stretched": (6, METRES, None),
    "timestamps_in_ms": (4, METRES, None),
    "unregistered_wide_depth": (4, METRES, CENTRED),
}


@pytest.mark.parametrize("name", SHARED_LAYOUTS)
def test_shared_layouts(shared, name):
    folder, (count, depths, intrinsics) = shared / "layouts" / name, SHARED_LAYOUTS[name]
    result = rgbdet.check(folder)
    keys = "images", "objects", "with_depth"
    totals = [sum(split[key] for split in result["splits"].values()) for key in keys]
    assert totals == [count, 2 * count, count * bool(depths)]
    assert (len(result["classes"]), result["problems"]) == (2, [])

    labelled = {frame.name: frame.truth for frame in open_dataset(folder).frames}
    frames = open_source(folder, DepthOptions())
    assert sorted(frame.name for frame in frames) == sorted(labelled)
    for frame in [*frames, *open_dataset(folder).frames]:
        sample, truth = frame.load(), labelled[frame.name]
        assert (sample.depth is None) == (depths is None)
        if depths:
            assert sample.depth.kind == ("metres" if depths == METRES else "relative")
            depth = rgbdet.DepthMap(sample.depth.values)
            assert sorted(locate(truth, depth, sample.size).distances) == pytest.approx(depths)
        camera = sample.camera
        assert (camera and (camera.fx, camera.fy, camera.cx, camera.cy)) == intrinsics


NAMES = {
    "zed": ("left00000{n}.png", "depth00000{n}.png"),
    "zed folders": ("left/left_{n}.png", "depth/depth_{n}.png"),
    "7-scenes": ("seq-01/frame-00000{n}.color.png", "seq-01/frame-00000{n}.depth.png"),
    "replica": ("results/frame00000{n}.jpg", "results/depth00000{n}.png"),
    "ndds": ("00000{n}.png", "00000{n}.depth.mm.16.png"),
    "padding": ("images/00000{n}.jpg", "depth/{n}.png"),
    "own words": ("images/photo_{n}.jpg", "depth/scan_{n}.png"),
    "initials": ("c_{n}.jpg", "d_{n}.png"),
    "kinect": ("color/{n}.jpg", "transformed_depth/{n}.png"),
    "upload": ("images/0a1b2c3{n}-shot{n}.jpg", "depth/shot{n}.png"),
    "upload of digits": ("images/1234567{n}__shot{n}.jpg", "depth/shot{n}.png"),
    "uuid": ("images/922d9ea{n}-a2a7-4a13-8d57-138404fcca2a-x_{n}.jpg", "depth/x_{n}.png"),
    "roboflow": ("train/images/left{n}_png.rf.a{n}f.jpg", "depth/depth{n}.png"),
    "roboflow time": (
        "images/1305031102-{n}75304_png.rf.a{n}.jpg",
        "depth/1305031102.{n}60407.png",
    ),
    "rs-convert": ("x_Color_1600000000{n}00.25000.png", "x_Depth_1600000000{n}03.75000.png"),
    "sec_nsec": ("rgb/1305031102_{n}75304000.png", "depth/1305031102_{n}81000000.png"),
    "date": ("rgb/20240131_120000_{n}00.png", "depth/20240131_120000_{n}12.png"),
    "uptime ms": ("rgb/52{n}00.25.png", "depth/52{n}03.75.png"),
    "uptime us": ("color_1{n}00522.jpg", "depth_1{n}04011.png"),
}


@pytest.mark.parametrize("tool", NAMES)
def test_names_pair_by_what_differs(tmp_path, tool):
    write(tmp_path, *NAMES[tool])
    dataset = open_dataset(tmp_path)
    assert (distances(dataset.frames), list(dataset.problems)) == ([1, 2, 3], [])
    assert distances(open_source(tmp_path, DepthOptions())) == [1, 2, 3]


@pytest.mark.parametrize("tool", NAMES)
def test_a_missing_file_is_not_replaced_by_its_neighbour(tmp_path, tool):
    image, depth = NAMES[tool]
    write(tmp_path, image, depth, 5)
    (tmp_path / depth.format(n=1)).unlink()
    (tmp_path / image.format(n=2)).unlink()
    assert distances(open_dataset(tmp_path).frames) == [1, None, 4, 5]


@pytest.mark.parametrize(
    ("image", "depth"),
    [
        ("left_000{n}.png", "depth_000{m}.png"),
        ("images/take1_000{n}.png", "depth/take2_000{n}.png"),
        ("images/20240101-{n}.png", "depth/20240102-{n}.png"),
        ("a/left_{n}.png", "b/depth_{n}.png"),
    ],
)
def test_streams_that_disagree_are_refused(tmp_path, image, depth):
    for n in range(3):
        write(tmp_path, image.format(n=n), depth.format(n=n, m=n + 1), 1)
    with pytest.raises(RgbdetError, match="no depth file here belongs"):
        open_dataset(tmp_path).problems.raise_or_warn()


def test_another_streams_files_are_not_taken(tmp_path):
    write(tmp_path, "office_{n}.png", "office_{n}_depth.png")
    for n in range(3):
        put(tmp_path / f"hall_{n}.png", SCENES[n].image)
    assert distances(open_dataset(tmp_path).frames) == [None] * 3 + [1, 2, 3]
    assert distances(open_source(tmp_path / "hall_1.png", DepthOptions())) == [None]


def test_the_sensors_values_win_over_previews_and_state_their_unit(tmp_path):
    write(tmp_path, "00000{n}.png", "00000{n}.depth.cm.16.png")
    for n in range(3):
        for kind in ("depth", "cs", "is"):
            put(tmp_path / f"00000{n}.{kind}.png", np.full((48, 64), 9, np.uint8))
    assert distances(open_source(tmp_path, DepthOptions())) == [10, 20, 30]


def metadata(fx, width=64, height=48):
    rows = {"Resolution x": width, "Resolution y": height, "Fx": fx, "Fy": fx}
    rows |= {"PPx": (width - 1) / 2, "PPy": (height - 1) / 2, "Distorsion": "Brown Conrady"}
    return "Frame Info: \n" + "\n".join(f"{key},{value}" for key, value in rows.items())


def test_realsense_viewer_snapshots(tmp_path):
    for n in range(2):
        put(tmp_path / f"{n}_Color.png", SCENES[n].image)
        put(tmp_path / f"{n}_Depth.png", SCENES[n].image)
        np.full((60, 106), 1000 * (n + 1), "<u2").tofile(tmp_path / f"{n}_Depth.raw")
        put(tmp_path / f"{n}_Color_metadata.csv", metadata(62))
        put(tmp_path / f"{n}_Depth_metadata.csv", metadata(53, 106, 60))
    frames = open_dataset(tmp_path).frames
    assert distances(frames) == [1, 2]
    assert (frames[0].load().depth.size, frames[0].load().camera.fx) == ((48, 64), 62)
    (tmp_path / "0_Depth_metadata.csv").unlink()
    with pytest.raises(RgbdetError, match=r"0_Depth_metadata\.csv"):
        rgbdet.read_depth(tmp_path / "0_Depth.raw")
    np.full((480, 848), 700, "<u2").tofile(tmp_path / "bare.raw")
    assert rgbdet.read_depth(tmp_path / "bare.raw").size == (480, 848)


def blenderproc(root, key):
    for n in range(3):
        put(root / f"coco_data/images/00000{n}.jpg", SCENES[n].image)
        with h5py.File(root / f"{n}.hdf5", "w") as file:
            file["colors"], file[key] = SCENES[n].image, np.full((48, 64), n + 1.0)


def test_blenderproc(tmp_path):
    blenderproc(tmp_path, "depth")
    assert distances(open_dataset(tmp_path).frames) == [1, 2, 3]


UNUSED = {
    "0.hdf5": lambda root: blenderproc(root, "distance"),
    "tiefe/0.png": lambda root: write(root, "farbe/{n}.png", "tiefe/{n}.png"),
    "distance_to_camera_0.npy": lambda root: write(
        root, "rgb_{n}.png", "distance_to_camera_{n}.npy"
    ),
    "b_depth.png": lambda root: write(root, "a.png", "b_depth.png", 1),
    "depth.mkv": lambda root: (pictures(root, depth=None), put(root / "depth.mkv", "")),
}


@pytest.mark.parametrize("file", UNUSED)
def test_unused_files_are_named_with_the_option(tmp_path, file):
    UNUSED[file](tmp_path)
    dataset = open_dataset(tmp_path)
    (problem,) = dataset.problems
    assert (problem.severity, file in problem.cause) == ("warning", True)
    assert f"--depth {(tmp_path / file).parent}." in problem.cure
    assert not any(frame.depth for frame in dataset.frames)
    if file.endswith(("0.png", ".npy")):
        options = DataOptions(depth=str((tmp_path / file).parent))
        assert distances(open_dataset(tmp_path, options).frames) == [1, 2, 3]


@pytest.mark.parametrize(("background", "is_depth"), [(255, True), (0, False)])
def test_alpha_that_is_clipped_at_the_far_end(tmp_path, background, is_depth):
    alpha = np.full((48, 64), background, np.uint8)
    alpha[5:20, 5:20], alpha[25:40, 30:45], alpha[-1] = 100, 150, 255
    put(tmp_path / "a.png", np.dstack([SCENES[0].image, alpha]))
    dataset = open_dataset(tmp_path)
    assert (dataset.frames[0].load().depth is not None) == is_depth
    assert any("transparency" in note for note in dataset.notes) != is_depth


K = [[60, 0, 31.5], [0, 60, 23.5], [0, 0, 1]]


@pytest.mark.parametrize(
    "document",
    [
        {"focal_length": 60, "principal_point": [31.5, 23.5]},
        {"lens": {"focalLength": {"x": 60, "y": 60}, "principalPoint": {"x": 31.5, "y": 23.5}}},
        {"focal_length_x": 60, "focal_length_y": 60, "center_x": 31.5, "center_y": 23.5},
        {"fu": 60, "fv": 60, "u0": 31.5, "v0": 23.5},
        {"f": 60, "cx": 31.5, "cy": 23.5},
        {"M1": K, "R": np.eye(3).tolist()},
        {"cameraModel": "pinhole", "cameraFocalLength": 18.75, "cameraAperture": [20, 15]}
        | {"renderProductResolution": [64, 48]},
    ],
)
def test_a_pinhole_camera_under_other_keys(document):
    camera = read_camera(document)
    assert (camera.fx, camera.fy, camera.cx, camera.cy) == (60, 60, 31.5, 23.5)


@pytest.mark.parametrize("file", ["camera.json", "intrinsics/1.json"])
@pytest.mark.parametrize(
    "content", ["{", {"exposure": 8}, {"focal_length": 24, "principal_point": [320, 240]}]
)
def test_an_unreadable_file_is_a_warning(tmp_path, file, content):
    write(tmp_path, "images/{n}.png", "depth/{n}.png")
    path = put(tmp_path / file, content)
    dataset = open_dataset(tmp_path)
    assert [(p.severity, p.file) for p in dataset.problems] == [("warning", str(path))]
    assert distances(dataset.frames) == [1, 2, 3]
    with pytest.raises(RgbdetError, match="not readable"):
        open_dataset(tmp_path, DataOptions(camera=str(path))).frames[0].load()


def test_an_unreadable_file_with_a_scale_is_an_error(tmp_path):
    write(tmp_path, "images/{n}.png", "depth/{n}.png")
    put(tmp_path / "camera.json", '{"depth_scale": 0.00025,')
    with pytest.raises(RgbdetError, match=r"camera\.json"):
        open_dataset(tmp_path).frames[0].load()


def test_scannet(tmp_path):
    def matrix(fx, cx, cy):
        return f"{fx} 0 {cx} 0\n0 {fx} {cy} 0\n0 0 1 0\n0 0 0 1\n"

    write(tmp_path, "color/{n}.jpg", "depth/{n}.png")
    put(tmp_path / "intrinsic/intrinsic_color.txt", matrix(60, 31.5, 23.5))
    put(tmp_path / "intrinsic/intrinsic_depth.txt", matrix(30, 15.5, 11.5))
    for name in ("intrinsic/extrinsic_color", "intrinsic/extrinsic_depth", "pose/0", "pose/1"):
        put(tmp_path / f"{name}.txt", matrix(1, 0, 0))
    dataset = open_dataset(tmp_path)
    assert (distances(dataset.frames), list(dataset.problems)) == ([1, 2, 3], [])
    assert dataset.frames[0].load().camera.fx == 60


def test_bop_with_coco_labels_and_for_prediction(tmp_path):
    bop(tmp_path)
    for split in ("train", "val"):
        document = coco_document(split)
        for image in document["images"]:
            image["file_name"] = f"rgb/{image['id']:06d}.png"
        put(tmp_path / f"{split}_real/000001/scene_gt_coco.json", document)
    dataset = open_dataset(tmp_path)
    assert (dataset.format, list(dataset.problems)) == ("coco", [])
    for frames in (dataset.frames, open_source(tmp_path, DepthOptions())):
        for n, (frame, scene) in enumerate(zip(frames, SCENES, strict=True)):
            np.testing.assert_allclose(frame.load().depth.values, scene.millimetres / 1000, 1e-6)
            assert frame.load().camera.fx == 60 + n


def test_labels_of_uploaded_files_find_the_originals(tmp_path):
    pictures(tmp_path / "coco")
    put(tmp_path / "coco/result.json", coco_document(name="images/1/0a1b2c3d-{stem}.png"))
    pictures(tmp_path / "yolo")
    for scene in SCENES:
        put(tmp_path / f"yolo/labels/0a1b2c3d-{scene.stem}.txt", "0 0.5 0.5 0.2 0.2")
    for folder, count in (("coco", 8), ("yolo", 6)):
        frames = open_dataset(tmp_path / folder).frames
        assert sum(len(frame.load().truth) for frame in frames if frame.depth) == count


EXPORTS = {
    "stretch": lambda image: image.resize((80, 80)),
    "crop": lambda image: image.crop((16, 0, 112, 96)),
    "letterbox": lambda image: image.crop((0, -16, 128, 112)),
}


@pytest.mark.parametrize("suffix", ["", "_jpg.rf.0a1b"])
@pytest.mark.parametrize("resize", EXPORTS)
def test_only_a_stretched_export_is_matched(scenes, tmp_path, resize, suffix):
    shutil.copytree(scenes / "depth", tmp_path / "set/depth")
    shutil.copy(scenes / "camera.json", tmp_path / "set")
    for path in sorted(scenes.glob("images/*"))[:4]:
        image = np.asarray(EXPORTS[resize](Image.open(path)))
        file = put(tmp_path / f"set/images/{path.stem}{suffix}.png", image)
    fx = json.loads((scenes / "camera.json").read_text())["fx"]
    for frame in (open_dataset(tmp_path / "set").frames[0], *open_source(file, DepthOptions())):
        if resize == "stretch":
            camera = frame.load().depth.camera
            assert (camera.fx, camera.fy) == pytest.approx((fx * 80 / 128, fx * 80 / 96))
        else:
            with pytest.raises(RgbdetError, match="Roboflow" if suffix else "another shape"):
                frame.load()


@pytest.mark.parametrize("tool", NAMES)
def test_prediction_on_one_file(tmp_path, tool):
    write(tmp_path, *NAMES[tool])
    assert distances(open_source(tmp_path / NAMES[tool][0].format(n=1), DepthOptions())) == [2]


def test_prediction_ignores_another_projects_files(tmp_path):
    write(tmp_path / "my_images", "rgb/{n}.png", "depth/{n}.png")
    write(tmp_path / "old_depth", "rgb/{n}.png", "depth/{n}.png")
    assert distances(open_source(tmp_path / "my_images", DepthOptions())) == [1, 2, 3]
