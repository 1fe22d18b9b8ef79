"""Which file belongs to which image: labels, depth or intrinsics."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import lru_cache
from pathlib import Path

from rgbdet.data.checks.problems import Problems
from rgbdet.data.discovery import naming
from rgbdet.data.discovery.frame_keys import (
    Stream,
    Timeline,
    Timestamp,
    find_streams,
    find_timestamp,
    may_correspond,
    original_stems,
)

MAX_COMPARISONS = 10_000


class Pairing:
    """Pairs images with files of one kind, whose names differ from theirs by `own_words`.

    Two candidates for one image, or one for two images, are an error and never a guess.
    """

    def __init__(
        self, kind: str, own_words: Collection[str], root: Path, problems: Problems, cure: str
    ) -> None:
        self.kind, self.root, self.problems, self.cure = kind, root, problems, cure
        self.own_words = frozenset(own_words)
        self.neutral = self.own_words | naming.RGB_WORDS
        self._folder_keys = lru_cache(maxsize=4096)(self._keys_of_folder)

    def pair(
        self,
        images: Iterable[str],
        files: Iterable[str],
        streams: Collection[str] = (),
        all_images: Iterable[str] = (),
    ) -> dict[str, str]:
        """Image name to file name. Looser rules see only what the stricter ones left over.

        streams: the files that may also be paired by a counter or a timestamp alone.
        all_images: also those that are not being paired, whose files no other image may take.
        """
        self.pairs: dict[str, str] = {}
        self.files = {name: self._key(naming.parts(name)[1]) for name in files}
        self.images = {n: self._key(naming.parts(n)[1]) if self.files else "" for n in images}
        own, files = set(self.images), list(self.files)
        self._match_keys()
        if not (self.images and self.files):
            return self.pairs

        image_stems, file_stems = original_stems(sorted(own.union(all_images)), files)
        keys = {name: self._key(stem) for name, stem in (image_stems | file_stems).items()}
        taken = {keys[name] for name in image_stems if name not in self.images}
        taken -= {keys[name] for name in self.images}
        spare = {name for name in self.files if keys[name] not in taken}
        self._match_with({name: keys[name] for name in [*self.images, *spare]})
        if file_stems := {name: stem for name, stem in file_stems.items() if name in streams}:
            unpaired = (image_stems.keys() - own).union(self.images)
            agreed = self._match_counters(
                _streams_within(image_stems, unpaired),
                _streams_within(file_stems, spare & self.files.keys()),
            )
            spare &= self.files.keys() & file_stems.keys()
            # Whole numbers that mostly match are counters, and a near miss is another frame.
            counted = not agreed or len(spare) <= len(file_stems) / 2
            self._match_times(image_stems, file_stems, spare, counted)
        return self.pairs

    def _key(self, stem: str) -> str:
        return " ".join(word for word in naming.words(stem) if word not in self.neutral)

    def _match_keys(self) -> None:
        self._match(lambda name, key: (self._folder(name)[1], key), self._in_same_folder)
        self._match(lambda name, key: (self._folder(name)[0], key), self._in_same_folder)
        self._match(lambda name, key: key, self._in_nested_folder)

    def _match_with(self, keys: dict[str, str]) -> None:
        """Match the names in `keys` by those keys, in place of their own."""
        sides = self.images, self.files
        self.images, self.files = ({n: keys[n] for n in side if n in keys} for side in sides)
        self._match_keys()
        self.images, self.files = (
            {name: key for name, key in side.items() if name not in keys or name in left}
            for side, left in zip(sides, (self.images, self.files), strict=True)
        )

    def _match_counters(self, images: list[Stream], files: list[Stream]) -> bool:
        """`left_1` with `depth_0001`. False, with nothing paired, if the streams disagree."""
        streams = {name: stream for stream in (*images, *files) for name in stream}
        before = dict(self.pairs), dict(self.images), dict(self.files)
        self._match_with({name: stream[name].key for name, stream in streams.items()})
        new = ((streams[i], streams[f]) for i, f in self.pairs.items() if i not in before[0])
        links = {(id(a), id(b)): (a.values(), b.values()) for a, b in new}
        if not (agreed := all(may_correspond(*link) for link in links.values())):
            self.pairs, self.images, self.files = before
        return agreed

    def _match_times(
        self, images: dict[str, str], files: dict[str, str], spare: set[str], counted: bool
    ) -> None:
        def source(stamp: Timestamp) -> str:
            """The words around a timestamp that may name a camera, such as `cam1`."""
            words = self._key(stamp.rest).split()
            return " ".join(word for word in words if not word.isdigit() or len(word) < 3)

        stamps = {
            name: stamp
            for name, stem in ((images | files) if spare else {}).items()
            if (stamp := find_timestamp(stem)) and not (counted and stamp.kind == "integer")
        }
        sources = {source(stamp) for name, stamp in stamps.items() if name in images}
        streams = defaultdict(list)
        for name in files.keys() & stamps.keys():
            own = source(stamps[name])
            key = self._folder(name)[1], own if own in sources else None
            streams[key].append((stamps[name].value, name))
        timelines = {key: Timeline(stream) for key, stream in streams.items()}
        for image in [name for name in self.images if name in stamps]:
            steps, stamp = self._folder(image)[1], stamps[image]
            keys = [(p, s) for p in (steps, steps[:-1], ()) for s in (source(stamp), None)]
            if timeline := next(filter(None, map(timelines.get, keys)), None):
                self._accept({image: [name for name in timeline.nearest(stamp) if name in spare]})

    def _folder(self, name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return self._folder_keys(name.rpartition("/")[0])

    def _keys_of_folder(self, folder: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Its words less the neutral ones; and its path parts less those with a neutral word."""
        steps = [naming.words(step) for step in folder.split("/") if step]
        plain = (" ".join(step) for step in steps if self.neutral.isdisjoint(step))
        return (
            tuple(word for step in steps for word in step if word not in self.neutral),
            tuple(naming.SPLITS.get(step, step) for step in plain),
        )

    def _in_same_folder(self, images: list[str], files: list[str]) -> dict[str, list[str]]:
        """`a_rgb/1` and `b_rgb/1` have one key, and so do `img_1` and `rgb_1`: split them."""
        if len(images) == 1 == len(files) and self._folder(images[0]) == self._folder(files[0]):
            return {images[0]: files}
        if len(images) == 1:
            words = set(self._folder(images[0])[0])
            # `a_rgb/1` takes `a_depth/1` over `b_depth/1`; `rgb/1` has no way to choose.
            shared = {name: len(words.intersection(self._folder(name)[0])) for name in files}
            most, split = max(shared.values()), naming.split_of(images[0])
            files = [name for name in files if shared[name] == most]
            return {
                images[0]: [n for n in files if not split or naming.split_of(n) in (split, None)]
            }
        exact = naming.grouped(files, self._exact)
        parted = {image: exact.get(self._exact(image), []) for image in images}
        return parted if any(parted.values()) else dict.fromkeys(images, files)

    def _exact(self, name: str) -> Hashable:
        stem = re.split(r"([^\W\d_]+)", naming.fold(naming.parts(name)[1]))
        kept = "".join(piece for piece in stem if piece not in self.own_words).strip("._- ")
        return self._folder(name)[0], kept

    def _in_nested_folder(self, images: list[str], files: list[str]) -> dict[str, list[str]]:
        """`images/train/1` with `depth/1`: one's folders are among the other's."""
        places = naming.grouped(files, lambda name: frozenset(self._folder(name)[1]))
        if len(places) * len(images) > MAX_COMPARISONS:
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
                self._accept(narrow(images, files))

    def _accept(self, candidates: dict[str, list[str]]) -> None:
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
                cure = "Give the two distinct names."
                if naming.ROBOFLOW_SUFFIX.search(naming.parts(image)[1]):
                    cure = "Export from Roboflow without augmentation, which depth cannot follow."
                self.problems.error(self.root / image, cause, cure)
                self.pairs.pop(other, None)
            else:
                self.pairs[image] = files[0]
            for name in files[:2]:
                self.files.pop(name, None)


def _streams_within(stems: dict[str, str], unpaired: set[str]) -> list[Stream]:
    """Those of which no file has been paired yet."""
    return [stream for stream in find_streams(stems) if unpaired.issuperset(stream)]
