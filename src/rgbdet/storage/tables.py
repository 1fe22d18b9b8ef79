"""Tables as CSV, Markdown and LaTeX, in which a user's names stay text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence

Rows = Iterable[Sequence[object]]
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"} | {sign: f"{{{sign}}}" for sign in "[]*"}


def as_csv(rows: Rows) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def cell(value: object) -> object:
        if isinstance(value, str):
            return f"'{value}" if re.match(r"\s*[=+\-@]|[\t\r]", value) else value
        return round(value, 4) if isinstance(value, float) else value

    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()


def _printed(value: object) -> str:
    text = "" if value is None else f"{value:.1f}" if isinstance(value, float) else str(value)
    return " ".join(text.split())


def as_markdown(rows: Rows) -> str:
    header, *body = (
        [re.sub(r"[][\\`*_<>|&$~!#]", r"\\\g<0>", _printed(value)) for value in row] for row in rows
    )
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *body))


def as_latex(rows: Rows) -> str:
    header, *body = (
        [_printed(value).translate(str.maketrans(LATEX)) for value in row] for row in rows
    )
    first, *rest = (" & ".join(row) + r" \\" for row in (header, *body))
    start = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
    return "\n".join([start, r"\hline", first, r"\hline", *rest, r"\hline", r"\end{tabular}", ""])
