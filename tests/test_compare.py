"""The main job, named studies and the report."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from layouts import put

import rgbdet
from rgbdet import RgbdetError
from rgbdet.config.options import DataOptions, Selection, StudyOptions
from rgbdet.data.dataset import open_dataset
from rgbdet.data.training_data import prepare
from rgbdet.inference.study_folder import run_folder
from rgbdet.study.analysis.statistics import GainTest
from rgbdet.study.design.arms import arms_of
from rgbdet.study.design.study_file import NAMED, read_design
from rgbdet.study.report.page import write_report
from rgbdet.training.depth_sources import with_borrowed_depth

SMALL = {"backbone": "test_resnet", "pretrained": False, "heads": "light", "size": 64, "steps": 1}
SMALL |= {"batch_size": 1, "seeds": 1, "subset": 4, "score_subset": 2}


@pytest.fixture
def quick(quick, monkeypatch):
    """A study predicts many frames, so an untrained model gets few proposals."""
    monkeypatch.setattr("rgbdet.study.running.robustness.ROBUSTNESS_FRAMES", 2)
    monkeypatch.setattr("rgbdet.inference.predictor.TIMED_FRAMES", 1)
    return quick | {"candidates": 10, "max_candidates": 10, "size": 64, "batch_size": 2}


def test_compare_end_to_end(data, quick, shell):
    for split in ("train", "val"):
        path = data / f"{split}.json"
        path.write_text(path.read_text().replace('"ball"', '"<b>x"'))
    code, result, progress = shell(
        "compare", data, "--json", out="study", seeds=2, control="always", **quick
    )
    rgb, depth, control = result["arms"]
    assert (depth["control"], control["depth"]) == (control["name"], "borrowed")
    assert (code, rgb["name"], len(rgb["runs"])) == (0, "RGB", 2)
    assert "preset quick" in progress
    assert "without depth" not in progress  # Its own test of a failing sensor is no news.
    assert "first estimate: RGB-D gains" in progress
    assert result["model"] == max(rgb, depth, key=lambda arm: arm["AP"])["runs"][0]
    assert rgbdet.load("study").folder == Path(result["model"])
    masks = [arm["scores"]["mask"]["AP"] for arm in (rgb, depth)]
    assert depth["mask_gain"] == pytest.approx(masks[1] - masks[0])
    assert depth["gain"] == pytest.approx(depth["AP"] - rgb["AP"])
    assert depth["interval"][0] <= depth["gain"] <= depth["interval"][1]
    assert depth["verdict"] in ("helps", "hurts", "unclear")

    runs = [[rgbdet.load(folder).run for folder in arm["runs"]] for arm in (rgb, depth)]
    assert depth["AP"] == pytest.approx(sum(run.metrics["box"]["AP"] for run in runs[1]) / 2)
    for plain, fused in zip(*runs, strict=True):
        assert {k for k, v in vars(plain.recipe).items() if v != getattr(fused.recipe, k)} == {
            "fusion"
        }

    page = Path(result["report"]).read_text()
    assert result["answer"] in page
    assert "&lt;b&gt;x" in page
    assert "<b>x" not in page
    assert result["price"] in page
    for fault in ("depth withheld", "30% holes", "shifted by 4 px", "dark scene"):
        assert fault in page
    assert "training frames were composed with depth" in page
    assert write_report(Path("study")).read_text() == page

    written = Path(rgb["runs"][0], "model.safetensors").stat().st_mtime_ns
    code, text, _ = shell("compare", data, out="study", seeds=3, **quick)
    assert Path(rgb["runs"][0], "model.safetensors").stat().st_mtime_ns == written
    assert len(json.loads(Path("study/study.json").read_text())["arms"][1]["runs"]) == 3
    assert re.search(r"RGB-D .* to .* (helps|hurts|unclear)", text)

    more = rgbdet.compare(data, "study", fusion="gate", control="needed", **quick)
    assert Path(rgb["runs"][0], "model.safetensors").stat().st_mtime_ns == written
    assert [arm["name"] for arm in more["arms"]] == [
        "RGB",
        "RGB-D gate surface",
        "RGB-D",
        "RGB-D control",
    ]
    with pytest.raises(RgbdetError, match="other data or options"):
        rgbdet.compare(data, "study", **quick | {"steps": 4})


def test_a_control_gets_another_frames_depth(scenes):
    data = prepare(open_dataset(scenes), DataOptions(), Selection())
    own, lent = (
        [f.load().depth.values.tobytes() for f in d.scored]
        for d in (data, with_borrowed_depth(data))
    )
    assert set(own) == set(lent)
    assert all(a != b for a, b in zip(own, lent, strict=True))


@pytest.mark.parametrize(
    ("settled_at", "confirmed", "runs", "verdict"),
    [
        (3, True, [3, 3, 3], "helps"),
        (2, False, [2, 2, 2], "unclear"),
        (None, True, [2, 2], "unclear"),
    ],
)
def test_seeds_and_the_control_train_only_where_they_decide(
    scenes, quick, monkeypatch, settled_at, confirmed, runs, verdict
):
    gain = GainTest.gain

    def scripted(self, baseline, arm, sides=2):
        waiting = len(arm.seeds) < (settled_at or 0)
        helps = settled_at and not waiting and (sides == 2 or confirmed)
        own = gain(self, baseline, arm, sides)
        verdict = "helps" if helps else "unclear"
        return replace(own, verdict=verdict, interval=(1, 2), is_open=waiting)

    monkeypatch.setattr(GainTest, "gain", scripted)
    monkeypatch.setattr("rgbdet.study.report.findings.LEARNED_AP", 0)
    result = rgbdet.compare(scenes, **quick | {"steps": 1, "views": 0})
    assert [len(arm["runs"]) for arm in result["arms"]] == runs
    assert len(list(Path("runs/compare/runs").iterdir())) == sum(runs)
    assert result["arms"][1]["verdict"] == verdict
    assert ("may not come from depth" in " ".join(result["caveats"])) == (not confirmed)


def split_of(run):
    return json.loads(Path(run, "split.json").read_text())


def test_a_small_dataset_without_a_split_is_cross_validated(data, quick):
    (data / "val.json").unlink(), (data / "train.json").rename(data / "labels.json")
    options = quick | {"steps": 1, "views": 0}
    result = rgbdet.compare(data, "study", **options)
    splits = [split_of(run) for run in result["arms"][1]["runs"]]
    scored = [name for split in splits for name in split["scored"]]
    assert (len(splits), len(scored), len(set(scored))) == (4, 16, 16)
    assert all(set(own["train"]) == set(scored) - set(own["scored"]) for own in splits)
    assert result["arms"][1]["seed_noise"] is not None
    assert result["model"].endswith("-final")
    assert set(split_of(result["model"])["train"]) == set(scored)
    assert run_folder(Path("study")) == Path(result["model"])

    rgbdet.compare(data, "single", folds=1, seeds=1, **options)
    assert rgbdet.compare(data, "single", seeds=1, **options)["data"]["folds"] == 1


def test_folds_pool_splits_whose_ids_collide(data, quick):
    labels = json.loads((data / "val.json").read_text())
    first = min(image["id"] for image in labels["images"]) - 1
    for rows, key in ((labels["images"], "id"), (labels["annotations"], "image_id")):
        for row in rows:
            row[key] -= first
    put(data / "val.json", labels)
    result = rgbdet.compare(data, folds=2, **quick | {"steps": 1, "views": 0})
    runs = result["arms"][0]["runs"]
    found = [{r["image_id"] for r in json.loads(Path(n, "results.json").read_text())} for n in runs]
    assert (result["data"]["scored"], len(found[0] | found[1])) == (26, 26)
    with pytest.raises(RgbdetError, match="--folds: the 3 frames do not fill 4 folds"):
        rgbdet.compare(data, folds=4, subset=2, score_subset=1, **quick)


def test_ambiguous_intrinsics_do_not_stop_frames_without_depth(data, quick):
    shutil.rmtree(data / "depth")
    shutil.copy(data / "camera.json", data / "intrinsics.json")
    (data / "camera.json").rename(data / "calibration.json")
    assert open_dataset(data, all_cameras=True).problems.errors
    options = {"estimator": lambda image: image.mean(2) + 1, "estimator_kind": "relative"}
    result = rgbdet.compare(data, seeds=1, score_subset=2, **options, **quick | {"steps": 1})
    assert any("--camera names the right one" in line for line in result["data"]["notes"])


@pytest.mark.parametrize(("study", "count"), [("cetinkaya-2022", 42), ("cakirgoz-2022", 33)])
def test_the_named_studies_have_arms_on_estimated_depth(scenes, study, count):
    design = read_design(study)
    arms = arms_of(design, {}, StudyOptions(), ["sensor", "estimated"])
    assert len(arms) == count
    published = {
        (row, column) for p in design.published for row, own in p.figures.items() for column in own
    }
    assert published <= {(arm.row, arm.column) for arm in arms}


@pytest.mark.slow
def test_the_demo_says_that_it_is_synthetic(quick, shell):
    code, text, _ = shell("demo", seeds=1, **quick)
    assert code == 0
    for shown in (text, Path("runs/demo/report.html").read_text()):
        assert "synthetic" in shown
        assert "One seed" in shown


@pytest.mark.slow
def test_depth_helps_in_the_demo():
    assert rgbdet.demo()["arms"][1]["verdict"] == "helps"


def test_study_a_has_the_papers_recipe(scenes):
    arms = {
        arm["name"]: arm["recipe"]
        for arm in rgbdet.plan_study(scenes, study="cetinkaya-2022")["arms"]
    }
    assert len(arms) == 22
    rgb, fused = arms["VGG-16, RGB"], arms["ResNet-101, early hha"]
    assert (rgb["epochs"], fused["epochs"], fused["backbone"]) == (6, 7, "resnet101")
    for recipe in (rgb, fused):
        assert [recipe[k] for k in ("optimizer", "learning_rate", "batch_size", "size")] == [
            "sgd",
            0.001,
            1,
            600,
        ]
        assert recipe["drops"][0] * recipe["epochs"] == pytest.approx(5)


def test_study_b_has_the_thesis_recipe_and_scales_down(scenes, shell):
    arms = {
        arm["name"]: arm["recipe"]
        for arm in rgbdet.plan_study(scenes, study="cakirgoz-2022")["arms"]
    }
    assert len(arms) == 18
    assert [arms[f"{row}, RGB"]["learning_rate"] for row in ("Faster R-CNN", "SOLOv2")] == [
        0.02,
        0.01,
    ]
    mixed = arms["Mask R-CNN, 6-to-3"]
    assert mixed["hold_backbone"] * mixed["steps"] == pytest.approx(5000, rel=0.01)
    _, text, _ = shell(
        "compare", scenes, "--dry-run", study="cakirgoz-2022", arms="solov2*4-channel", epochs=2
    )
    assert re.findall(r"(?m)^(solov2\S+) .* 8 ", text) == ["solov2-rgb", "solov2-4-channel"]
    assert "up to 3 more" in text
    assert "while the answer is open, up to 5" in shell("compare", scenes, "--dry-run")[1]
    assert "take 2 more runs" in shell("compare", scenes, "--dry-run", control="always")[1]
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("study", "views", "rates"),
    [("cetinkaya-2022", 600, [0.001]), ("cakirgoz-2022", 500, [0.002, 0.002, 0.008])],
)
def test_a_small_study_keeps_the_grid_and_has_one_schedule(scenes, study, views, rates):
    arms = rgbdet.plan_study(scenes, study=f"{study}-small")["arms"]
    full = read_design(study)
    columns, rows = full.columns, len(rates)
    assert [arm["name"].split(", ")[1] for arm in arms] == [c["name"] for c in columns] * rows
    assert [arm["recipe"]["fusion"] for arm in arms] == [c["fusion"] for c in columns] * rows
    detectors = {(full.recipe | row)["detector"] for row in full.rows}
    assert {arm["recipe"]["detector"] for arm in arms} == detectors
    keys = "backbone", "size", "steps", "warmup", "drops"
    assert len({str([arm["recipe"][key] for key in keys]) for arm in arms}) == 1
    recipe = arms[0]["recipe"]
    assert (recipe["backbone"], recipe["views"], recipe["drops"]) == ("resnet18", views, None)
    assert [arm["recipe"]["learning_rate"] for arm in arms] == [r for r in rates for _ in columns]
    assert full.recipe.items() >= {"views": 0, "compose": 0}.items()


def test_a_study_file_extends_only_a_named_study():
    Path("mine.toml").write_text('extends = "cakirgoz-2022-small"\n[recipe]\nepochs = 3')
    design = read_design("mine.toml")
    assert (design.recipe["epochs"], design.recipe["heads"], design.seeds) == (3, "tiny", 2)
    assert "steps" not in design.recipe
    Path("mine.toml").write_text('extends = "cakirgoz"')
    with pytest.raises(RgbdetError, match="no named study"):
        read_design("mine.toml")


def test_too_few_test_images_are_named_before_training(scenes, quick, shell):
    _, _, progress = shell("compare", scenes, seeds=1, score_subset=3, control="needed", **quick)
    assert progress.index("will be `unclear`") < progress.index("preset quick")


@pytest.mark.parametrize(
    ("study", "arms", "metrics", "published"),
    [
        ("cetinkaya-2022", "middle-raw,early-gray", ["voc07"] * 3, "54.2"),
        ("cakirgoz-2022", "mask*4-to-3", ["mask"] * 2, "14.2"),
    ],
)
def test_named_studies_run_and_stand_beside_published_figures(
    scenes, study, arms, metrics, published
):
    result = rgbdet.compare(scenes, study=study, arms=arms, **SMALL)
    assert [arm["metric"] for arm in result["arms"]] == metrics
    page = Path(result["report"]).read_text()
    assert page.index("Not the same data") < page.index(f"<td>{published}</td>")
    assert "Pascal VOC" not in page  # Its table is of estimated depth, which no arm has.
    assert "variance over training runs" not in page  # There is one seed.


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("batch_size", "batchsize", "Did you mean batch_size"),
        ("size = 600", "size = -1", "mine.toml: size"),
        ("[recipe]", "[recipe", "mine.toml"),
    ],
)
def test_a_mistake_in_a_study_file_is_named(scenes, tmp_path, old, new, message):
    path = put(
        tmp_path / "mine.toml", (NAMED / "cetinkaya-2022.toml").read_text().replace(old, new)
    )
    with pytest.raises(RgbdetError, match=message):
        rgbdet.plan_study(scenes, study=path)
