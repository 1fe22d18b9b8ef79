"""Encodings, and depth's way into a batch."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import rgbdet
from rgbdet import Camera, DepthMap, RgbdetError
from rgbdet.data.dataset import open_dataset
from rgbdet.data.loading.preprocess import Preprocessor
from rgbdet.depth.encodings import ENCODINGS
from rgbdet.depth.fitted_encoder import Encoder

SIZE = 120, 160
CAMERA = Camera.typical(SIZE)


def room(pitch=0.25, height=1.4, wall=4.0):
    """A floor and a wall, seen by a camera that looks down by `pitch`. Gives where the floor is."""
    y = (np.indices(SIZE)[0] - CAMERA.cy) / CAMERA.fy
    down, ahead = y * np.cos(pitch) + np.sin(pitch), np.cos(pitch) - y * np.sin(pitch)
    to_floor = height / down.clip(1e-6)
    return DepthMap(
        np.minimum(to_floor, wall / ahead).astype(np.float32), camera=CAMERA
    ), to_floor < wall / ahead


def test_hha_of_a_known_room():
    depth, floor = room()
    hha = rgbdet.encode(depth, "hha").astype(int)
    inside = [cv2.erode(part.astype(np.uint8), np.ones((5, 5))) > 0 for part in (floor, ~floor)]
    np.testing.assert_allclose(hha[..., 0], 310 / depth.values, atol=0.51)
    assert hha[inside[0], 1].max() <= 1
    np.testing.assert_allclose(hha[inside[0], 2], 38, atol=1)
    np.testing.assert_allclose(hha[inside[1], 2], 128, atol=1)


def test_holes_stay_zero_and_harm_no_neighbour():
    depth, _ = room()
    holes = np.random.default_rng(0).random(SIZE) < 0.1
    whole, holed = (
        rgbdet.encode(d, "hha").astype(int)
        for d in (depth, replace(depth, values=depth.values * ~holes))
    )
    assert not holed[holes].any()
    assert (np.abs(whole - holed)[~holes] <= 1).mean() > 0.98


def test_the_arithmetic_of_exports_and_gpus_equals_the_cpus(monkeypatch):
    depth, _ = room()
    holes = np.random.default_rng(0).random(SIZE) < np.linspace(0, 1, SIZE[1])
    maps, encoder = (
        [depth, replace(depth, values=depth.values * ~holes)],
        Encoder("surface", "metres", (1, 5)),
    )
    on_cpu = encoder.batch_levels(maps)
    monkeypatch.setattr(torch.jit, "is_tracing", lambda: True)
    torch.testing.assert_close(encoder.batch_levels(maps), on_cpu, atol=0.1, rtol=0)


def test_hha_equals_matlab(shared):
    folder = shared / "samples/hha"
    depth = rgbdet.read_depth(folder / "depth.png", unit=0.0001, camera=folder / "camera.json")
    matlab = np.asarray(Image.open(folder / "matlab_hha.png")).astype(int)
    assert (np.abs(rgbdet.encode(depth, "hha") - matlab) <= 1).mean() >= 0.995


@pytest.mark.parametrize(
    ("scale", "words"), [(0.15, "nearer than"), (12, "farther than"), (1, None)]
)
def test_hha_says_when_it_saturates(capsys, scale, words):
    depth, _ = room()
    rgbdet.encode(replace(depth, values=depth.values * scale), "hha")
    said = capsys.readouterr().err
    assert words in said if words else not said


def test_hha_of_a_sensor_needs_a_camera():
    with pytest.raises(RgbdetError, match="metres and the camera"):
        rgbdet.encode(replace(room()[0], camera=None), "hha")


def test_hha_of_relative_depth_ignores_its_scale():
    depth = replace(room()[0], kind="relative")
    scaled = replace(depth, values=depth.values * 64)
    np.testing.assert_allclose(
        *(rgbdet.encode(d, "hha").astype(int) for d in (depth, scaled)), atol=1
    )


def test_surface_is_the_same_at_any_scale():
    depth, _ = room()
    table_top = replace(depth, values=depth.values / 10)
    np.testing.assert_allclose(
        rgbdet.encode(table_top, "surface"), rgbdet.encode(depth, "surface"), atol=1
    )


def test_gray_and_jet_follow_the_given_range():
    depth = DepthMap(np.float32([[0, 1, 2, 6, 9]]))
    assert rgbdet.encode(depth, "gray", (1, 6)).tolist() == [[0, 0, 51, 255, 255]]
    assert rgbdet.encode(depth, "jet", (1, 6))[0, [0, 1, 3]].tolist() == [
        [0, 0, 0],
        [0, 0, 128],
        [128, 0, 0],
    ]


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_batch_equals_its_frames(name, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    maps = [room()[0], room(0.4, 1.1, 3)[0], DepthMap(np.zeros(SIZE, np.float32), camera=CAMERA)]
    encoder = Encoder(name, "metres", (1, 5))
    together = encoder.batch_levels(maps, device=torch.device(device)).permute(0, 2, 3, 1).cpu()
    assert together.shape == (3, *SIZE, ENCODINGS[name].channels)
    assert np.isclose(together, [encoder.levels(depth) for depth in maps], atol=1).mean() > 0.999


@pytest.mark.parametrize("size", [64, 96, 176])
def test_holes_stay_holes_and_all_parts_mirror_together(scenes, size):
    sample = next(frame for frame in open_dataset(scenes).frames if frame.truth).load()
    values = np.where(np.asarray(sample.truth.masks)[0], np.float32(0), np.float32(2))
    preprocessor = Preprocessor(size, 1000, Encoder("gray", "metres", (1, 2)))
    view = preprocessor.view(replace(sample, depth=DepthMap(values)), mirror=True, labelled=True)
    assert np.unique(view.depth.reshape(-1, 2), axis=0).tolist() == [[0, 0], [255, 1]]
    np.testing.assert_array_equal(view.depth[..., 1] == 0, view.target.masks[0])
    ys, xs = np.nonzero(view.target.masks[0].numpy())
    extent = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
    np.testing.assert_allclose(view.target.boxes[0], extent, atol=1.5)
    np.testing.assert_array_equal(view.image, preprocessor.view(sample).image[:, ::-1])


@pytest.mark.parametrize("source", [".", "depth", "depth/0003.png"])
def test_depth_encode_writes_what_encode_gives(scenes, shell, source):
    code, result, _ = shell("depth", "encode", scenes / source, "--json", encoding="hha", out="hha")
    assert (code, result["frames"]) == (0, 1 if source.endswith("png") else 26)
    depth = rgbdet.read_depth(scenes / "depth/0003.png", camera=scenes / "camera.json")
    written = Image.open("hha/images/0003.png" if source == "." else "hha/0003.png")
    np.testing.assert_array_equal(written, rgbdet.encode(depth, "hha"))


def test_the_range_comes_from_the_training_split_and_is_stored(data, quick):
    Image.fromarray(np.full((96, 128), 3000, np.uint16)).save(data / "depth/0020.png")
    spans = [rgbdet.read_depth(data / f"depth/{n:04d}.png").span for n in range(1, 17)]
    expected = [min(near for near, _ in spans), max(far for _, far in spans)]
    assert rgbdet.encode_folder(data, encoding="gray")["range"] == expected
    assert (
        list(rgbdet.load(rgbdet.train(data, encoding="jet", **quick).folder).run.encoder.span)
        == expected
    )


def test_depth_encode_finds_any_intrinsics_above_a_depth_folder(data):
    (data / "camera.json").rename(data / "d435_intrinsics.json")
    assert rgbdet.encode_folder(data / "depth/0003.png", encoding="hha")["frames"] == 1
