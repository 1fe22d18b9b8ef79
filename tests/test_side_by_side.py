"""Runs in worker processes: the same results, the same errors, and no process left behind."""

import operator
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest
from test_scale import assert_same_weights

import rgbdet
from rgbdet import RgbdetError
from rgbdet.base.errors import choose
from rgbdet.config.options import DataOptions, Selection
from rgbdet.config.presets import choose_recipe
from rgbdet.data.dataset import open_dataset
from rgbdet.data.training_data import prepare
from rgbdet.models.fusions import FUSIONS, Fusion
from rgbdet.parallel.processes import PoolUnavailable, ProcessPool
from rgbdet.progress import note
from rgbdet.study.running.train import suits_a_worker
from rgbdet.training.plan import plan

FEW = {"candidates": 10, "max_candidates": 10, "size": 64}
# It has no `__main__` guard. One worker is busy when the test stops the script.
SCRIPT = """
import operator, time
from rgbdet.parallel.processes import ProcessPool
pool = ProcessPool(1, print)
print(*pool.map(operator.add, 1, [1]), flush=True)
list(pool.map(operator.call, time.sleep, [60]))
"""


@pytest.fixture
def pool():
    lines = []
    with closing(ProcessPool(2, lines.append)) as pool:
        pool.lines = lines
        yield pool


def test_results_lines_and_errors_reach_the_caller(pool):
    assert sorted(pool.map(operator.mul, 3, range(5))) == [0, 3, 6, 9, 12]
    list(pool.map(os.write, 1, ["é\n".encode()]))
    with pytest.raises(ZeroDivisionError, match="In a worker process"):
        list(pool.map(operator.truediv, 1, [0]))
    assert (pool.lines, pool.workers) == (["é"], [])
    with pytest.raises(RgbdetError, match="--fusion: unknown value 'x'"):
        list(pool.map(operator.call, partial(choose, {}, "x"), ["--fusion"]))


def test_a_worker_that_showed_progress_ends_without_a_warning(pool):
    list(pool.map(operator.call, note, ["working"]))
    pool.close()
    assert pool.lines == ["working"]


def test_the_callers_own_code_and_a_dead_worker_are_told_from_errors(pool):
    with pytest.raises(PoolUnavailable, match="only in this process"):
        list(pool.map(operator.call, lambda _: 0, [1]))
    assert not pool.workers
    with pytest.raises(PoolUnavailable, match="a worker process ended"):
        list(pool.map(operator.call, sys.exit, [1]))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("stop", [pytest.param("SIGINT", marks=pytest.mark.slow), "SIGKILL"])
def test_workers_end_with_their_parent(stop):
    Path("script.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (worker,) = Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().split()
        time.sleep(0.3)
        parent.send_signal(getattr(signal, stop))

    def is_running():
        try:
            return Path(f"/proc/{worker}/stat").read_text().split()[2] != "Z"
        except OSError:
            return False

    deadline = time.monotonic() + 10
    while is_running() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running()


@pytest.fixture
def two_cores(monkeypatch):
    """Treats the tests' tiny runs as worth a process each."""
    for module in ("train", "duration"):
        monkeypatch.setattr(f"rgbdet.study.running.{module}.TINY_RUN_PIXELS", 0)
    monkeypatch.setattr("rgbdet.study.running.train.available_cores", lambda: 2)
    monkeypatch.setattr("rgbdet.study.running.train.BYTES_PER_WORKER", 1)


def test_a_study_side_by_side_equals_one_in_sequence(scenes, quick, shell, monkeypatch, request):
    monkeypatch.setitem(FUSIONS, "mine", FUSIONS["gate"])
    options = quick | {"seeds": 1, "fusion": "mine", "score_subset": 3, "optimizer": "sgd"} | FEW
    with monkeypatch.context() as tiny:
        tiny.setattr("rgbdet.parallel.processes._Worker", None)  # Tiny runs start no process.
        alone = rgbdet.compare(scenes, "alone", **options)
    request.getfixturevalue("two_cores")
    monkeypatch.setattr("rgbdet.study.running.train.train_run", None)  # Only workers can train.
    _, together, progress = shell("compare", scenes, "--json", out="together", **options)
    assert progress.index("min for 2 runs, 2 at a time") < progress.index("preset quick")
    for ours, theirs in zip(alone["arms"], together["arms"], strict=True):
        assert_same_weights(ours["runs"][0], theirs["runs"][0])


@pytest.mark.parametrize(("seeds", "announced"), [(1, False), (2, True)])
def test_a_control_is_announced_only_where_it_may_train(
    scenes, quick, capsys, monkeypatch, seeds, announced
):
    monkeypatch.setattr("rgbdet.study.running.duration.TINY_RUN_PIXELS", 0)
    monkeypatch.setattr("rgbdet.study.running.schedule._train", Mock(side_effect=InterruptedError))
    with pytest.raises(InterruptedError):
        rgbdet.compare(scenes, **quick | {"seeds": seeds, "control": "needed"} | FEW)
    progress = capsys.readouterr().err
    assert f"min for {2 * seeds} runs" in progress
    assert ("needs its control" in progress) == announced


@pytest.mark.parametrize(
    ("change", "suits"),
    [
        ({}, True),
        ({"heads": "light"}, False),
        ({"size": 480}, False),
        ({"backbone": "vgg16"}, False),
        ({"backbone": "vgg16", "heads": "full", "backbone_rate": 0}, True),
    ],
)
def test_fine_tuning_goes_side_by_side_only_where_it_is_small(scenes, change, suits):
    small = {"detector": "faster-rcnn-c4", "backbone": "resnet18", "heads": "tiny", "size": 160}
    recipe = choose_recipe(small | {"fusion": "late"} | change, has_gpu=False)
    data = prepare(open_dataset(scenes), DataOptions(), Selection())
    assert suits_a_worker(plan(data, recipe)) == suits


def test_a_fusion_of_the_callers_own_trains_in_this_process(
    scenes, quick, shell, two_cores, monkeypatch
):
    own = Fusion("backbone", lambda *channels: FUSIONS["add"].merge(*channels))
    monkeypatch.setitem(FUSIONS, "mine", own)
    code, _, progress = shell(
        "compare", scenes, fusion="mine", seeds=1, score_subset=2, **quick | FEW
    )
    assert code == 0
    assert "runs go one after another" in progress
