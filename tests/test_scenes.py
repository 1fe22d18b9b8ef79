"""The defaults on scenes unlike rooms, from 50 frames. They download DINOv2, and take minutes."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rgbdet
from rgbdet.data import synthetic

pytestmark = pytest.mark.slow
render = synthetic.render


def table_top(random, size):
    image, depth, objects = render(random, size)
    return image, depth * 0.3, objects


def street(random, size):
    """15 to 50 m away, with depth on every other row, as from a laser."""
    image, depth, objects = render(random, size)
    depth[::2] = 0
    return image, depth * 25, objects


def small_objects(random, size):
    image, depth, objects = render(random, (144, 192))
    top, left = random.integers(np.subtract(size, (144, 192)))
    margins = (top, size[0] - top - 144), (left, size[1] - left - 192)
    masks = [(label, np.pad(mask, margins)) for label, mask in objects]
    return np.pad(image, (*margins, (0, 0)), "edge"), np.pad(depth, margins, "edge"), masks


# Colour alone cannot tell the solids from the pictures of them, and stays under 65 AP50.
@pytest.mark.parametrize(
    ("scene", "size", "change", "least"),
    [
        (table_top, (192, 256), "no intrinsics", 75),
        (street, (192, 400), "", 75),
        (render, (192, 256), "relative", 75),
        (render, (192, 256), "no depth", 40),
        (small_objects, (1080, 1920), "", 75),
    ],
)
def test_the_defaults_learn(monkeypatch, scene, size, change, least):
    monkeypatch.setattr(synthetic, "render", scene)
    data = synthetic.write_synthetic(Path("data"), 50, 30, size)
    for path in data.glob("depth/*") if change == "relative" else ():
        values = np.asarray(Image.open(path), float)
        Image.fromarray(np.uint8(255 * values / values.max())).save(path)
    options = {"no intrinsics": {"camera": "none"}, "no depth": {"depth": "none"}}.get(change, {})
    scores = rgbdet.train(data, preset="quick", **options).metrics["box"]
    print(f"{scene.__name__} {change}: box AP {scores['AP']:.1f}, AP50 {scores['AP50']:.1f}")
    assert scores["AP50"] > least
