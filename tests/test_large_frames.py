"""Frames far larger than the network's input are shrunk once. Here, small ones count as large."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import rgbdet
from rgbdet.data.checks.frame_stats import examine
from rgbdet.data.checks.problems import Problems
from rgbdet.data.dataset import open_dataset
from rgbdet.data.frames.images import ImageFile
from rgbdet.data.loading import downscaled
from rgbdet.depth.geometry import rays
from rgbdet.draw.overlays import draw_detections
from rgbdet.structures import Category, Masks


@pytest.fixture
def low_limits(monkeypatch, tmp_path):
    monkeypatch.setenv("RGBDET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("rgbdet.training.plan.DEPTH_SHORT_SIDE", 48)
    monkeypatch.setattr(downscaled, "LARGE", 1000)


@pytest.mark.parametrize(("train", "size"), [("train", 64), ("train_depth", 32)])
def test_copies_save_decoding_and_change_nothing(
    scenes, quick, low_limits, monkeypatch, train, size
):
    options, reads, read = quick | {"size": size, "steps": 24}, Counter(), ImageFile.read
    options |= {"views": 0} if train == "train" else {}
    monkeypatch.setattr(ImageFile, "read", lambda own: reads.update([own.path]) or read(own))
    getattr(rgbdet, train)(scenes, "copies", **options)
    assert rgbdet.cache()["parts"]["frames"]["entries"] == 2 * 16
    assert max(reads.values()) <= 4  # In six epochs.
    monkeypatch.setattr(downscaled, "LARGE", 1e9)
    getattr(rgbdet, train)(scenes, "whole", **options)
    first, second = (Path(run, "model.safetensors").read_bytes() for run in ("copies", "whole"))
    assert first == second


def test_a_file_that_changes_after_its_check_leaves_no_wrong_copy(data, low_limits):
    frame = open_dataset(data).frames[0]
    stats, stored = examine(frame, Problems())[1], frame.image.path.read_bytes()
    Image.new("RGB", (128, 96)).save(frame.image.path)
    os.utime(frame.image.path, (1, 1))  # The next write may fall in the same tick of the clock.
    assert not downscaled.downscaled_image(frame, stats, (48, 64)).any()
    frame.image.path.write_bytes(stored)
    assert downscaled.downscaled_image(frame, stats, (48, 64)).mean() > 50


def test_shrunk_depth_keeps_its_holes_and_its_place_in_space():
    camera = rgbdet.Camera(900, 910, 655, 350, (720, 1280))

    def wall(camera):  # The plane z = 2 + x / 2 - y / 4.
        x, y = rays([camera], torch.zeros(1, *camera.size))
        return (2 / (1 - x / 2 + y / 4))[0].numpy()

    values = wall(camera)
    values[100:300, 200:500] = 0
    small = rgbdet.DepthMap(values, camera=camera).within(240)
    assert small.size == (240, 427)
    assert small.known.mean() == pytest.approx(np.mean(values > 0), abs=0.002)
    assert small.values[small.known] == pytest.approx(wall(small.camera)[small.known], rel=1e-3)


def test_finer_depth_gives_the_same_object_at_the_same_place(model, scenes):
    image, depth = scenes / "images/0020.jpg", rgbdet.read_depth(scenes / "depth/0020.png")
    camera = scenes / "camera.json"
    usual = model.predict(image, depth, camera=camera)[:1]
    large = model.predict(image, depth.values.repeat(8, 0).repeat(8, 1), camera=camera)[:1]
    assert model.run.encoder.short_side < 8 * 96
    assert large.boxes == pytest.approx(usual.boxes, abs=3)
    assert large.positions == pytest.approx(usual.positions, abs=0.02)


@pytest.mark.parametrize("size", [(60, 80), (7, 9), (45, 61), (333, 444)])
def test_a_masks_crop_holds_all_of_it_and_is_drawn_there(size):
    pixels = np.zeros((3, 60, 80), bool)
    pixels[0, :9, 70:] = pixels[1, 30:, 11:43] = True
    pixels[1, 40:50, 20:30] = False
    masks = Masks.from_pixels(pixels, (60, 80))
    for (window, crop), whole in zip(masks.cropped(size), masks.resized(size), strict=True):
        assert (crop == whole[window]).all()
        assert crop.sum() == whole.sum()
    found = rgbdet.Detections(np.zeros((3, 4)), np.zeros(3, int), np.ones(3), (Category(1, ""),))
    plain, tinted = (
        draw_detections(np.zeros((60, 80, 3), np.uint8), own, size, scores=False)
        for own in (found, replace(found, masks=masks))
    )
    assert ((plain != tinted).any(2) == np.any([*masks.resized(size)], 0))[~plain.any(2)].all()


def test_patches_are_the_same_masks_as_their_pixels():
    patch = np.random.default_rng(0).random((20, 30)) > 0.5
    corners = [(5, 7), (-4, 60), (50, -9), (70, 90), (-30, 0)]
    padded = np.zeros((len(corners), 260, 280), bool)
    for mask, (top, left) in zip(padded, corners, strict=True):
        mask[100 + top : 120 + top, 100 + left : 130 + left] = patch
    whole = Masks.from_pixels(padded[:, 100:160, 100:180], (60, 80))
    masks = Masks.from_patches([(corner, patch) for corner in corners], (60, 80))
    assert (np.asarray(masks) == np.asarray(whole)).all()
    assert (masks.boxes() == whole.boxes()).all()
    assert list(masks.compressed().segments) == [whole.rle(n) for n in range(len(whole))]


@pytest.mark.parametrize("holes", [0, 0.01, 0.6, 0.999])
def test_the_median_is_that_of_evenly_spread_known_pixels(holes):
    values, uniform = np.random.default_rng(0).random((2, 150, 200), np.float32)
    known = values[uniform >= holes]
    expected = np.quantile(known[:: known.size // 2000 + 1], 0.5, method="higher")
    assert rgbdet.DepthMap(values * (uniform >= holes)).median == expected
