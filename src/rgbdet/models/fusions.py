"""The fusions by name. A fusion says where depth joins colour, what it passed through, and how."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from rgbdet.base.deferred import Deferred

if TYPE_CHECKING:
    from rgbdet.models.merges import Merge

Site = Literal["nowhere", "input", "backbone", "roi", "head", "loss"]
Stream = Literal["light", "twin", "split", "raw"]


@dataclass(frozen=True)
class Fusion:
    """A site and a merge.

    site: before the backbone, after it, after RoI pooling, just before the last layers, or
        in the loss alone.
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

    @property
    def predicts_with_depth(self) -> bool:
        return self.site not in ("nowhere", "loss")


def _fusion(site: Site, merge: str, stream: Stream, summary: str) -> Fusion:
    return Fusion(site, Deferred(f"rgbdet.models.merges:{merge}"), stream, summary)


FUSIONS: dict[str, Fusion] = {
    "add": _fusion("backbone", "Add", "light", "a light depth branch, added from a zero start"),
    "none": _fusion("nowhere", "Merge", "raw", "colour alone"),
    "depth-only": _fusion("input", "DepthOnly", "raw", "depth in place of colour"),
    "stack": _fusion("input", "Join", "raw", "extra channels into a widened first conv"),
    "mix": _fusion("input", "Mix", "raw", "two convs bring colour and depth to three channels"),
    "early": _fusion("backbone", "Reduce", "twin", "two backbones, joined before the proposals"),
    "middle": _fusion("roi", "Reduce", "twin", "two backbones and RPNs, joined after RoI Align"),
    "late": _fusion("head", "Join", "twin", "two whole streams, joined before the last layers"),
    "early-raw": _fusion("backbone", "Reduce", "raw", "early, with resized depth for features"),
    "middle-raw": _fusion("roi", "Reduce", "raw", "middle, with the frame's depth at 7x7"),
    "late-raw": _fusion("head", "Join", "raw", "late, with the frame's depth at 64x64"),
    "split-hha": _fusion("backbone", "Reduce", "split", "early, with a backbone for each channel"),
    "gate": _fusion("backbone", "Gate", "light", "depth turns colour features up or down"),
    "product": _fusion("backbone", "Product", "light", "the root of the two features' product"),
    "auxiliary": _fusion("loss", "Merge", "raw", "depth as a second target, for training alone"),
}
