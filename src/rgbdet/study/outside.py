"""Judging results without training: those of other tools, or of one model."""

from __future__ import annotations

from pathlib import Path

from rgbdet.base.errors import RgbdetError
from rgbdet.data.dataset import Dataset
from rgbdet.data.facts import Facts
from rgbdet.data.frame import Frame
from rgbdet.data.inspection import QUICK_ALIGNMENT, inspect, summarise_depth
from rgbdet.study.analysis import Analysis
from rgbdet.study.conclusion import conclude, featured
from rgbdet.study.entries import Entry
from rgbdet.study.record import DataSummary, Study
from rgbdet.study.scenes import Scenes


def facts_of(dataset: Dataset, frames: list[Frame]) -> dict[Frame, Facts] | None:
    """None for labels that come without their pictures."""
    if not all(frame.image.path.is_file() for frame in frames):
        dataset.notes.append("pictures are absent, so each frame counts as its own recording")
        return None
    facts = inspect({"scored": frames}, dataset.problems, dataset.notes, QUICK_ALIGNMENT)
    dataset.problems.settle()
    return facts


def judge_results(
    folder: Path,
    dataset: Dataset,
    frames: list[Frame],
    facts: dict[Frame, Facts] | None,
    entries: list[Entry],
    groups: dict[str, list[int]],
) -> None:
    """Write a study of these entries into `folder`, which the caller claims."""
    if not any(frame.truth and not frame.truth.ignored.all() for frame in frames):
        raise RgbdetError(
            dataset.root, "the scored frames have no objects", "Score another --split."
        )
    depth = summarise_depth(list(facts.values())) if facts else None
    estimated = depth and (depth.estimated or any(e.arm.depth == "estimated" for e in entries))
    sources = {"estimated" if estimated else "sensor": frames} if depth else {}
    analysis = Analysis(Scenes(frames, facts, sources, groups))
    results, split = analysis.results(entries), entries[0].seeds[0].scores["split"]
    summary = DataSummary(
        dataset.root.resolve().name, dataset.format, 0, split, len(frames), {},
        "" if estimated else str(depth or ""), False, dataset.notes,
    )  # fmt: skip
    title = "Does depth help?" if len(entries) > 1 else "How good is this model?"
    shown = (featured(results) or results)[0].name
    conclude(folder, Study(title, summary, results, [], [], {}), analysis, entries, shown)
