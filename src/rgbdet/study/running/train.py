"""Training the runs of a study: one after another, side by side, or on a Ray cluster."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rgbdet.config.options import Recipe
from rgbdet.depth.encodings import ENCODINGS
from rgbdet.estimation.estimator import Estimator
from rgbdet.inference.run import Run
from rgbdet.models.build import count_parameters, meta_detector
from rgbdet.models.detectors import DETECTORS
from rgbdet.models.devices import choose_device
from rgbdet.models.fusions import FUSIONS
from rgbdet.parallel import distributed
from rgbdet.parallel.processes import PoolUnavailable, ProcessPool
from rgbdet.parallel.ray_cluster import map_on_cluster
from rgbdet.parallel.threads import WORKERS
from rgbdet.progress import note
from rgbdet.study.design.arms import Arm
from rgbdet.study.running.plan import TrainingJob
from rgbdet.training.loop import TrainContext
from rgbdet.training.train import train_run, warm_cache

TINY_RUN_PIXELS = 200 * 336**2
"""A run that trains on fewer pixels ends about as soon as a new process has imported PyTorch."""
BYTES_PER_WORKER = 3 << 30
SMALL_STEP_PIXELS, SMALL_MODEL_WEIGHTS = 8 * 224**2, 50_000_000
REGISTRIES: dict[str, dict[str, Any]] = {
    "fusion": FUSIONS,
    "encoding": ENCODINGS,
    "detector": DETECTORS,
}


@dataclass(frozen=True)
class StudySetup:
    """What all runs of a study share. cluster: the address of a Ray cluster to train on."""

    folder: Path
    context: TrainContext
    estimator: Estimator | None
    cluster: str | None

    def estimator_of(self, arm: Arm) -> Estimator | None:
        return self.estimator if arm.depth == "estimated" else None


def available_cores() -> int:
    """PyTorch's own count, which respects OMP_NUM_THREADS, within this process's CPU affinity."""
    return min(torch.get_num_threads(), WORKERS)


def pixels_trained_on(recipe: Recipe) -> int:
    return (recipe.steps or 0) * recipe.batch_size * (recipe.size or 0) ** 2


def suits_a_worker(run: Run) -> bool:
    """Fine-tuning at any larger size takes too much memory, and keeps all cores busy by itself."""
    recipe = run.recipe
    if recipe.backbone_rate == 0:
        return True
    if recipe.heads != "tiny" or recipe.batch_size * (recipe.size or 0) ** 2 > SMALL_STEP_PIXELS:
        return False
    detector = meta_detector(recipe, run.backbone, len(run.classes), run.masks)
    return count_parameters(detector)["trainable"] <= SMALL_MODEL_WEIGHTS


class Trainer:
    """Trains what the study's folder lacks. Close it to end its worker processes.

    runs: one of each arm, which decide whether runs go side by side.
    """

    def __init__(self, setup: StudySetup, runs: list[Run]) -> None:
        self.setup, self.cores = setup, available_cores()
        tiny = max(pixels_trained_on(run.recipe) for run in runs) < TINY_RUN_PIXELS
        local = not setup.cluster and distributed.world_size() == 1
        on_cpu = setup.context.device.type == "cpu"
        parallel = local and on_cpu and not tiny and all(map(suits_a_worker, runs))
        self.pool = ProcessPool(min(self.cores, _workers_that_fit()) if parallel else 1, note)
        self.warmed: set[object] = set()

    def close(self) -> None:
        self.pool.close()

    def train(self, jobs: list[TrainingJob]) -> Iterator[tuple[TrainingJob, Run]]:
        """Each job with its run, as they finish."""
        done = set()
        pending = [job for job in jobs if not job.is_finished(self.setup.folder)]
        if min(self.pool.size, len(pending)) > 1:
            try:
                for index, run in self._side_by_side(pending):
                    done.add(pending[index].folder)
                    yield pending[index], run
            except PoolUnavailable as reason:
                note(f"note: runs go one after another, since {reason}")
                self.pool.size = 1
        rest = [job for job in jobs if job.folder not in done]
        # Tasks are indices, so that a cluster is sent the data once.
        runs = map_on_cluster(_train_one, (self.setup, rest), range(len(rest)), self.setup.cluster)
        yield from zip(rest, runs, strict=True)

    def _side_by_side(self, jobs: list[TrainingJob]) -> Iterator[tuple[int, Run]]:
        # A caller may have added to the registries, which a new process knows nothing of.
        entries = {
            option: {name: table[name] for name in _chosen(jobs, option) if name in table}
            for option, table in REGISTRIES.items()
        }
        common, workers = _Shared(self.setup, jobs, entries), min(self.pool.size, len(jobs))
        # The cache is filled first, in shards, or each run would compute all of it.
        for index, job in enumerate(jobs):
            if (key := _cache_key(job)) not in self.warmed:
                threads = self.cores // workers
                shards = [_Task(index, threads, (shard, workers)) for shard in range(workers)]
                list(self.pool.map(_work, common, shards))
                self.warmed.add(key)
        # The runs of a last, smaller round share the cores that would stand idle.
        left = len(jobs) % workers
        rounds = [workers] * (len(jobs) - left) + [left] * left
        tasks = [_Task(index, self.cores // size) for index, size in enumerate(rounds)]
        yield from self.pool.map(_work, common, tasks)


def _workers_that_fit() -> int:
    if not hasattr(os, "sysconf"):
        return WORKERS
    return max(1, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // BYTES_PER_WORKER)


def _chosen(jobs: list[TrainingJob], option: str) -> set[str]:
    return {getattr(job.run.recipe, option) for job in jobs}


def _cache_key(job: TrainingJob) -> object:
    """Equal for jobs that read the same views and features."""
    recipe = replace(job.run.recipe, seed=0, fusion="", encoding="")
    return (job.data.lender or job.data).digest, recipe


class _Shared(NamedTuple):
    setup: StudySetup
    jobs: list[TrainingJob]
    entries: dict[str, dict[str, Any]]


class _Task(NamedTuple):
    """shard: which of how many parts of the job's cache to fill, instead of training it."""

    job: int
    threads: int
    shard: tuple[int, int] | None = None


def _work(common: _Shared, task: _Task) -> tuple[int, Run]:
    torch.set_num_threads(task.threads)
    for option, entries in common.entries.items():
        REGISTRIES[option].update(entries)
    job = common.jobs[task.job]
    if task.shard:
        warm_cache(job.data, job.run, common.setup.context, *task.shard)
        return task.job, job.run
    return task.job, _train_one((common.setup, common.jobs), task.job)


def _train_one(common: tuple[StudySetup, list[TrainingJob]], index: int) -> Run:
    setup, jobs = common
    job = jobs[index]
    context = replace(setup.context, label=job.label)
    if setup.cluster and context.device.type != "cpu":
        context = replace(context, device=choose_device())
    estimator = setup.estimator_of(job.arm)
    return train_run(job.data, job.run, setup.folder / job.folder, context, estimator).run
