"""Installed outside the checkout, it runs. Building needs a package index."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import light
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


def _python_3_10():
    found = shutil.which("python3.10")
    works = found and subprocess.run([found, "-V"], capture_output=True).returncode == 0
    return found if works else pytest.skip("python3.10 is not on the PATH")


def _pip(*arguments):
    subprocess.run(["env/bin/pip", "--quiet", *arguments], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.10", "this"])
def test_the_light_install(python, scenes, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    executable = sys.executable if python == "this" else _python_3_10()
    subprocess.run([executable, "-m", "venv", "env"], check=True)
    _pip("install", ROOT / "runtime")
    size = sum(path.lstat().st_size for path in Path("env").resolve().glob("lib/**/*"))
    print(f"Python {python}: {size / 1e6:.0f} MB, with pip itself")
    assert size < 400e6
    light.write_model()
    subprocess.run(["env/bin/python", light.__file__, scenes], check=True)
    subprocess.run(["env/bin/rgbdet", "predict", "--help"], check=True, capture_output=True)


@pytest.mark.slow
def test_either_install_replaces_the_other(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    _pip("wheel", "--no-deps", ROOT, "--wheel-dir", "complete")
    _pip("wheel", "--no-deps", ROOT / "runtime", "--wheel-dir", "light")
    (site,) = Path("env").glob("lib/*/site-packages")
    source = {path.relative_to(ROOT / "src") for path in ROOT.glob("src/rgbdet/**/*.py")}
    for kind in ("complete", "light", "complete"):
        _pip("install", "--no-deps", "--no-compile", *Path(kind).glob("*.whl"))
        (metadata,) = site.glob("rgbdet-*.dist-info/METADATA")
        assert ("Requires-Dist: torch" in metadata.read_text()) == (kind == "complete")
        assert {path.relative_to(site) for path in site.glob("rgbdet/**/*.py")} == source
        assert Path("env/bin/rgbdet").is_file()
