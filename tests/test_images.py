"""RGB images in every mode, and turned by their EXIF data."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from layouts import SCENES, coco_document, put
from PIL import Image, ImageOps

from rgbdet import RgbdetError, read_depth
from rgbdet.data.dataset import open_dataset
from rgbdet.data.frames.frame import Frame
from rgbdet.data.frames.images import ImageFile, as_rgb

SCENE = SCENES[0]


def load(path):
    return Frame(0, path.name, ImageFile(path)).load().image


def save_turned(path, upright, orientation):
    """Store pixels so that a viewer shows `upright`. Gives a function that turns others alike."""
    undo = {6: 8, 8: 6}.get(orientation, orientation)

    def stored(array, code=undo):
        picture = Image.fromarray(array)
        picture.getexif()[274] = code
        return np.asarray(ImageOps.exif_transpose(picture))

    exif = Image.Exif()
    exif[274] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(stored(upright)).save(path, exif=exif)
    return stored


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("L", "png"),
        ("LA", "png"),
        ("P", "png"),
        ("RGBA", "png"),
        ("CMYK", "tif"),
        ("RGB", "tif"),
        ("P", "bmp"),
        ("CMYK", "jpg"),
    ],
)
def test_modes(tmp_path, mode, suffix):
    picture = Image.fromarray(SCENE.image).convert(mode)
    picture.save(path := tmp_path / f"x.{suffix}", **{"quality": 100} if suffix == "jpg" else {})
    np.testing.assert_allclose(load(path), picture.convert("RGB"), atol=3)
    assert ImageFile(path).size() == (48, 64)


@pytest.mark.parametrize("scale", [1, 257])
def test_sixteen_bit_colour(tmp_path, scale):
    imagecodecs.imwrite(path := tmp_path / "x.png", SCENE.image.astype(np.uint16) * scale)
    np.testing.assert_array_equal(load(path), SCENE.image)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation):
    save_turned(path := tmp_path / "x.png", SCENE.image, orientation)
    np.testing.assert_array_equal(load(path), SCENE.image)
    assert ImageFile(path).size() == (48, 64)


def first_frame_only(root):
    document = coco_document()
    put(root / "a.json", document | {"images": document["images"][:1], "annotations": []})


def test_depth_and_camera_that_lie_as_the_sensor_did_are_turned_too(tmp_path):
    stored = save_turned(tmp_path / "images/shot_0.png", SCENE.image, 6)
    put(tmp_path / "depth/shot_0.png", stored(SCENE.millimetres))
    put(
        tmp_path / "camera.json",
        {"width": 48, "height": 64, "fx": 50, "fy": 60, "cx": 20, "cy": 30},
    )
    first_frame_only(tmp_path)
    depth = open_dataset(tmp_path).frames[0].load().depth
    np.testing.assert_allclose(depth.values, SCENE.millimetres / 1000, atol=1e-5)
    assert (depth.camera.fx, depth.camera.cx, depth.camera.cy) == (60, 33, 20)


def test_labels_drawn_on_the_stored_pixels_keep_them(tmp_path):
    save_turned(tmp_path / "shot_0.png", np.rot90(SCENE.image, -1), 6)
    first_frame_only(tmp_path)
    np.testing.assert_array_equal(open_dataset(tmp_path).frames[0].load().image, SCENE.image)


@pytest.mark.parametrize("kind", ["png", "tif", "float tif", "planar tif"])
def test_depth_as_the_fourth_channel(tmp_path, kind):
    both = np.dstack([SCENE.image, SCENE.millimetres])
    path = tmp_path / f"x.{kind[-3:]}"
    if kind == "png":
        imagecodecs.imwrite(path, both)
    elif kind == "float tif":
        tifffile.imwrite(path, (both / [255, 255, 255, 1000]).astype(np.float32), photometric="rgb")
    elif kind == "planar tif":
        tifffile.imwrite(
            path, np.moveaxis(both, 2, 0), photometric="minisblack", planarconfig="separate"
        )
    else:
        tifffile.imwrite(path, both, photometric="rgb", compression="lzw")
    sample = open_dataset(tmp_path).frames[0].load()
    np.testing.assert_array_equal(sample.image, SCENE.image)
    for depth in (sample.depth, read_depth(path)):
        np.testing.assert_allclose(depth.values, SCENE.millimetres / 1000, atol=1e-5)


def test_transparency_is_not_depth(tmp_path):
    put(tmp_path / "x.png", np.dstack([SCENE.image, next(SCENE.masks()) * np.uint8(255)]))
    assert open_dataset(tmp_path).frames[0].load().depth is None


@pytest.mark.parametrize("read", [load, read_depth])
@pytest.mark.parametrize("side", [9_200, 60_000])
def test_huge_pictures_are_refused_by_their_header(tmp_path, read, side):
    data = bytearray(put(tmp_path / "x.png", SCENE.millimetres).read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "x.png").write_bytes(data)
    with pytest.raises(RgbdetError, match=r"x\.png.*limit"):
        read(tmp_path / "x.png")


@pytest.mark.parametrize(("white", "peak"), [(1, 1.02), (1, 40), (1, np.inf), (255, 260)])
def test_floats_that_overshoot_white(tmp_path, white, peak):
    values = (SCENE.image / 255 * white).astype(np.float32)
    values[0, 0] = peak
    tifffile.imwrite(path := tmp_path / "x.tif", values, photometric="rgb")
    expected = SCENE.image.copy()
    expected[0, 0] = 255
    np.testing.assert_array_equal(load(path), expected)


def test_pillow_floats_are_scaled_and_normalised_arrays_refused():
    grey = SCENE.image[..., 0]
    np.testing.assert_array_equal(as_rgb(Image.fromarray(grey / np.float32(255)))[..., 1], grey)
    with pytest.raises(RgbdetError, match="normalisation"):
        as_rgb((SCENE.image / 255 - 0.45) / 0.22)
