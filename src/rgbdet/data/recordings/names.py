"""The names of a recording's frames, such as `rec3fa9c2d1-000123`.

A file's name is all that survives every labelling tool, so it carries the recording. The
recording's own file name stays out of it: a word such as `depth` or `test` would mislead.
"""

from __future__ import annotations

import hashlib
import re

RECORDING_ID = "rec[0-9a-f]{8}"
_FRAME_NAME = re.compile(rf"(?<![a-z0-9])({RECORDING_ID})[-_](\d{{6,}})[^/]*$")


def recording_id(content: bytes | memoryview) -> str:
    """From a recording's first frame, so that a renamed or shortened copy has the same id."""
    return f"rec{hashlib.sha256(content).hexdigest()[:8]}"


def frame_stem(recording: str, number: int) -> str:
    return f"{recording}-{number:06d}"


def parse_frame_name(name: str) -> tuple[str, int] | None:
    """The recording and frame number in a file's name, whatever a tool has put around them."""
    match = _FRAME_NAME.search(name)
    return (match[1], int(match[2])) if match else None


def recording_of(name: str) -> str | None:
    parsed = parse_frame_name(name)
    return parsed[0] if parsed else None
