"""report.html: one offline file, made from what a study saved."""

from __future__ import annotations

import base64
import shlex
from pathlib import Path

import jinja2

from rgbdet.base.files import write_text
from rgbdet.config.options import DEFAULT_THRESHOLD
from rgbdet.evaluation.scores import METRIC_NAMES
from rgbdet.study import wording
from rgbdet.study.record import REPORT_FILE, read_study
from rgbdet.study.statistics import RESAMPLES


def _figure(value: float | None, signed: bool = False) -> str:
    return "\N{EN DASH}" if value is None else format(value, "+.1f" if signed else ".1f")


def write_report(folder: Path) -> Path:
    study = read_study(folder)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("rgbdet.study"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["figure"] = _figure
    pages.filters["embedded"] = lambda name: base64.b64encode((folder / name).read_bytes()).decode()
    ends = [0, *(end for arm in study.compared for end in arm.interval)]
    low, spread = min(ends), max(max(ends) - min(ends), 1)
    best, run = wording.best_run(study)
    page = pages.get_template("report.html").render(
        study=study,
        wording=wording,
        metrics=METRIC_NAMES,
        resamples=RESAMPLES,
        threshold=DEFAULT_THRESHOLD,
        across=lambda gain: f"{6 + 88 * (gain - low) / spread:.1f}%",
        best=best,
        command=f"rgbdet predict {shlex.quote(str(folder / run))} YOUR_IMAGES",
        rows=list(dict.fromkeys(arm.row for arm in study.arms)),
        columns=list(dict.fromkeys(arm.column for arm in study.arms)),
        cells={(arm.row, arm.column): arm for arm in study.arms},
    )
    write_text(folder / REPORT_FILE, page)
    return folder / REPORT_FILE
