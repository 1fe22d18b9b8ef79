"""The fusions by name. A fusion says where depth joins colour, what it passed through, and how."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from rgbdet.base.deferred import Deferred

if TYPE_CHECKING:
    from rgbdet.models.merges import Merge

Site = Literal["nowhere", "input", "backbone", "roi", "head"]
Stream = Literal["light", "twin", "split", "raw"]


@dataclass(frozen=True)
class Fusion:
    """A site and a merge.

    site: before the backbone, after it, after RoI pooling, or just before the last layers.
    merge: builds the joining module from the channel counts of colour and of depth.
    stream: what depth passes through first: a small network, a twin of the colour backbone,
        one twin for each of its channels, or nothing.
    """

    site: Site
    merge: Callable[[int, int], Merge]
    stream: Stream = "light"
    summary: str = ""

    @property
    def uses_depth(self) -> bool:
        return self.site != "nowhere"


def _fusion(site: Site, merge: str, stream: Stream, summary: str) -> Fusion:
    return Fusion(site, Deferred(f"rgbdet.models.merges:{merge}"), stream, summary)


FUSIONS: dict[str, Fusion] = {
    "add": _fusion("backbone", "Add", "light", "a light depth branch, added from a zero start"),
    "none": _fusion("nowhere", "Merge", "raw", "colour alone"),
}
