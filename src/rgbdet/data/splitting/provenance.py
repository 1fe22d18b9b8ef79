"""Which frames a model was trained on, in a form that survives re-encoding them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from rgbdet.data.splitting.signature import Signature
from rgbdet.data.splitting.splits import SPLIT_FILE, RecordedSplit
from rgbdet.storage.files import read_json

SIGNATURES_FILE = "signatures.json"


@dataclass(frozen=True)
class Provenance:
    """What signatures.json holds. left_out: training frames that `--subset` dropped.

    names: those of `train` and `scored`, for a run that has only their digests.
    """

    train: tuple[Signature, ...] = ()
    scored: tuple[Signature, ...] = ()
    left_out: tuple[Signature, ...] = ()
    names: tuple[str, ...] = ()

    @classmethod
    def of_digests(cls, train: Iterable[str], scored: Iterable[str] = ()) -> Provenance:
        return cls(tuple(map(Signature, train)), tuple(map(Signature, scored)))

    def for_export(self) -> str:
        """JSON without thumbnails: an exported file gets shared, and must not show the images."""
        public = replace(self, train=without_thumbnails(self.train), names=())
        return msgspec.json.encode(public).decode()


def without_thumbnails(signatures: Iterable[Signature]) -> tuple[Signature, ...]:
    return tuple(replace(signature, thumbnail=b"") for signature in signatures)


def read_provenance(folder: Path) -> Provenance:
    """Of a run. One from before 0.4.0 has digests alone."""
    if (folder / SIGNATURES_FILE).is_file():
        return read_json(folder / SIGNATURES_FILE, Provenance)
    if (folder / SPLIT_FILE).is_file():
        split = read_json(folder / SPLIT_FILE, RecordedSplit)
        known = Provenance.of_digests(split.train.values(), split.scored.values())
        return replace(known, names=(*split.train, *split.scored))
    return Provenance()
