"""AP against pycocotools and published figures, and the interval's behaviour."""

import json
from dataclasses import replace

import numpy as np
import pytest
from layouts import put
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import rgbdet
from rgbdet import Detections, RgbdetError
from rgbdet.data.dataset import open_dataset
from rgbdet.evaluation.results import from_results, read_results
from rgbdet.evaluation.scores import match
from rgbdet.evaluation.voc import voc_matches
from rgbdet.structures import Category

ONE_CLASS = (Category(1, "thing"),)


def pycocotools(labels, results, shape):
    truth = COCO(labels)
    evaluation = COCOeval(truth, truth.loadRes(str(results)), shape)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return 100 * evaluation.stats


@pytest.mark.parametrize(
    ("name", "shape", "expected"), [("bbox", "box", 50.46), ("segm", "mask", 31.95)]
)
def test_the_coco_apis_own_case(shared, name, shape, expected):
    folder = shared / "samples/scores"
    results = folder / f"instances_val2014_fake{name}100_results.json"
    assert round(rgbdet.evaluate(results, folder)[shape]["AP"], 2) == expected


@pytest.mark.parametrize(("shape", "name"), [("box", "bbox"), ("mask", "segm")])
def test_our_results_score_as_in_pycocotools(model, data, shape, name):
    document = json.loads((data / "val.json").read_text())
    for row in document["categories"]:
        row["id"] = 50 - 7 * row["id"]
    for number, row in enumerate(document["annotations"]):
        row.update(category_id=50 - 7 * row["category_id"], iscrowd=int(number % 7 == 0))
    put(data / "val.json", document)
    scores = rgbdet.evaluate(model, data, "out")
    expected = pycocotools(data / "val.json", "out/results.json", name)
    assert expected[0] > 5
    np.testing.assert_allclose(
        [scores[shape][k] for k in ("AP", "AP50", "AP75")], expected[:3], atol=0.01
    )
    assert rgbdet.evaluate("out/results.json", data) == scores

    dataset = open_dataset(data)
    frames = dataset.splits["val"]
    found = from_results(
        read_results(data.parent / "work/out/results.json"), frames, dataset.classes, ""
    )
    matches = match(frames, found, "coco" if shape == "box" else "mask")
    assert matches.ap(np.ones((1, 10), np.uint8))[0] == pytest.approx(expected[0], abs=1e-6)


@pytest.mark.parametrize("metric", ["coco", "voc", "voc07"])
def test_weighting_images_equals_repeating_them(model, scenes, metric):
    dataset = open_dataset(scenes)
    frames = dataset.splits["val"]
    found = from_results(read_results(model.folder / "results.json"), frames, dataset.classes, "")
    random = np.random.default_rng(0)  # Equal scores would rank by the order of the images.
    found = [replace(f, scores=f.scores + 1e-7 * random.random(len(f))) for f in found]
    weights = np.uint8([[0, 3, 1, 0, 2, 1, 1, 0, 2, 0]])
    rows = np.arange(10).repeat(weights[0])
    repeated = match([frames[n] for n in rows], [found[n] for n in rows], metric)
    expected = repeated.ap(np.ones((1, 10), np.uint8))
    assert match(frames, found, metric).ap(weights) == pytest.approx(expected)


def things(boxes, scores=None, **columns):
    scores = np.ones(len(boxes)) if scores is None else np.array(scores)
    return Detections(
        np.array(boxes, float), np.zeros(len(boxes), int), scores, ONE_CLASS, **columns
    )


def voc_ap(truth, found, iou=0.5):
    once = np.ones((1, len(truth)), np.uint8)
    return [voc_matches(truth, found, eleven, iou).ap(once)[0] for eleven in (True, False)]


def test_voc_toy_case(shared):
    def read(kind):
        for path in sorted((shared / "samples/scores/voc_toy" / kind).iterdir()):
            table = np.array([line.split()[1:] for line in path.read_text().splitlines()], float)
            x, y, width, height = table[:, -4:].T
            yield things(np.column_stack([x - 1, y - 1, x + width, y + height]), table[:, 0])

    assert np.round(voc_ap(list(read("gts")), list(read("dets")), 0.3), 2).tolist() == [
        26.84,
        24.57,
    ]


def test_voc_duplicates_and_difficult_objects():
    a, b, c = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]
    truth, found = things([a, b, c]), things([c, a, a, b], [0.9, 0.8, 0.7, 0.6])
    assert voc_ap([truth], [found])[1] == pytest.approx(100 * (1 + 1 + 3 / 4) / 3)
    difficult = replace(truth, difficult=np.array([False, False, True]))
    assert voc_ap([difficult], [found]) == pytest.approx(
        [100 * (6 + 5 * 2 / 3) / 11, 100 * (1 + 2 / 3) / 2]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 1}, "image ids"),
        ({"category_id": 0}, "category id"),
        ({"bbox": [1]}, "length 4"),
    ],
)
def test_results_of_other_data_are_refused(scenes, tmp_path, change, message):
    result = {"image_id": 20, "category_id": 1, "bbox": [1, 1, 9, 9], "score": 0.5}
    with pytest.raises(RgbdetError, match=message):
        rgbdet.evaluate(put(tmp_path / "r.json", [result | change]), scenes)


def test_no_results_score_zero(scenes, tmp_path):
    assert rgbdet.evaluate(put(tmp_path / "r.json", []), scenes)["box"]["AP"] == 0
