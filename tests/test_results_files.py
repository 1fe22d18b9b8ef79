"""Other tools' results files: those that would score wrongly are refused, and sound ones never."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
from layouts import put

import rgbdet
from rgbdet import RgbdetError
from rgbdet.cli import printing

WIDTH, HEIGHT = 640, 480


def labels(images, objects, folder="labels"):
    """Labels without pictures: up to 192 objects an image, on a grid. Gives perfect results."""
    rows = [
        {"image_id": image, "category_id": 1, "score": 0.9}
        | {"bbox": [cell % 16 * 40 + 4, cell // 16 * 40 + 4, 30, 30]}
        for image in range(images)
        for cell in np.random.default_rng(image).permutation(192)[:objects].tolist()
    ]
    document = {
        "images": [
            {"id": n, "file_name": f"{n}.png", "width": WIDTH, "height": HEIGHT}
            for n in range(images)
        ],
        "categories": [{"id": 1, "name": "part"}],
        "annotations": [row | {"id": n} for n, row in enumerate(rows, 1)],
    }
    put(Path(folder, "val.json"), document)
    return rows


def evaluate(rows, out=None):
    return rgbdet.evaluate(put(Path("r.json"), rows), "labels", out)


@pytest.mark.parametrize(
    ("objects", "kept"),
    [
        (4, range(20)),
        (4, range(0, 40, 2)),
        (4, range(36)),
        (4, [7]),
        (1, range(30)),
        (1, range(10, 40)),
    ],
)
def test_results_on_part_of_the_images_are_refused_until_the_rest_are_named(objects, kept):
    rows = [row for row in labels(40, objects) if row["image_id"] in kept]
    with pytest.raises(RgbdetError, match=rf"r.json.*{40 - len(kept)} of the 40.*score 0"):
        evaluate(rows)
    rows += [rows[0] | {"image_id": n, "score": 0, "bbox": [0, 0, 0, 0]} for n in range(40)]
    assert evaluate(rows)["box"]["AP"] == pytest.approx(100 * len(kept) / 40, abs=1)


@pytest.mark.parametrize("objects", [1, 2, 6])
def test_a_detector_that_misses_objects_is_scored(objects):
    perfect, random = labels(60, objects), np.random.default_rng(0)
    for recall in np.linspace(0.05, 0.95, 19):
        rows = [row for row in perfect if random.random() < recall]
        assert evaluate(rows)["box"]["AR100"] == pytest.approx(100 * len(rows) / len(perfect))


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (lambda x, y, w, h: [x / WIDTH, y / HEIGHT, w / WIDTH, h / HEIGHT], "shares"),
        (lambda x, y, w, h: [x, y, x + w, y + h], "x1, y1, x2, y2"),
        (lambda x, y, w, h: [y, x, y + h, x + w], "y1, x1, y2, x2"),
        (lambda x, y, w, h: [x + w / 2, y + h / 2, w, h], "a centre"),
        (lambda x, y, w, h: [x + w, y, -w, h], "result 1, on image 0, has a negative width"),
    ],
)
def test_boxes_in_another_layout_are_refused(layout, message):
    with pytest.raises(RgbdetError, match=message):
        evaluate([row | {"bbox": layout(*row["bbox"])} for row in labels(10, 3)])


def test_crowded_frames_raise_the_limit_of_detections(capsys):
    scores = evaluate(labels(2, 150), "out")
    assert (scores["box"]["AP"], scores["max_detections"]) == (pytest.approx(100), 300)
    assert scores["box"]["AP_at_100"] == pytest.approx(66.3, abs=0.1)
    assert scores["box"]["AR100"] == pytest.approx(100 * 100 / 150)
    printing.scores(scores)
    assert "limit of 100 gives box AP 66.34" in capsys.readouterr().out
    (arm,) = json.loads(Path("out/study.json").read_text())["arms"]
    assert arm["AP"] == pytest.approx(100)
    assert (arm["details"]["errors"]["missed"], arm["details"]["confusion"]) == (0, [[0, 0, 300]])
    page = Path("out/report.html").read_text()
    assert page.index("300 detections count") < page.index("AP at 100") < page.index("<td>66.3<")
    assert "max_detections" not in evaluate(labels(2, 100))


def test_near_duplicates_are_printed(capsys):
    scores = evaluate(labels(4, 2))
    for rest, text in (({"box": {"AP": 31.0}}, "them: box AP 31.00."), (None, "None is left")):
        printing.scores(scores | {"near_duplicates": {"images": 3, "names": ["a"], "scores": rest}})
        printed = capsys.readouterr().out
        assert "3 of the 4 scored images have a near duplicate" in printed
        assert text in printed


DAMAGE = [None, True, "", "x", "nan", "inf", -1, -500, 0, 0.5, 9e5, 1e300, 2**70, [], [[]], {}, [1]]
MASKS = [[[5, 5, 30, 5, 30, 30]], {"size": [96, 128], "counts": [500, 20, 96 * 128 - 520]}]


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("mask", MASKS)
def test_damage_to_any_field_gives_a_score_or_a_message(scenes, mask):
    truth = json.loads((scenes / "val.json").read_text())["annotations"]
    sound = [
        {key: row[key] for key in ("image_id", "category_id", "bbox")} | {"score": 0.9}
        for row in truth
    ]
    sound[0]["segmentation"] = mask
    random, outcomes = np.random.default_rng(0), []
    for place in places(sound[0], (0,)):
        for number in random.permutation(len(DAMAGE))[:4]:
            owner = rows = copy.deepcopy(sound)
            for key in place[:-1]:
                owner = owner[key]
            owner[place[-1]] = DAMAGE[number]
            try:
                scores = rgbdet.evaluate(put(Path("r.json"), rows), scenes, f"o{len(outcomes)}")
                outcomes.append(80 < scores["box"]["AP"] <= 100)
            except RgbdetError as error:
                outcomes.append(error.where == "r.json")
    assert all(outcomes)
