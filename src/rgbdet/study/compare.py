"""Training every arm of a study, and testing the models."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rgbdet.base import team
from rgbdet.base.cluster import spread
from rgbdet.base.progress import note
from rgbdet.data.training_data import TrainingData
from rgbdet.estimation.estimator import Estimator
from rgbdet.inference.model import Model
from rgbdet.inference.run import RUN_FILE, Run
from rgbdet.models.devices import choose_device
from rgbdet.study import wording
from rgbdet.study.analysis import Analysis
from rgbdet.study.conclusion import conclude, featured
from rgbdet.study.design import Arm, Source
from rgbdet.study.entries import Entry, trained_entry
from rgbdet.study.grid import Grid, Planned, plan_arms
from rgbdet.study.record import STUDY_FILE, ArmResult, DataSummary, Study, read_study
from rgbdet.study.scenes import Scenes, class_groups
from rgbdet.study.trials import read_trial, run_trial
from rgbdet.training.loop import Workplace
from rgbdet.training.train import train_run


@dataclass(frozen=True)
class Comparison:
    """sources: the data as it is, under None, and with each kind of depth that an arm uses.

    cluster: the address of a Ray cluster to train on.
    """

    grid: Grid
    sources: Mapping[Source | None, TrainingData]
    estimator: Estimator | None
    folder: Path
    at: Workplace
    cluster: str | None = None
    synthetic: bool = False

    def run(self) -> Study:
        """Train what the folder lacks, then write the study and report. The caller claims it."""
        data, name = self.sources[None], self.estimator.name if self.estimator else ""
        groups = class_groups(data.classes, self.grid.design.groups, self.grid.options.groups)
        arms, controls = plan_arms(self.grid, self.sources, self.folder, name)
        scored = {str(source): own.scored for source, own in self.sources.items() if source}
        analysis = Analysis(Scenes(data.scored, data.facts, scored, groups))

        if not analysis.scenes.resampling.enough:
            note(wording.TOO_FEW)

        # Leaving finished seeds out would let one pick a verdict.
        seeds = max(self.grid.seeds, min(filter(None, map(self._finished, arms)), default=0))
        first = [own for own in controls if self.grid.always_controls or self._finished(own)]
        entries = self._train(arms + first, seeds)
        entries += self._earlier(entries)
        results = analysis.results(entries)
        helping = {arm.name for arm in results if arm.verdict == "helps"}
        needed = {own.arm.control for own in arms if own.arm.name in helping}
        needed -= {entry.arm.name for entry in entries}
        if late := [own for own in controls if own.arm.name in needed]:
            entries += self._train(late, seeds)
            results = analysis.results(entries)
        results.sort(key=lambda arm: arm.is_control)
        team.by_leader(lambda: self._conclude(analysis, entries, results, arms))
        return read_study(self.folder)

    def _finished(self, planned: Planned) -> int:
        return len(list(self.folder.glob(f"runs/{planned.arm.slug}-seed[0-9]*/{RUN_FILE}")))

    def _train(self, arms: list[Planned], seeds: int) -> list[Entry]:
        tasks: list[tuple[int, int, str]] = []
        for offset, (index, own) in itertools.product(range(seeds), enumerate(arms)):
            name = f"{own.arm.name}, seed {own.run.recipe.seed + offset}"
            tasks.append((index, offset, f"run {len(tasks) + 1} of {seeds * len(arms)}: {name}"))
        runs = spread(_train_one, (self, arms), tasks, self.cluster)
        for done, ((*_, label), run) in enumerate(zip(tasks, runs, strict=True), 1):
            left = 0 if self.cluster else run.seconds * (len(tasks) - done) / 60
            rest = f"; about {left:.0f} min of training left" if left >= 1 else ""
            note(f"{label}: box AP {run.metrics['box']['AP']:.1f}{rest}")
        return [
            trained_entry(own.arm, self.folder, [own.seeded(n)[0] for n in range(seeds)])
            for own in arms
        ]

    def _earlier(self, entries: list[Entry]) -> list[Entry]:
        """The arms that earlier commands finished. They stay, and count in the correction."""
        if not (self.folder / STUDY_FILE).is_file():
            return []
        names = {entry.arm.name for entry in entries}
        earlier, metric = read_study(self.folder).arms, self.grid.options.metric
        # A row is judged by one metric, which this command may have changed.
        metrics = {entry.arm.row: entry.arm.metric for entry in entries}
        kept = []
        for a in (arm for arm in earlier if arm.name not in names):
            own = metrics.get(a.row, metric or a.metric)
            arm = Arm(a.name, a.row, a.column, a.baseline, {}, own, a.depth, a.control)
            kept.append(trained_entry(arm, self.folder, a.runs))
        return kept

    def _model(self, run: str, arm: Arm) -> Model:
        model = Model.open(self.folder / run, self.at.device)
        model.estimator = self.estimator if arm.depth == "estimated" and model.uses_depth else None
        return model

    def _conclude(
        self,
        analysis: Analysis,
        entries: list[Entry],
        results: list[ArmResult],
        arms: list[Planned],
    ) -> None:
        data, present = self.sources[None], {own.arm.name for own in arms}
        best = featured([arm for arm in results if arm.name in present])
        stressed = {name for arm in best for name in (arm.name, arm.baseline)}
        for own in arms:
            run, metric = own.seeded(0)[0], own.arm.metric if own.arm.name in stressed else None
            run_trial(self.folder, run, partial(self._model, run, own.arm), own.data.scored, metric)
        for index, arm in enumerate(results):
            trial = read_trial(self.folder, arm.runs[0])
            details = replace(arm.details, stress=trial.stress)
            results[index] = replace(arm, milliseconds=trial.milliseconds, details=details)

        depths = [str(own.depth) for source, own in self.sources.items() if source]
        depths += [f"the estimator is {self.estimator.name}"] if self.estimator else []
        summary = DataSummary(
            data.root.resolve().name, data.format, len(data.train), data.scored_name,
            len(data.scored), {}, "; ".join(depths), self.synthetic, data.notes,
        )  # fmt: skip
        design = self.grid.design
        study = Study(design.title, summary, results, [], design.published, self.grid.changed)
        conclude(self.folder, study, analysis, entries, best[0].name)


def _train_one(common: tuple[Comparison, list[Planned]], task: tuple[int, int, str]) -> Run:
    (comparison, arms), (index, offset, label) = common, task
    own, at = arms[index], replace(comparison.at, label=label)
    if comparison.cluster and at.device.type != "cpu":
        at = replace(at, device=choose_device())
    name, run = own.seeded(offset)
    estimator = comparison.estimator if own.arm.depth == "estimated" else None
    return train_run(own.data, run, comparison.folder / name, at, estimator).run
