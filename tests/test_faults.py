"""Kills, full disks and damaged files: a recovery or a clear message, and nothing lost."""

import errno
import random
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import rgbdet
from rgbdet import RgbdetError
from rgbdet.parallel import ray_cluster
from rgbdet.storage import cache, files
from rgbdet.storage.cache import ArrayCache
from rgbdet.training import loop

# Runs the command in one child after another, each killed at the given count of steps and writes.
# A write is cut off before its file takes its place. The children share the slow imports.
KILLER = """
import os, sys, torch, signal
import rgbdet.api.comparing, rgbdet.api.estimating, rgbdet.models.closeup.detector
from rgbdet.cli.main import main
from rgbdet.training import loop
loop.SECONDS_BETWEEN_SAVES = -1e9
for left in map(int, sys.argv[1].split()):
    if os.fork():
        print(os.waitstatus_to_exitcode(os.wait()[1]), file=open("exits", "a"), flush=True)
        continue
    def counted(work):
        def call(*arguments):
            global left
            left -= os.environ["RGBDET_CACHE"] not in str(arguments[0])
            if not left:
                os.kill(os.getpid(), signal.SIGKILL)
            return work(*arguments)
        return call
    os.replace, loop._update = counted(os.replace), counted(loop._update)
    os._exit(main(sys.argv[2:]))
"""


def weights(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("model.safetensors")}


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.slow
@pytest.mark.parametrize(
    ("verb", "more"), [("train", {}), ("depth train", {}), ("compare", {"seeds": 1, "steps": 2})]
)
def test_kills_at_random_points_change_nothing(scenes, quick, command, verb, more):
    options, draw = quick | {"steps": 6, "score_subset": 3} | more, random.Random(verb)
    for out, kills in (("whole", []), ("killed", [draw.randint(2, 6) for _ in range(5)])):
        line = command(*verb.split(), scenes, out=out, **options)[3:]
        subprocess.run(
            [sys.executable, "-c", KILLER, " ".join(map(str, [*kills, -1])), *line], check=True
        )
    assert Path("exits").read_text().split() == ["0", *["-9"] * 5, "0"]
    assert weights("killed") == weights("whole") != {}
    assert not list(Path("killed").rglob("*.part*"))


@pytest.fixture
def interrupted(data, quick, monkeypatch):
    """Gives the options of a run in `run` that Ctrl-C stopped after two steps."""
    update = loop._update

    def stopping(*arguments):
        if arguments[-1] == 2:
            raise KeyboardInterrupt
        return update(*arguments)

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SAVES", -1e9)
    monkeypatch.setattr(loop, "_update", stopping)
    with pytest.raises(KeyboardInterrupt):
        rgbdet.train(data, "run", **quick | {"steps": 4})
    monkeypatch.setattr(loop, "_update", update)
    return quick | {"steps": 4}


def test_a_damaged_checkpoint_starts_the_run_again(data, interrupted, capsys):
    stored = bytearray((path := Path("run/checkpoint.safetensors")).read_bytes())
    stored[-1000] ^= 1
    path.write_bytes(stored)
    for out in ("run", "whole"):
        rgbdet.train(data, out, **interrupted)
    assert "is damaged" in capsys.readouterr().err
    assert weights("run") == weights("whole")


def test_a_full_disk_is_named_and_keeps_the_checkpoint(data, interrupted, monkeypatch, shell):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(files.os, "replace", full)
        code, _, error = shell("train", data, out="run", **interrupted)
    assert code == 1
    assert "run/log.csv: No space left" in error
    assert "resuming at step 2" in shell("train", data, out="run", **interrupted)[2]


def test_an_image_that_goes_bad_is_named_and_the_run_resumes(
    data, interrupted, monkeypatch, capsys
):
    path, compute = data / "images/0003.jpg", loop.cache_features
    whole = path.read_bytes()
    monkeypatch.setattr(loop, "cache_features", lambda *_: path.write_bytes(b"bad"))
    with pytest.raises(RgbdetError, match=r"0003\.jpg"):
        rgbdet.train(data, "run", **interrupted)
    monkeypatch.setattr(loop, "cache_features", compute)
    path.write_bytes(whole)
    rgbdet.train(data, "run", **interrupted)
    assert "resuming at step 2" in capsys.readouterr().err


def test_a_flipped_bit_in_the_cache_is_noticed(tmp_path):
    ArrayCache(tmp_path).put("ab", np.zeros(500))
    (path,) = tmp_path.rglob("*.npy")
    path.write_bytes(path.read_bytes().replace(bytes(800), bytes(799) + b"1", 1))
    assert ArrayCache(tmp_path).get("ab") is None


def test_the_cache_keeps_to_its_limit_and_clears_only_its_own(tmp_path, monkeypatch, shell):
    monkeypatch.setenv("RGBDET_CACHE", str(tmp_path))
    monkeypatch.setenv("RGBDET_CACHE_GB", "0.0001")
    monkeypatch.setattr(cache, "IN_USE_SECONDS", 0)
    (tmp_path / "mine.npy").write_text("mine")
    for number in range(40):
        ArrayCache.named("depth").put(cache.fingerprint(number), np.zeros(1000))
    assert ArrayCache.named("depth").get(cache.fingerprint(39)) is not None
    assert 50_000 < shell("cache", "--json")[1]["parts"]["depth"]["bytes"] <= 100_000
    assert "cleared" in shell("cache", "--clear")[1]
    assert list(tmp_path.rglob("*.npy")) == [tmp_path / "mine.npy"]


def test_the_cache_deletes_no_array_of_the_users(tmp_path, monkeypatch):
    monkeypatch.setenv("RGBDET_CACHE", str(tmp_path))
    monkeypatch.setenv("RGBDET_CACHE_GB", "0.00002")
    monkeypatch.setattr(cache, "IN_USE_SECONDS", 0)
    (folder := tmp_path / "depth/07").mkdir(parents=True)
    mine = {folder / "000001.npy", folder / f"{'07' * 32}.npy"}
    for path in mine:
        np.save(path, np.zeros(5000))
    for number in range(6):
        ArrayCache.named("depth").put(cache.fingerprint(number), np.zeros(1000))
    assert rgbdet.cache()["parts"]["depth"] == {"entries": 2, "bytes": 2 * 8132}
    assert rgbdet.cache(clear=True)["freed_bytes"] == 2 * 8132
    assert set(tmp_path.rglob("*.npy")) == mine


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_resumed_run_lets_go_of_its_checkpoint(data, interrupted, monkeypatch):
    save, mapped = loop.save_checkpoint, []

    def saving(path, *rest):
        mapped.append(str(path.resolve()) in Path("/proc/self/maps").read_text())
        save(path, *rest)

    monkeypatch.setattr(loop, "save_checkpoint", saving)
    rgbdet.train(data, "run", **interrupted)
    assert mapped == [False, False]


def test_a_run_resumes_after_its_log_was_edited(data, interrupted, capsys):
    Path("run/log.csv").write_text("mine")
    rgbdet.train(data, "run", **interrupted)
    assert "resuming at step 2" in capsys.readouterr().err
    assert Path("run/set-aside-1/log.csv").read_text() == "mine"


@pytest.mark.parametrize("failing", ["get", "put"])
def test_a_failure_of_the_cluster_gives_one_message(monkeypatch, failing):
    errors = pytest.importorskip("ray.exceptions")
    lost = errors.ObjectLostError("00" * 28, None, "")

    def wrapped(cause):
        return errors.RayTaskError("work", "trace", cause, "title", 1, "host").as_instanceof_cause()

    def run(error):
        ray = Mock(exceptions=errors, cluster_resources=lambda: {"CPU": 1})
        getattr(ray, failing).side_effect, ray.cancel.side_effect = error, errors.RaySystemError("")
        monkeypatch.setattr(ray_cluster, "connect", lambda _: ray)
        list(ray_cluster.map_on_cluster(max, 1, [2, 3], "local"))

    for error, words in (
        (errors.NodeDiedError("gone"), "NodeDiedError: gone"),
        (lost, "ObjectLostError"),
        (wrapped(lost), "ObjectLostError"),
        (errors.LocalRayletDiedError(), "LocalRayletDiedError"),
        (errors.OutOfDiskError(), "OutOfDiskError"),
        (errors.WorkerCrashedError(), "workers died"),
    ):
        with pytest.raises(RgbdetError, match=f"{words}.*the same command resumes"):
            run(error)
    with pytest.raises(KeyError):
        run(wrapped(KeyError("a bug is no fault of the cluster")))
