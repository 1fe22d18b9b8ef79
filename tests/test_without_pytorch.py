"""The light install, as far as it can be held without installing it. See also test_release."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import light
import tomllib

from rgbdet.base.installs import CURES, ROS

ROOT = Path(__file__).parents[1]
COMPLETE, LIGHT = (
    tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    for folder in (ROOT, ROOT / "runtime")
)
SCRIPT = f"""
import runpy, sys
for name in {[*CURES, "onnx", "rosbags", "supervision", "ray", "matplotlib"]}:
    sys.modules[name] = None  # Importing it now raises ModuleNotFoundError.
runpy.run_path({light.__file__!r}, run_name="__main__")
"""


def test_prediction_needs_nothing_that_is_left_out(scenes):
    light.write_model()
    subprocess.run([sys.executable, "-c", SCRIPT, scenes], check=True)


def test_each_library_that_is_left_out_has_a_cure():
    complete, own = (
        {re.split("[<>=;]", line)[0].replace("-", "_") for line in project["dependencies"]}
        for project in (COMPLETE, LIGHT)
    )
    assert complete - own == {name.lower() for name, cure in CURES.items() if cure != ROS}
    assert LIGHT["scripts"] == COMPLETE["scripts"]
    assert LIGHT["optional-dependencies"].keys() <= COMPLETE["optional-dependencies"].keys()


def test_byte_orders_are_stated_as_python_3_10_demands():
    """Ruff holds the rest of 3.10, but does not see methods."""
    texts = {path: path.read_text("utf-8") for path in ROOT.glob("src/**/*.py")}
    assert not [
        f"{path}:{node.lineno}"
        for path, text in texts.items()
        if re.search(r"\.(from|to)_bytes", text)
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Call)
        and getattr(node.func, "attr", "") in ("from_bytes", "to_bytes")
        and len(node.args) < 2
    ]
