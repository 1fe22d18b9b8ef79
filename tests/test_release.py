"""Installed outside the checkout, it runs. Building needs a package index."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_install(source, quick, command):
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    pip, package = ["env/bin/pip", "--quiet"], f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", ROOT], check=True)
        (package,) = Path().glob("rgbdet-*.whl")
    subprocess.run([*pip, "install", "--no-deps", package], check=True)
    (site,) = Path("env").glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert (site / "rgbdet/py.typed").is_file()
    subprocess.run(["env/bin/rgbdet", *command("demo", seeds=1, **quick)[3:]], check=True)
    assert "synthetic" in Path("runs/demo/report.html").read_text()
