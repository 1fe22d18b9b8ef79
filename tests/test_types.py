"""What a type checker makes of a user's script, and whether the types tell the truth."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec

import rgbdet
from rgbdet.cli import typed_dicts
from rgbdet.types import results

SCRIPT = """\
from pathlib import Path
from typing import assert_type
import rgbdet

model = rgbdet.train(Path("data"), out="run", epochs=3, depth=Path("depth"), drops=[0.5])
assert_type(model.metrics["box"]["AP"], float)
found = rgbdet.load("a.onnx").predict("a.jpg", depth="a.png", threshold=0.5)
assert_type(found[:3].names, list[str])
assert_type(model.predict(["a.jpg"]), list[rgbdet.Prediction])
study = rgbdet.compare("data", seeds=2, metric="mask", estimator=lambda image: image)
assert_type(study["arms"][0]["gain"], float)
assert_type(rgbdet.predict(model, "images", save=["csv"])[0]["distance_m"], float | None)
print(dict(study), study.get("model"))

rgbdet.train("data", epoch=3)  # call-arg
rgbdet.train("data", epochs="many")  # arg-type
rgbdet.compare("data", metric="cocoa")  # arg-type
rgbdet.check("data", epochs=3)  # call-arg
rgbdet.load("run", estimater="a")  # call-arg
rgbdet.trian("data")  # attr-defined
model.predict("a.jpg", treshold=0.5)  # call-overload
study["arms"][0]["gains"]  # typeddict-item
rgbdet.evaluate(model, "data")["boxes"]  # typeddict-item
"""
# Reading PyTorch's types would take a minute, and no public signature needs them.
MYPY_INI = f"""\
[mypy]
mypy_path = {Path(rgbdet.__file__).parents[1]}
no_site_packages = True
ignore_missing_imports = True
follow_imports = silent
"""


def test_mypy_finds_each_mistake_and_nothing_else(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "mypy.ini").write_text(MYPY_INI)
    command = [sys.executable, "-m", "mypy", "script.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    lines = enumerate(SCRIPT.splitlines(), 1)
    expected = {(str(n), line.partition("# ")[2]) for n, line in lines if "# " in line}
    errors = re.findall(r"(?m)^script.py:(\d+): error: .*\[([\w-]+)\]$", output)
    assert set(errors) == expected, output


def test_the_generated_types_are_current():
    assert typed_dicts.TARGET.read_text("utf-8") == typed_dicts.source(), "run: make reference"


def assert_is_a(result, kind):
    """Converting refuses a missing key or a wrong type, and drops a key that the type lacks."""
    result = msgspec.json.decode(msgspec.json.encode(result))
    assert msgspec.convert(result, kind) == result


def test_results_are_what_their_types_say(scenes, quick, tmp_path):
    assert_is_a(rgbdet.check(scenes, tmp_path / "check"), results.CheckResult)
    assert_is_a(rgbdet.cache(), results.CacheResult)
    assert_is_a(rgbdet.plan_study(scenes, **quick), results.StudyPlan)
    assert_is_a(rgbdet.encode_folder(scenes, encoding="gray"), results.DepthEncodeResult)
    study = shutil.copytree(Path(__file__).parent / "stored/study-2", "study")
    assert_is_a(rgbdet.report(study), results.CompareResult)
    model = rgbdet.train(scenes, **quick)
    assert_is_a(model.metrics, results.EvaluateResult)
    records = rgbdet.predict(model, scenes, frames=1, threshold=0)
    assert_is_a(records[0], results.PredictRecord)
    estimator = rgbdet.train_depth(scenes, **quick)
    assert_is_a(estimator, results.DepthTrainResult)
    scores = rgbdet.evaluate_depth(scenes, estimator=estimator["run"])
    assert_is_a(scores, results.DepthEvaluateResult)
