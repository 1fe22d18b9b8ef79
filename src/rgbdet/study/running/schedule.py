"""Spending runs where they decide: a control after a gain, and seeds while the answer is open."""

from __future__ import annotations

from rgbdet.parallel import distributed
from rgbdet.progress import note
from rgbdet.study.analysis.eval_set import EvalSet
from rgbdet.study.analysis.runs import Runs, score_arms
from rgbdet.study.analysis.statistics import next_step
from rgbdet.study.analysis.verdicts import compare_arms
from rgbdet.study.design.arms import Arm
from rgbdet.study.design.grid import Grid
from rgbdet.study.running.duration import announce_duration
from rgbdet.study.running.plan import PlannedArm, TrainingJob, earlier_arms
from rgbdet.study.running.train import Trainer


def train_until_settled(
    trainer: Trainer,
    grid: Grid,
    eval_set: EvalSet,
    planned: list[PlannedArm],
    controls: list[PlannedArm],
) -> tuple[list[Arm], Runs]:
    """Gives every arm that the folder then holds, and its scored runs."""
    folder, allowed = trainer.setup.folder, grid.seeds(len(planned[0].splits))
    sequential = len(allowed) > 1
    # Finished seeds always count, so that nobody can choose a verdict by leaving some out.
    finished = list(filter(None, (own.finished_seeds(folder) for own in planned)))
    seeds = max(allowed[0], (max if sequential else min)(finished, default=0))
    waiting = {own.arm.name: own for own in controls}
    begun = [own for own in controls if grid.always_controls or own.finished_seeds(folder)]
    active = planned + [waiting.pop(own.arm.name) for own in begun]
    if not trainer.setup.cluster and distributed.world_size() == 1:
        possible = range(seeds, max(seeds, allowed[-1]) + 1)
        announce_duration(trainer, active, list(waiting.values()), possible)

    runs: Runs = {}
    trained: dict[str, float] = {}
    while True:
        jobs = [job for n in range(seeds) for own in active for job in own.jobs(n)]
        _train(trainer, jobs, trained)
        arms = [own.with_runs(seeds) for own in active]
        arms += earlier_arms(folder, arms, grid.options.metric)
        runs = score_arms(eval_set, arms, folder, runs)
        comparisons, steps = compare_arms(eval_set, arms, runs, sequential), {}
        for arm in (own.arm for own in planned if own.arm.baseline):
            first, *others = comparisons[arm.name].values()
            if step := next_step(first, others, arm.control in waiting, sequential):
                steps[arm.control or "", step] = arm.name, first.baseline.gain
        if not steps:
            return arms, runs
        for (control, step), (name, gain) in steps.items():
            if step == "control":
                note(f"{name} beats its baseline ({gain:+.1f} AP), so its control trains now")
                active.append(waiting.pop(control))
        if any(step == "seed" for _, step in steps):
            note(f"the answer is still open after {seeds} seeds, so one more is added")
            seeds += 1


def _train(trainer: Trainer, jobs: list[TrainingJob], trained: dict[str, float]) -> None:
    """trained: the box AP of each run so far, by its folder. It is added to."""
    pending = [job for job in jobs if job.folder not in trained]
    firsts = {job.arm.name: job for job in reversed(jobs)}
    for job, run in trainer.train(pending):
        trained[job.folder] = run.metrics["box"]["AP"]
        note(f"run {len(trained)} of {len(jobs)}: {job.label}: box AP {trained[job.folder]:.1f}")
        for own in (own for own in firsts.values() if own.arm.is_compared):
            pair = own.folder, firsts[own.arm.baseline or ""].folder
            if job.folder in pair and trained.keys() >= set(pair):
                gain = trained[pair[0]] - trained[pair[1]]
                note(f"first estimate: {own.arm.name} gains {gain:+.1f} box AP in one pair of runs")
