"""Composed scenes: their geometry, their labels, and that every arm sees the same images."""

import json
from dataclasses import replace

import numpy as np
import pytest

from rgbdet.config.options import DataOptions, Recipe, Selection
from rgbdet.config.presets import Shape, choose_recipe, scale_to_data
from rgbdet.data.augmentation.canvas import Canvas, Instance, tight_box
from rgbdet.data.augmentation.cutouts import cutouts
from rgbdet.data.augmentation.paste import compose
from rgbdet.data.augmentation.silhouettes import silhouette
from rgbdet.data.augmentation.viewpoint import random_view
from rgbdet.data.dataset import open_dataset
from rgbdet.data.loading.preprocess import Preprocessor
from rgbdet.data.training_data import prepare
from rgbdet.depth.fitted_encoder import Encoder
from rgbdet.depth.planes import Plane, pixel_rays, support_plane
from rgbdet.structures import Camera, DepthMap
from rgbdet.training.data_loader import SampleKey
from rgbdet.training.depth_sources import with_borrowed_depth
from rgbdet.training.detection_set import DetectionSet

SIZE = 180, 240
TABLE = Plane(np.float32([0, -0.8, -0.6]), 0.5)
BOX = np.array([100.0, 70, 130, 110])


def table_with_a_card(box=BOX):
    """A red card that faces the camera and stands on a grey table."""
    depth = DepthMap(np.ones(SIZE, np.float32), camera=Camera.typical(SIZE))
    values, (left, top, right, bottom) = TABLE.depths(pixel_rays(depth)), box.astype(int)
    mask = np.zeros(SIZE, bool)
    mask[top:bottom, left:right] = True
    values[mask] = values[bottom, left]
    image = np.where(mask[..., None], [200, 30, 30], 120).astype(np.uint8)
    depth = replace(depth, values=values.astype(np.float32))
    return Canvas(image, depth, depth, [Instance(0, mask)])


def test_the_table_is_found():
    plane = support_plane(table_with_a_card().sensor, BOX[None])
    assert plane.normal == pytest.approx(TABLE.normal, abs=0.01)
    assert plane.offset == pytest.approx(TABLE.offset, abs=0.01)
    noise = np.random.default_rng(0).uniform(0.5, 3, SIZE).astype(np.float32)
    assert support_plane(DepthMap(noise), BOX[None]) is None


@pytest.mark.parametrize("with_depth", [True, False])
def test_a_loose_box_gives_the_objects_pixels(with_depth):
    canvas, loose = table_with_a_card(), BOX + np.array([-4, -4, 4, 4])
    sensor, plane = (canvas.sensor, TABLE) if with_depth else (None, None)
    found, true = silhouette(canvas.image, sensor, plane, loose), canvas.instances[0].mask
    assert (found & true).sum() / (found | true).sum() > 0.9


def test_pasted_objects_keep_their_true_size_and_stand_on_the_table():
    canvas, whole = table_with_a_card(), 0
    bank = list(cutouts(canvas, TABLE))
    area = canvas.instances[0].mask.sum() * np.median(canvas.depth.values[70:110, 100:130]) ** 2
    for seed in range(12):
        scene = compose(canvas, TABLE, bank, 0, np.random.default_rng(seed))
        heights = TABLE.heights(pixel_rays(scene.depth) * scene.depth.values[..., None])
        assert heights.min() > -0.005
        assert np.sum([i.mask for i in scene.instances], 0).max() == 1
        for instance in scene.instances:
            assert instance.box == pytest.approx(tight_box(instance.mask))
            red, green, _ = np.median(scene.image[instance.mask], 0)
            assert red > 1.5 * green
            if instance.visible > 0.97 and heights[instance.mask].min() < 0.01:
                metres = np.median(scene.depth.values[instance.mask])
                assert instance.mask.sum() * metres**2 == pytest.approx(area, rel=0.25)
                whole += 1
    assert whole > 15


def test_the_nearer_object_hides_the_farther():
    canvas = table_with_a_card()
    bank, hidden = list(cutouts(canvas, TABLE)), 0
    for seed in range(12):
        scene = compose(canvas, TABLE, bank, 0, np.random.default_rng(seed))
        assert (scene.depth.values <= canvas.depth.values + 1e-4).all()
        hidden += scene.instances[0].visible < 0.9
    assert 0 < hidden < 12


def test_an_object_cut_by_the_frame_or_hidden_is_not_pasted():
    assert not list(cutouts(table_with_a_card(np.array([0.0, 70, 30, 110])), TABLE))
    canvas = table_with_a_card()
    canvas.sensor.values[60:120, 130:150] = canvas.sensor.values[55:70, 90:150] = 0.4
    assert not list(cutouts(canvas, TABLE))


def test_a_view_moves_depth_and_labels_with_the_image_and_blends_no_edge():
    canvas = table_with_a_card()
    canvas.depth.values[:20] = 0
    for seed in range(8):
        view = random_view(canvas, (144, 192), np.random.default_rng(seed))
        (instance,) = view.instances
        red = view.image[..., 0].astype(int) - view.image[..., 1] > 85
        assert (red & instance.mask).sum() / (red | instance.mask).sum() > 0.95
        values = view.depth.values
        assert values[values > 0].min() > 0.2
        assert np.ptp(np.quantile(values[instance.mask], (0.15, 0.85))) < 0.1 * values.max()


def training_set(data, with_depth=True):
    encoder = Encoder("surface", "metres", (0.5, 2.0)) if with_depth else None
    recipe = Recipe(views=24, compose=1.0, depth_dropout=0, depth_faults=0)
    return DetectionSet(data, data.train, Preprocessor(96, 256, encoder), recipe)


def prepared(folder, **options):
    return prepare(open_dataset(folder, DataOptions(**options)), DataOptions(), Selection())


def views(own):
    return [own.load(SampleKey(row, False, row)) for row in range(len(own.frames), len(own))]


def test_all_arms_train_on_the_same_images_and_the_control_on_other_depth(scenes):
    data = prepared(scenes)
    arms = training_set(data), training_set(data, False), training_set(with_borrowed_depth(data))
    for ours, rgb, control in zip(*map(views, arms), strict=True):
        for other in (rgb, control):
            assert (ours.image == other.image).all()
            assert ours.target.boxes.tolist() == other.target.boxes.tolist()
        assert rgb.depth is None
        assert np.abs(ours.depth - control.depth).mean() > 0.05


def test_a_cached_view_is_the_computed_one(scenes):
    own = training_set(prepared(scenes))
    fresh, cached = (get(own.frames[3], 19) for get in (own.views.view, own.views.cached_view))
    assert (fresh.image == cached.image).all()
    assert (fresh.depth.values == cached.depth.values).all()
    assert fresh.depth.camera == cached.depth.camera
    assert (np.asarray(fresh.truth.masks) == np.asarray(cached.truth.masks)).all()


def test_no_scored_object_is_pasted(data):
    document = json.loads((data / "train.json").read_text())
    for row in document["annotations"]:
        row["category_id"] = 1
    (data / "train.json").write_text(json.dumps(document))
    labels = {int(n) for view in views(training_set(prepared(data))) for n in view.target.labels}
    assert labels == {0}


@pytest.mark.parametrize("depth", [None, "none"])
def test_scenes_are_composed_from_boxes_alone_and_without_depth(data, depth):
    for name in ("train.json", "val.json"):
        document = json.loads((data / name).read_text())
        for row in document["annotations"]:
            del row["segmentation"]
        (data / name).write_text(json.dumps(document))
    own = training_set(prepared(data, depth=depth))
    targets = [view.target for view in views(own)]
    usual = np.mean([len(frame.truth) for frame in own.frames])
    assert np.mean([len(target.boxes) for target in targets]) > usual + 2
    assert not any(target.has_mask.any() for target in targets)


def test_augmentation_fades_out_on_large_or_varied_sets():
    def scaled(frames, variety, **given):
        return scale_to_data(choose_recipe(given, False), Shape(frames, 480, variety=variety))

    assert scaled(50, 0.3).views == scaled(250, 0.3).views > scaled(300, 0.9).views > 0
    assert (scaled(800, 0.3).views, scaled(800, 0.3).compose) == (0, 0)
    assert scaled(50, 0.3).steps > scaled(50, 0.3, views=0).steps
    assert scaled(50, 0.3, preset="full").compose > 0
    assert scaled(50, 0.3, detector="solov2").compose == 0.9
    assert scaled(800, 0.3, detector="solov2").views == 0
