"""The manual's commands and examples run, on a small set and with a small model."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from rgbdet.api import estimating, training
from rgbdet.cli.reference import reference
from rgbdet.config import presets
from rgbdet.models.fusions import FUSIONS
from rgbdet.study.design import grid

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text("utf-8"))


@pytest.fixture(autouse=True)
def my_data(scenes, quick, monkeypatch, traced_export):
    shutil.copytree(scenes, "my_data")
    choose, choose_depth = presets.choose_recipe, estimating.choose_depth_recipe

    def small(given, has_gpu):
        return choose(given if "optimizer" in given else {**given, **quick}, has_gpu)

    for module in (training, grid):
        monkeypatch.setattr(module, "choose_recipe", small)
    monkeypatch.setattr(
        estimating, "choose_depth_recipe", lambda given, gpu: choose_depth(given | quick, gpu)
    )
    monkeypatch.setattr("rgbdet.study.running.robustness.ROBUSTNESS_FRAMES", 2)
    monkeypatch.setattr(grid.Grid, "seeds", lambda *_: range(1, 2))
    yield
    FUSIONS.pop("scale", None)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"docs/{name}.md" for name in ["data", "training", "verdict", "deployment", "objects"]),
        *(pytest.param(f"docs/{name}.md", marks=pytest.mark.slow) for name in ["depth", "studies"]),
    ],
)
def test_commands_and_examples(page, shell):
    lines = [line for block in blocks(ROOT / page, "sh") for line in block.splitlines()]
    commands = [
        shlex.split(line, comments=True)
        for line in lines
        if re.match("rgbdet .*(my_data|runs/)", line)
    ]
    assert commands
    for _, *arguments in commands:
        assert shell(*arguments)[0] == 0, arguments
    for example in blocks(ROOT / page, "python"):
        assert len(example.splitlines()) < 30
        exec(example, {})


def test_the_study_file_example(shell):
    (example,) = blocks(ROOT / "docs/studies.md", "toml")
    Path("mine.toml").write_text(example)
    _, result, _ = shell("compare", "my_data", "--json", study="mine.toml", seeds=1)
    assert [arm["name"] for arm in result["arms"]] == ["RGB", "gray", "hha"]


def test_the_tables_of_the_papers_pick_arms(shell):
    text = (ROOT / "docs/studies.md").read_text("utf-8")
    first, second = text.split("This MSc thesis")
    for study, part in (("cetinkaya-2022", first), ("cakirgoz-2022", second)):
        picks = re.findall(r'\| `--arms "?([^ "`]+)', part)
        assert len(picks) >= 3
        code, _, _ = shell("compare", "my_data", "--dry-run", study=study, arms=",".join(picks))
        assert code == 0


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text("utf-8") == reference(), "run: make reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
