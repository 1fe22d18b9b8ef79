"""What differs between the files of one stream: a counter or a timestamp."""

from __future__ import annotations

import bisect
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import pairwise
from typing import Literal, NamedTuple

from rgbdet.data.discovery import naming

# Half a frame at 30 Hz and a little, as the TUM benchmark's own tool allows.
MAX_SECONDS_APART = 0.02
# Numbers that lie closer than this are a counter, and no camera's timestamps.
MIN_FRAME_INTERVAL = 0.005
_DATE = re.compile(r"(?<!\d)(20\d\d)" + r"\D?([0-5]\d)" * 5 + r"\D?(\d{1,9})(?!\d)")
_UNIX_TIME = re.compile(r"(?<!\d)([1-9]\d{9})(?:(\d{3,9})(?:[.-](\d+))?|[._-](\d+))(?!\d)")
_UPTIME = re.compile(r"\d{4,}\.\d+|\d+\.\d{3,}|\d{4,}")


def original_stems(*sides: list[str]) -> list[dict[str, str]]:
    """For each side, its names' stems without what labelling tools put around them."""
    stems = [
        {name: naming.ROBOFLOW_SUFFIX.sub("", naming.parts(name)[1]) for name in side}
        for side in sides
    ]
    prefixes = [
        "".join(m[0] for stem in own.values() if (m := naming.UPLOAD_PREFIX.match(stem)))
        for own in stems
    ]
    # Where both sides have a prefix of digits alone, it is a date.
    return [
        {name: naming.UPLOAD_PREFIX.sub("", stem) for name, stem in own.items()}
        if re.search("[a-f]", found) or not all(prefixes)
        else own
        for own, found in zip(stems, prefixes, strict=True)
    ]


class FrameKey(NamedTuple):
    """The words that tell a name from the rest of its stream, and the numbers that all share."""

    key: str
    constants: frozenset[str]


Stream = dict[str, FrameKey]


def find_streams(stems: Mapping[str, str]) -> Iterator[Stream]:
    """Names grouped by their stems' pattern. A lone file's key is its longest number."""
    streams: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for name, stem in stems.items():
        folder, _, suffix = naming.parts(name)
        words = naming.words(stem)
        numbered = any(word.isdigit() for word in words)
        pattern = naming.stream(" ".join(words)) if numbered else len(words)
        streams[f"{folder}/{pattern}{suffix}"][name] = words
    for members in streams.values():
        columns = list(zip(*members.values(), strict=True))
        numbers = [n for n, column in enumerate(columns) if column[0].isdigit()]
        varying = [n for n, column in enumerate(columns) if len(set(column)) > 1]
        varying = varying or sorted(numbers, key=lambda n: len(columns[n][0]))[-1:]
        constants = frozenset(columns[n][0].lstrip("0") for n in numbers if n not in varying)
        yield {
            name: FrameKey(" ".join(words[n].lstrip("0") or "0" for n in varying), constants)
            for name, words in members.items()
            if varying
        }


def related_names(names: list[str], image: str) -> list[str]:
    """Those that may belong to this image. Pairing all would slow a loop over a large folder."""
    stems, _ = original_stems([image], [])
    words = [word for word in naming.words(stems[image]) if word not in naming.RGB_WORDS]
    word = max([w for w in words if w.isdigit()] or words, key=len, default="").lstrip("0")
    related = [name for name in names if word in naming.fold(name)]
    if not (stamp := find_timestamp(stems[image])):
        return related
    # The nearest timestamp need not share any of its digits.
    found = stamp.kind == "integer" and any("depth" in name.lower() for name in related)
    return related if found or not any("depth" in name.lower() for name in names) else names


def may_correspond(first: Collection[FrameKey], second: Collection[FrameKey]) -> bool:
    """False for `take1_N` and `take2_N`, and for streams that count from 0 and from 1."""
    a, b = next(iter(first)), next(iter(second))
    if not (a.constants <= b.constants or b.constants <= a.constants):
        return False
    if len(first) != len(second):
        return True
    xs, ys = (sorted(int(c.key) for c in own if c.key.isdecimal()) for own in (first, second))
    offsets = {x - y for x, y in zip(xs, ys, strict=False)}
    return len(offsets) != 1 or offsets == {0}


class Timestamp(NamedTuple):
    """kind: `seconds`, or the form of a number from a device's clock, whose unit is unknown."""

    value: float
    kind: Literal["seconds", "decimal", "integer"]
    rest: str


def find_timestamp(stem: str) -> Timestamp | None:
    """A date with fractions of a second, Unix time in any unit, or another long number."""
    if match := _DATE.search(stem):
        try:
            start = datetime(*map(int, match.groups()[:6])) - datetime(1970, 1, 1)  # type: ignore[arg-type]
        except ValueError:
            return None
        value = start.total_seconds() + float(f".{match[7]}")
    elif match := _UNIX_TIME.search(stem):
        value = float(f"{match[1]}.{''.join(filter(None, match.groups()[1:]))}")
    elif match := max(_UPTIME.finditer(stem), key=lambda m: len(m[0]), default=None):
        kind: Literal["decimal", "integer"] = "decimal" if "." in match[0] else "integer"
        return Timestamp(float(match[0]), kind, stem.replace(match[0], " "))
    else:
        return None
    return Timestamp(value, "seconds", stem.replace(match[0], " "))


class Timeline:
    """The files of one stream, found by time."""

    def __init__(self, files: Iterable[tuple[float, str]]) -> None:
        self.files = sorted(files)
        steps = sorted(b - a for (a, _), (b, _) in pairwise(self.files) if b > a)
        self.interval = steps[len(steps) // 2] if steps else None

    def nearest(self, stamp: Timestamp) -> list[str]:
        """The nearest file, if it is near enough. Several, if they are equally near."""
        at = bisect.bisect(self.files, (stamp.value, ""))
        gaps = {name: abs(t - stamp.value) for t, name in self.files[max(at - 2, 0) : at + 2]}
        limit = min([self._tolerance(stamp), *gaps.values()])
        return [name for name, gap in gaps.items() if gap <= limit]

    def _tolerance(self, stamp: Timestamp) -> float:
        if self.interval is None:
            return MAX_SECONDS_APART
        if self.interval < MIN_FRAME_INTERVAL:
            return 0
        if stamp.kind == "seconds":
            return MAX_SECONDS_APART
        # The unit is the one of s, ms, us and ns in which frames lie under 15 s apart.
        per_second = next((n for n in (1, 1e3, 1e6) if self.interval < 15 * n), 1e9)
        return min(MAX_SECONDS_APART * per_second, 0.6 * self.interval)
