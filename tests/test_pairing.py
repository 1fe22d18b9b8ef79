"""Finding each image's depth and camera."""

import numpy as np
import pytest
from layouts import SCENES, put

from rgbdet import RgbdetError
from rgbdet.config.options import DataOptions, DepthOptions
from rgbdet.data.dataset import open_dataset
from rgbdet.data.inputs.stills import open_source


def write(root, image, depth, count=3):
    """Frame n is n + 1 metres away."""
    for n in range(count):
        put(root / image.format(n=n), SCENES[n].image)
        path = put(root / depth.format(n=n), "")
        stored = np.full((24, 32), 1000 * (n + 1), np.uint16)
        np.save(path, stored) if path.suffix == ".npy" else put(path, stored)


def distances(frames):
    return [frame.depth and round(frame.load().depth.median, 3) for frame in frames]


LAYOUTS = [
    ("images/{n}.jpg", "depth/{n}.png"),
    ("images/{n}.png", "images/depth/{n}.png"),
    ("RGB/{n}.JPG", "Depth_Maps/{n}.PNG"),
    ("x{n}.jpg", "x{n}_depth.png"),
    ("x{n}.color.jpg", "x{n}.depth.png"),
    ("rgb_1{n}.png", "depth_1{n}.png"),
    ("rgb/rgb1{n}.png", "depth/depth1{n}.npy"),
    ("color/{n}.png", "aligned_depth_to_color/{n}.png"),
    ("images/img_{n}.png", "depth/img_{n}.png"),
    ("images/val/{n}.jpg", "depth/{n}.png"),
    ("take{n}/color.png", "take{n}/depth.png"),
    ("take{n}/rgb/0.png", "take{n}/depth/0.png"),
    ("take{n}_rgb/0.png", "take{n}_depth/0.png"),
    ("depth_study/images/{n}.png", "depth_study/depth/{n}.png"),
    ("x{n}.jpg", "x{n}.npy"),
    ("rgb/1305031102.{n}75304.png", "depth/1305031102.{n}60407.png"),
    ("rgb/1305031102{n}75304000.png", "depth/1305031102{n}81000000.png"),
]


@pytest.mark.parametrize(("image", "depth"), LAYOUTS)
def test_usual_layouts(tmp_path, image, depth):
    write(root := tmp_path / "set", image, depth)
    dataset = open_dataset(root)
    assert (distances(dataset.frames), list(dataset.problems)) == ([1, 2, 3], [])
    assert distances(open_source(root, DepthOptions())) == [1, 2, 3]
    assert distances(open_source(root / image.format(n=1), DepthOptions())) == [2]


@pytest.mark.parametrize("other", ["depth/1.npy", "images/1_depth.png", "depth_raw/1.png"])
def test_two_candidates_are_named_and_neither_is_taken(tmp_path, other):
    write(tmp_path, "images/{n}.jpg", "depth/{n}.png")
    write(tmp_path, "images/1.jpg", other, 1)
    dataset = open_dataset(tmp_path)
    (problem,) = dataset.problems.errors
    assert "depth/1.png" in problem.cause
    assert other in problem.cause
    assert distances(dataset.frames) == [1, None, 3]


def test_a_depth_folder_beside_each_split(tmp_path):
    write(tmp_path, "take{n}/0.jpg", "take{n}_depth/0.png")
    assert distances(open_dataset(tmp_path).frames) == [1, 2, 3]


def test_the_depth_option_settles_it(tmp_path):
    write(tmp_path, "images/{n}.jpg", "depth_raw/{n}.png")
    write(tmp_path, "images/{n}.jpg", "depth_filled/{n}.png", 2)
    options = DataOptions(depth=str(tmp_path / "depth_filled"), depth_unit="cm")
    assert distances(open_dataset(tmp_path, options).frames) == [10, 20, None]
    assert distances(open_dataset(tmp_path, DataOptions(depth="none")).frames) == [None] * 3


def test_one_file_for_two_images_is_refused(tmp_path):
    write(tmp_path, "images/a/{n}.jpg", "depth/{n}.png", 1)
    write(tmp_path, "images/b/{n}.jpg", "depth/{n}.png", 1)
    with pytest.raises(RgbdetError, match="could be its depth or that of"):
        open_dataset(tmp_path).problems.raise_or_warn()


def test_depth_is_never_borrowed_from_another_recording(tmp_path):
    write(tmp_path, "a/rgb/{n}.png", "a/depth/{n}.png", 2)
    write(tmp_path, "b/rgb/{n}.png", "b/depth/{n}.png", 2)
    (tmp_path / "a/depth/1.png").unlink()
    (tmp_path / "b/rgb/1.png").unlink()
    assert distances(open_dataset(tmp_path).frames) == [1, None, 1]


def test_depth_that_fits_no_image_is_not_dropped_silently(tmp_path):
    write(tmp_path, "images/a{n}.jpg", "depth/b1{n}.png")
    with pytest.raises(RgbdetError, match="--depth none"):
        open_dataset(tmp_path).problems.raise_or_warn()


def test_depth_of_a_kind_that_is_not_read_is_named(tmp_path):
    put(tmp_path / "images/1.jpg", SCENES[0].image)
    put(tmp_path / "depth/1.bin", "....")
    with pytest.raises(RgbdetError, match=r"1\.bin: this kind of file is not read"):
        open_dataset(tmp_path).frames[0].load()


def test_previews_are_not_depth(tmp_path):
    write(tmp_path, "x{n}.jpg", "x{n}_depth.png")
    put(tmp_path / "x0_depth_colormap.png", SCENES[0].image)
    assert distances(open_dataset(tmp_path).frames) == [1, 2, 3]


def test_tum_has_its_own_unit_and_distant_times_do_not_pair(tmp_path):
    write(tmp_path, "rgb/1305031102.{n}75304.png", "depth/1305031102.{n}60407.png")
    put(tmp_path / "rgb/1305031109.000000.png", SCENES[3].image)
    put(tmp_path / "rgb.txt", "# color images")
    put(tmp_path / "depth.txt", "# depth maps")
    assert distances(open_dataset(tmp_path).frames) == [0.2, 0.4, 0.6, None]


def test_depth_of_another_shape_is_named(tmp_path):
    write(tmp_path, "x{n}.jpg", "x{n}_depth.png", 1)
    put(tmp_path / "x0_depth.png", np.full((32, 32), 900, np.uint16))
    with pytest.raises(RgbdetError, match=r"x0_depth\.png.*32x32.*64x48.*Register"):
        open_dataset(tmp_path).frames[0].load()


@pytest.mark.parametrize(
    ("image", "camera", "focals"),
    [
        ("images/{n}.jpg", "camera.json", [70, 70, 70]),
        ("images/{n}.jpg", "d435_intrinsics.json", [70, 70, 70]),
        ("images/{n}.jpg", "calib/camera_info.json", [70, 70, 70]),
        ("images/{n}.jpg", "intrinsics/{n}.json", [50, 60, 70]),
        ("images/{n}.jpg", "images/{n}_camera.json", [50, 60, 70]),
        ("take{n}/images/0.jpg", "take{n}/camera.json", [50, 60, 70]),
    ],
)
def test_cameras_for_the_set_or_each_frame(tmp_path, image, camera, focals):
    write(tmp_path, image, image.replace("images", "depth").replace("jpg", "png"))
    for n in range(3):
        put(tmp_path / camera.format(n=n), {"fx": 50 + 10 * n, "fy": 50, "cx": 31.5, "cy": 23.5})
    # Depth is at half size, and so is its camera.
    assert [2 * frame.load().depth.camera.fx for frame in open_dataset(tmp_path).frames] == focals
