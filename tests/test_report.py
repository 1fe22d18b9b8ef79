"""Verdicts and reports from other tools' results files, and the page in a browser."""

import csv
import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from layouts import put
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import rgbdet
from rgbdet import RgbdetError
from rgbdet.api import reporting
from rgbdet.data.dataset import open_dataset
from rgbdet.inference.study_folder import run_folder

NAMES = ["<b>x", "$x^$", "=1+1", "</svg><script>document.title='run'</script>"]
PROBE = """<script>document.title = JSON.stringify([
  document.documentElement.scrollWidth - innerWidth, document.querySelector("h1").offsetTop,
  [...document.images].filter(image => !image.naturalWidth).length, document.scripts.length,
  performance.getEntriesByType("resource").length, document.body.textContent])</script>"""


def results(data, name, seed, found=0.9, only=None):
    """A detector that finds that share of the objects, or fails on the class `only` alone."""
    random, rows = np.random.default_rng(seed), []
    for true in json.loads((data / "val.json").read_text())["annotations"]:
        if random.random() < found or only not in (None, true["category_id"]):
            box = (true["bbox"] + random.normal(0, 0.2, 4)).tolist()
            rows.append(
                {key: true[key] for key in ("image_id", "category_id")}
                | {"bbox": box, "score": random.uniform(0.5, 1)}
            )
    return put(Path(f"{name}-{seed}.json"), rows)


def many_classes(data, count):
    document = json.loads((data / "val.json").read_text())
    names = [*NAMES, *(f"a rather long class name, number {n}" for n in range(count))][:count]
    objects = document["annotations"] * 4
    document["annotations"] = [
        own
        | {"id": n + 1, "category_id": n % count + 1, "bbox": np.add(own["bbox"], n % 4).tolist()}
        for n, own in enumerate(objects)
    ]
    (data / "train.json").unlink()
    put(
        data / "val.json",
        document | {"categories": [{"id": n, "name": name} for n, name in enumerate(names, 1)]},
    )


def test_results_files_get_the_verdict_and_pycocotools_ap(scenes, shell):
    for seed in range(3):
        results(scenes, "rgb", seed, 0.2), results(scenes, "depth", seed, 1)
    arms = "rgb=rgb-*.json", "depth=depth-0.json,depth-1.json,depth-2.json"
    code, result, _ = shell(
        "compare", scenes, "--json", "--results", *arms, "--groups", "round=ball,can"
    )
    rgb, depth = result["arms"]
    assert (code, depth["verdict"], result["model"], len(rgb["runs"])) == (0, "helps", None, 3)
    truth = COCO(scenes / "val.json")
    peer = COCOeval(truth, truth.loadRes("rgb-1.json"), "bbox")
    peer.evaluate(), peer.accumulate(), peer.summarize()
    assert rgb["seed_AP"][1] == pytest.approx(100 * peer.stats[0], abs=1e-6)
    page = Path(result["report"]).read_text()
    for part in (
        "By size",
        "By distance",
        "By brightness",
        "round",
        "Most improved",
        "TIDE",
        "Depth against size",
    ):
        assert part in page
    assert shell("report", "runs/compare", "--json")[1] == result


def test_the_report_shows_where_the_gain_is(scenes):
    arms = [
        f"{name}={results(scenes, name, 0, found, only=2)}" for name, found in (("a", 0), ("b", 1))
    ]
    result = rgbdet.compare(scenes, "out", results=arms)
    assert result["arms"][1]["verdict"] == "unclear"

    def table(name):
        return [
            row
            for row in csv.DictReader(Path(f"out/tables/{name}.csv").read_text().splitlines())
            if row["arm"] == "b"
        ]

    slices, cubes = table("slices"), result["data"]["objects"]["cube"]
    assert [row["slice"] for row in slices if row["by"] == "class" and float(row["gain"]) > 50] == [
        "cube"
    ]
    for by in ("size", "distance", "brightness", "class"):
        assert sum(int(row["objects"]) for row in slices if row["by"] == by) == int(
            slices[0]["objects"]
        )
    assert min(float(row["AP"]) for row in slices) > 80
    assert [[*row.values()][1:] for row in table("confusion")] == [
        ["cube", "cube", f"{cubes}.0"],
        ["cube", "(missed)", f"-{cubes}.0"],
    ]


def test_copies_of_one_file_are_no_seeds(scenes):
    rows = json.loads(results(scenes, "a", 0).read_text())
    rounded = [row | {"bbox": np.round(row["bbox"], 1).tolist()} for row in reversed(rows)]
    put(Path("a-1.json"), rounded), results(scenes, "b", 2)
    with pytest.raises(RgbdetError, match=r"a-1.json: it has the same results as a-0.json"):
        rgbdet.compare(scenes, results=["a=a-*.json", "b=b-2.json"])


@pytest.mark.parametrize(("kept", "message"), [(0.5, "only part of the images"), (0, "no result")])
def test_a_baseline_that_skips_images_gets_no_verdict(scenes, kept, message):
    rows = json.loads(results(scenes, "b", 0).read_text())
    put(Path("a.json"), rows[: int(kept * len(rows))])
    with pytest.raises(RgbdetError, match=f"a.json.*{message}"):
        rgbdet.compare(scenes, results=["a.json", "b-0.json"])


def test_arms_that_learned_nothing_get_no_verdict(scenes):
    for seed in range(3):
        rows = json.loads(results(scenes, "b", seed, 1).read_text())
        false = [row | {"bbox": [seed, 0, 2, 2], "score": 1} for row in rows]
        put(Path(f"a-{seed}.json"), false)
        # Each class gets enough false detections to hold its AP under 1.
        crowd = [
            false[0] | {"image_id": image, "category_id": label}
            for image in {row["image_id"] for row in rows}
            for label in {row["category_id"] for row in rows}
        ]
        loose = [row | {"bbox": np.multiply(row["bbox"], [1, 1, 1.6, 1]).tolist()} for row in rows]
        put(Path(f"b-{seed}.json"), crowd * 80 + loose)
    result = rgbdet.compare(scenes, results=["a=a-*.json", "b=b-*.json"])
    better = result["arms"][1]
    assert 0 < better["interval"][0] < better["AP"] < 1
    assert better["verdict"] == "unclear"
    assert result["answer"].startswith("Nothing was learned")
    assert "The model to use" not in Path(result["report"]).read_text()


@pytest.mark.parametrize("count", [4, 10])
def test_scores_are_given_without_near_duplicates(scenes, shell, monkeypatch, count):
    duplicates = open_dataset(scenes).splits["val"][:count]
    names, ids = sorted(f.name for f in duplicates), {f.id for f in duplicates}
    evaluate_file = reporting.evaluate_file

    def marked(*arguments):
        evaluation = evaluate_file(*arguments)
        evaluation.scores["near_duplicates"] = {"images": count, "names": names, "scores": None}
        return evaluation

    monkeypatch.setattr(reporting, "evaluate_file", marked)
    files = results(scenes, "a", 0, 0.6), results(scenes, "b", 1, 1)
    _, text, _ = shell("compare", scenes, "--results", *files, out="out")
    rest = rgbdet.report("out")["near_duplicates"]
    assert (rest["images"], rest["names"]) == (count, names)
    sentence = "No object is left"
    if count < 10:
        truth, aps = COCO(scenes / "val.json"), []
        for file in files:
            peer = COCOeval(truth, truth.loadRes(str(file)), "bbox")
            peer.params.imgIds = list(set(truth.getImgIds()) - ids)
            peer.evaluate(), peer.accumulate(), peer.summarize()
            aps.append(100 * peer.stats[0])
        assert list(rest["AP"].values()) == pytest.approx(aps)
        sentence = f"b-1 scores {aps[1]:.1f} AP (gain {aps[1] - aps[0]:+.1f})"
    for shown in (text, Path("out/report.html").read_text()):
        assert f"{count} of the 10 scored frames have a near duplicate" in shown
        assert sentence in shown


def test_labels_without_their_pictures_are_enough(data):
    arms = [str(results(data, name, 0)) for name in "ab"]
    shutil.rmtree(data / "images"), shutil.rmtree(data / "depth")
    assert [arm["name"] for arm in rgbdet.compare(data, results=arms)["arms"]] == ["a-0", "b-0"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"results": ["a=a-0.json"]}, "two arms"),
        ({"results": ["a=a-0.json,a-0.json", "b=b-0.json"]}, "one seed twice"),
        ({"results": ["a=a-0.json", "b=c*.json"]}, "no such results file"),
        ({"results": ["a-0.json", "b-0.json"], "epochs": 3}, "--epochs.*nothing is trained"),
        ({"results": ["a-0.json", "b-0.json"], "groups": ["g=bal"]}, "Did you mean ball"),
        ({"results": ["a-0.json", "b-0.json"], "metric": "mask"}, "no masks"),
    ],
)
def test_mistakes(scenes, options, message):
    results(scenes, "a", 0), results(scenes, "b", 0)
    with pytest.raises(RgbdetError, match=message):
        rgbdet.compare(scenes, **options)


def test_evaluate_writes_the_one_model_form(model, scenes):
    scores = rgbdet.evaluate(model, scenes, "out")
    page = Path("out/report.html").read_text()
    assert f"scores {scores['box']['AP']:.1f} box AP" in page
    assert "Confusion matrix" in page
    assert "helps</td>" not in page


def test_names_stay_text_in_csv_markdown_and_latex(data):
    many_classes(data, 4)
    rgbdet.compare(
        data,
        "out",
        results=[
            f"{name}={results(data, 'r', n)}" for n, name in enumerate(["<b>x", "$x^$|", "+1"])
        ],
    )
    cells = {
        cell
        for path in Path("out/tables").glob("*.csv")
        for row in csv.reader(path.read_text().splitlines())
        for cell in row
    }
    assert {"'=1+1", "'+1", "<b>x"} <= cells
    assert not any(cell.startswith(("=", "+")) for cell in cells)
    assert r"\$x\textasciicircum{}\$\textbar{} &" in Path("out/tables/arms.tex").read_text()
    assert r"| \<b\>x |" in Path("out/tables/arms.md").read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
@pytest.mark.parametrize(
    ("classes", "arms"), [(2, 2), pytest.param(80, 20, marks=pytest.mark.slow)]
)
def test_the_page_fits_a_phone_and_loads_nothing(data, classes, arms):
    many_classes(data, classes)
    files = [f"{NAMES[1]} arm {n}={results(data, 'r', n, 0.4 + n / 40)}" for n in range(arms)]
    page = Path(rgbdet.compare(data, results=files)["report"])
    assert page.stat().st_size < 10e6
    probed = put(Path("probed.html"), page.read_text() + PROBE).resolve()
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += " user-data-dir=profile window-size=500,800 dump-dom"
    dom = subprocess.run(
        ["chromium", *(f"--{flag}" for flag in flags.split()), probed.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout
    overflow, top, broken, scripts, loads, text = json.loads(
        html.unescape(re.search(r"(?s)<title>(.*?)</title>", dom)[1])
    )
    assert overflow <= 0
    assert (broken, scripts, loads) == (0, 1, 0)
    assert top < 120
    assert all(name in text for name in NAMES[:classes])


def test_the_better_model_is_recommended_without_proof(scenes):
    arms = [f"{name}={results(scenes, name, 0, found)}" for name, found in (("a", 0.5), ("b", 1))]
    result = rgbdet.compare(scenes, "out", results=arms)
    assert result["arms"][1]["verdict"] == "unclear"
    assert result["advice"].startswith("The model to use is b")
    assert "not proven" in result["advice"]
    with pytest.raises(RgbdetError, match="out: it is a report on results"):
        run_folder(Path("out"))


def test_one_recording_gets_its_figures_and_what_to_capture(scenes, monkeypatch):
    one = "rgbdet.study.analysis.eval_set.recordings_in_any_order"
    monkeypatch.setattr(one, lambda frames, _: np.zeros(len(frames), int))
    for seed in range(2):
        results(scenes, "a", seed, 0.3), results(scenes, "b", seed, 1)
    result = rgbdet.compare(scenes, results=["a=a-*.json", "b=b-*.json"])
    arm = result["arms"][1]
    assert arm["verdict"] == "unclear"
    assert result["answer"].startswith(
        f"On these test frames depth changes box AP by {arm['gain']:+.1f}"
    )
    assert "Rearrange the objects" in result["caveats"][0]


@pytest.mark.parametrize("name", ["study-1", "study-2", "study-3"])
def test_a_stored_study_stands_for_its_best_run(name):
    stored = Path(__file__).parent / "stored"
    folder = Path(shutil.copytree(stored / name, "study"))
    result = rgbdet.report(folder)
    best = max((a for a in result["arms"] if a["depth"] != "borrowed"), key=lambda a: a["AP"])
    assert result["model"] == best["runs"][0].replace("seed0-fold0", "final")
    assert Path(result["report"]).read_text().count("<img") == len(list(folder.glob("examples/*")))
    with pytest.raises(RgbdetError, match=r"recommended run runs/.* is missing"):
        run_folder(folder)
    shutil.copytree(stored / "run-3", result["model"])
    assert run_folder(folder) == Path(result["model"])
