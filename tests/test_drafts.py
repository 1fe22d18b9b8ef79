"""Drafts for labelling tools, and their way back through the readers."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from rgbdet.data.dataset import open_dataset
from rgbdet.inference.predictor import Prediction
from rgbdet.inference.writers import WRITERS, FrameResult, OutputSpec
from rgbdet.inference.writers.labelstudio import brush_rle
from rgbdet.structures import Category, Masks

SIZE = 150, 200
CLASSES = Category(3, 'cup & "mug" <1>'), Category(7, "şişe"), Category(9, "unused")
NAMES = "rec3fa9c2d1-000004.png", "day 2/a&b #1%20.png", "empty.png"


def predictions(with_masks):
    masks = np.zeros((3, *SIZE), bool)
    masks[0, :40, :50], masks[0, 10:20, 10:20], masks[0, 60:70, 80:90] = True, False, True
    masks[1, 120:, 150:] = np.random.default_rng(0).random((30, 50)) < 0.7
    masks[2, 30:90, 40:60] = True
    packed = Masks.from_pixels(masks, SIZE)
    boxes = packed.boxes() if with_masks else packed.boxes() * 0.75 + 0.25
    found = Prediction(
        boxes, np.array([0, 1, 1]), np.ones(3), CLASSES, packed if with_masks else None
    )
    return dict(zip(NAMES, (found, found[1:], found[:0]), strict=True))


def draft(kind, found):
    target = OutputSpec(Path("drafts"), CLASSES, images=Path("data/images"))
    with WRITERS[kind](target) as write:
        for name, own in found.items():
            (target.images / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", SIZE[::-1]).save(target.images / name)
            write(FrameResult(own, own.to_records(), name, name, SIZE))


def accept_in_label_studio():
    """Submitting a task copies its prediction into an annotation."""
    tasks = json.loads(Path("drafts/labelstudio.json").read_text())
    interface = ElementTree.parse("drafts/labelstudio.xml").getroot()
    exported = []
    for number, task in enumerate(tasks, 1):
        (prediction,) = task["predictions"]
        for region in prediction["result"]:
            control = interface.find(f"*[@name='{region['from_name']}']")
            assert (control.tag.lower(), control.get("toName")) == (region["type"], "image")
            assert {*region["value"][region["type"]]} <= {label.get("value") for label in control}
        annotations = [{"id": number, "result": prediction["result"], "was_cancelled": False}]
        exported.append({"id": number, "annotations": annotations, "data": task["data"]})
    Path("data/project-1.json").write_text(json.dumps(exported))


def accept_as_coco_in_cvat():
    """CVAT's COCO export marks every mask as a crowd, and adds its attributes."""
    document = json.loads(Path("drafts/coco.json").read_text())
    for annotation in document["annotations"]:
        annotation |= {"iscrowd": int("segmentation" in annotation)}
        annotation |= {"attributes": {"occluded": False}}
    Path("data/instances_default.json").write_text(json.dumps(document))


ACCEPT = {
    "cvat": lambda: Path("drafts/cvat.xml").rename("data/annotations.xml"),
    "labelstudio": accept_in_label_studio,
    "coco": accept_as_coco_in_cvat,
}


@pytest.mark.parametrize("with_masks", [False, True])
@pytest.mark.parametrize("kind", ACCEPT)
def test_a_draft_comes_back_without_loss(kind, with_masks):
    draft(kind, found := predictions(with_masks))
    ACCEPT[kind]()
    dataset = open_dataset("data")
    assert (dataset.format, list(dataset.problems)) == (kind, [])
    truths = {frame.name.removeprefix("images/"): frame.truth for frame in dataset.frames}
    assert truths.keys() == found.keys()
    for name, own in found.items():
        assert truths[name].names == own.names
        assert not truths[name].ignored.any()
        assert truths[name].boxes == pytest.approx(own.boxes, abs=0.01)
        if with_masks and len(own):
            assert np.array_equal(truths[name].masks, own.masks)


def test_the_brush_code_is_label_studio_s():
    """The expected bytes are from `mask2rle` of label-studio-sdk."""
    mask = np.zeros((130, 130), bool)
    mask[0, 1:3] = mask[0, 6:30] = True
    assert brush_rle(mask) == list(bytes.fromhex("00010810391bfc6013ffdb00cbfffffffc0383cb8000"))


def test_cvat_gets_its_labels_and_masks_within_their_boxes():
    draft("cvat", predictions(True))
    labels = json.loads(Path("drafts/cvat_labels.json").read_text())
    assert [label["name"] for label in labels] == [category.name for category in CLASSES]
    mask = ElementTree.parse("drafts/cvat.xml").findall("image/mask")[2].attrib
    place = {key: mask[key] for key in ("rle", "left", "top", "width", "height")}
    assert place == {"rle": "0, 1200", "left": "40", "top": "30", "width": "20", "height": "60"}
