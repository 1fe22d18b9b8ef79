"""Training the runs of a study, here or on a Ray cluster."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from rgbdet.estimation.estimator import Estimator
from rgbdet.inference.run import Run
from rgbdet.models.devices import choose_device
from rgbdet.parallel.ray_cluster import spread
from rgbdet.progress import note
from rgbdet.study.design.arms import Arm
from rgbdet.study.running.plan import TrainingJob
from rgbdet.training.loop import TrainContext
from rgbdet.training.train import train_run


@dataclass(frozen=True)
class StudySetup:
    """What all runs of a study share. cluster: the address of a Ray cluster to train on."""

    folder: Path
    context: TrainContext
    estimator: Estimator | None
    cluster: str | None

    def estimator_of(self, arm: Arm) -> Estimator | None:
        return self.estimator if arm.depth == "estimated" else None


def train_arms(setup: StudySetup, first_seeds: list[TrainingJob], seeds: int) -> list[Arm]:
    """Train what the folder lacks, one seed of all arms at a time. Gives the arms with `runs`."""
    jobs = [job.later_seed(offset) for offset in range(seeds) for job in first_seeds]
    # Tasks are indices, so that a cluster is sent the data once.
    runs = spread(_train_one, (setup, jobs), range(len(jobs)), setup.cluster)
    for index, run in enumerate(runs):
        left = 0 if setup.cluster else run.seconds * (len(jobs) - index - 1) / 60
        rest = f"; about {left:.0f} min of training left" if left >= 1 else ""
        note(f"{_label(jobs, index)}: box AP {run.metrics['box']['AP']:.1f}{rest}")
    return [
        replace(first.arm, runs=[job.folder for job in jobs if job.arm is first.arm])
        for first in first_seeds
    ]


def _label(jobs: list[TrainingJob], index: int) -> str:
    job = jobs[index]
    return f"run {index + 1} of {len(jobs)}: {job.arm.name}, seed {job.run.recipe.seed}"


def _train_one(common: tuple[StudySetup, list[TrainingJob]], index: int) -> Run:
    setup, jobs = common
    job, context = jobs[index], replace(setup.context, label=_label(jobs, index))
    if setup.cluster and context.device.type != "cpu":
        context = replace(context, device=choose_device())
    estimator = setup.estimator_of(job.arm)
    return train_run(job.data, job.run, setup.folder / job.folder, context, estimator).run
