"""Which file belongs to which image: labels, depth or intrinsics."""

from __future__ import annotations

import bisect
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import lru_cache
from pathlib import Path

from rgbdet.data.checks.problems import Problems
from rgbdet.data.discovery import naming

# Half a frame at 30 Hz and a little, as the TUM benchmark's own tool allows.
MAX_SECONDS_APART = 0.02
_TIMESTAMP = re.compile(r"\d{4,}\.\d+|\d{13,19}")


class Pairing:
    """Pairs images with files of one kind, whose names differ from theirs by `own_words`.

    Two candidates for one image, or one for two images, are an error and never a guess.
    """

    def __init__(
        self, kind: str, own_words: Collection[str], root: Path, problems: Problems, cure: str
    ) -> None:
        self.kind, self.root, self.problems, self.cure = kind, root, problems, cure
        self.own_words = frozenset(own_words)
        self.neutral = self.own_words | naming.COLOUR_WORDS
        self._folder_keys = lru_cache(maxsize=4096)(self._keys_of_folder)

    def pair(
        self, images: Iterable[str], files: Iterable[str], by_time: bool = False
    ) -> dict[str, str]:
        """Image name to file name. Looser rules see only what the stricter ones left over."""
        self.pairs: dict[str, str] = {}
        self.files = {name: self._stem(name) for name in files}
        self.images = {name: self._stem(name) if self.files else "" for name in images}
        self._match(lambda name, stem: (self._folder(name)[1], stem), self._same_place)
        self._match(lambda name, stem: (self._folder(name)[0], stem), self._same_place)
        self._match(lambda name, stem: stem, self._nested_place)
        if by_time:
            self._match_times()
        return self.pairs

    def _stem(self, name: str) -> str:
        stem = naming.parts(name)[1]
        return " ".join(word for word in naming.words(stem) if word not in self.neutral)

    def _folder(self, name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return self._folder_keys(name.rpartition("/")[0])

    def _keys_of_folder(self, folder: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Its words less the neutral ones; and its steps less those with a neutral word."""
        steps = [naming.words(step) for step in folder.split("/") if step]
        plain = (" ".join(step) for step in steps if self.neutral.isdisjoint(step))
        return (
            tuple(word for step in steps for word in step if word not in self.neutral),
            tuple(naming.SPLITS.get(step, step) for step in plain),
        )

    def _same_place(self, images: list[str], files: list[str]) -> dict[str, list[str]]:
        """`a_rgb/1` and `b_rgb/1` fall together here, and so do `img_1` and `rgb_1`: part them."""
        if len(images) == 1 == len(files) and self._folder(images[0]) == self._folder(files[0]):
            return {images[0]: files}
        if len(images) == 1:
            words = set(self._folder(images[0])[0])
            # `a_rgb/1` takes `a_depth/1` over `b_depth/1`; `rgb/1` has no way to choose.
            shared = {name: len(words.intersection(self._folder(name)[0])) for name in files}
            splits = naming.split_in(naming.parts(images[0])[0]), None
            return {
                images[0]: [
                    name
                    for name in files
                    if shared[name] == max(shared.values())
                    and (not splits[0] or naming.split_in(naming.parts(name)[0]) in splits)
                ]
            }
        exact = defaultdict(list)
        for name in files:
            exact[self._exact(name)].append(name)
        parted = {image: exact.get(self._exact(image), []) for image in images}
        return parted if any(parted.values()) else dict.fromkeys(images, files)

    def _exact(self, name: str) -> Hashable:
        stem = re.split(r"([^\W\d_]+)", naming.fold(naming.parts(name)[1]))
        kept = "".join(piece for piece in stem if piece not in self.own_words).strip("._- ")
        return self._folder(name)[0], kept

    def _nested_place(self, images: list[str], files: list[str]) -> dict[str, list[str]]:
        """`images/train/1` with `depth/1`: one's folders are among the other's."""
        places = defaultdict(list)
        for name in files:
            places[frozenset(self._folder(name)[1])].append(name)
        if len(places) * len(images) > 10_000:
            return {}  # So common a stem says nothing about which frame it is.
        return {
            image: [
                n for place, names in places.items() if own <= place or place <= own for n in names
            ]
            for image, own in ((image, frozenset(self._folder(image)[1])) for image in images)
        }

    def _match(
        self,
        key: Callable[[str, str], Hashable],
        narrow: Callable[[list[str], list[str]], dict[str, list[str]]],
    ) -> None:
        if not self.files:
            return
        buckets: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, names in enumerate((self.images, self.files)):
            for name, stem in names.items():
                buckets[key(name, stem)][side].append(name)
        for images, files in buckets.values():
            if images and files:
                self._settle(narrow(images, files))

    def _settle(self, candidates: dict[str, list[str]]) -> None:
        owners: dict[str, str] = {}
        for image, files in candidates.items():
            if not files:
                continue
            del self.images[image]
            if len(files) > 1:
                cause = f"it has two candidates for its {self.kind}: {files[0]} and {files[1]}"
                self.problems.error(self.root / image, cause, self.cure)
            elif (other := owners.setdefault(files[0], image)) != image:
                cause = f"{files[0]} could be its {self.kind} or that of {other}"
                self.problems.error(self.root / image, cause, "Give the two distinct names.")
                self.pairs.pop(other, None)
            else:
                self.pairs[image] = files[0]
            for name in files[:2]:
                self.files.pop(name, None)

    def _match_times(self) -> None:
        recordings = defaultdict(list)
        for name in self.files:
            if (time := _seconds(name)) is not None:
                recordings[self._folder(name)[1]].append((time, name))
        for stream in recordings.values():
            stream.sort()
        for image in list(self.images) if recordings else ():
            if (time := _seconds(image)) is None:
                continue
            stream = recordings.get(self._folder(image)[1]) or recordings.get((), [])
            at = bisect.bisect(stream, (time, ""))
            gaps = {name: abs(other - time) for other, name in stream[max(at - 2, 0) : at + 2]}
            limit = min([MAX_SECONDS_APART, *gaps.values()])
            self._settle({image: [name for name, gap in gaps.items() if gap <= limit]})


def _seconds(name: str) -> float | None:
    """A stem's time: decimal seconds, or whole milli-, micro- or nanoseconds since 1970."""
    if not (match := _TIMESTAMP.search(naming.parts(name)[1])):
        return None
    text = match.group()
    return float(text if "." in text else f"{text[:10]}.{text[10:]}")
