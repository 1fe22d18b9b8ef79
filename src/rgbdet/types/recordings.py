"""What `extract` returns, which is also what `--json` prints."""

from typing import TypedDict


class Gaps(TypedDict):
    median: int
    max: int


class ExtractResult(TypedDict):
    """recording: the id that starts each file's name. frames: those written, of `recorded`.

    registered: whether depth had to be registered. gap_ms: between an image and its depth.
    """

    out: str
    recording: str
    format: str
    topics: dict[str, str]
    frames: int
    recorded: int
    with_depth: int
    registered: bool
    depth_range_m: list[float] | None
    gap_ms: Gaps | None
    truncated: bool
    notes: list[str]
