"""report.html and the tables beside it, made from what a study saved."""

from __future__ import annotations

import base64
import math
import shlex
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jinja2

from rgbdet.evaluation.scores import METRIC_NAMES
from rgbdet.storage.files import parsing, write_text
from rgbdet.storage.tables import as_csv, as_latex, as_markdown
from rgbdet.study.analysis.bootstrap import RESAMPLES
from rgbdet.study.record import REPORT_FILE, STUDY_FILE, ArmResult, Study, read_study
from rgbdet.study.report import findings, tables

# The page shows this many classes at most. The CSV files hold them all.
MOST_CLASSES, MOST_CONFUSED = 100, 20


def _figure(value: float | None, signed: bool = False) -> str:
    return "\N{EN DASH}" if value is None else format(value, "+z.1f" if signed else "z.1f")


def _scale(ends: Iterable[Iterable[float] | None]) -> Callable[[float], str]:
    """Where a value lies across a plot that shows all these intervals, and zero."""
    values = [0, *(end for pair in ends for end in pair or ())]
    low, spread = min(values), max(max(values) - min(values), 1)
    return lambda value: f"{5 + 90 * (value - low) / spread:.1f}%"


def _round_up(value: float) -> float:
    """The top of an axis whose quarters are round numbers."""
    unit = 4 * 10 ** math.floor(math.log10(max(value, 0.004) / 4))
    return max(1, math.ceil(value / unit)) * unit


def _confusion(study: Study, arm: ArmResult) -> dict[str, Any]:
    """The cells, and the classes in which they weigh most."""
    cells = tables.confusion_change(study, arm)
    weights = Counter[int]()
    nothing = len(study.data.objects)
    for pair, count in cells.items():
        weights.update({label: round(100 * abs(count)) for label in pair if label != nothing})
    labels = sorted(label for label, _ in weights.most_common(MOST_CONFUSED))
    largest = max(map(abs, cells.values()), default=1)
    return {"cells": cells, "labels": labels, "nothing": nothing, "largest": largest}


def write_report(folder: Path) -> Path:
    study = read_study(folder)

    def embedded(name: str) -> str:
        with parsing(folder / STUDY_FILE, "a study with its examples", "Copy the study again."):
            path = (folder / name).resolve()
            path.relative_to(folder.resolve())  # A study from elsewhere must not embed other files.
            return base64.b64encode(path.read_bytes()).decode()

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("rgbdet.study.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"figure": _figure, "embedded": embedded}
    pages.globals |= {"study": study, "findings": findings, "tables": tables, "scale": _scale}
    pages.globals |= {"metrics": METRIC_NAMES, "confusion": _confusion, "round_up": _round_up}
    common = dict(Counter(study.data.objects).most_common(MOST_CLASSES))
    pages.globals["classes"] = [name for name in study.data.objects if common.get(name)]
    page = pages.get_template("report.html").render(
        resamples=RESAMPLES,
        best=study.best,
        command=f"rgbdet predict {shlex.quote(str(folder / (study.model or '')))} YOUR_IMAGES",
        rows=list(dict.fromkeys(arm.row for arm in study.arms)),
        columns=list(dict.fromkeys(arm.column for arm in study.arms if not arm.is_control)),
        cells={(arm.row, arm.column): arm for arm in study.arms},
    )
    for name, table in tables.all_tables(study).items():
        write_text(folder / "tables" / f"{name}.csv", as_csv(table))
    write_text(folder / "tables" / "arms.md", as_markdown(tables.main_table(study)))
    write_text(folder / "tables" / "arms.tex", as_latex(tables.main_table(study)))
    write_text(folder / REPORT_FILE, page)
    return folder / REPORT_FILE
