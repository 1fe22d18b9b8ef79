"""YOLO's data.yaml: which images it puts in which split."""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery import naming
from rgbdet.data.discovery.camera_files import CAMERA_WORDS
from rgbdet.data.readers.listing import ReadContext
from rgbdet.storage.files import read_text, read_yaml

SUFFIXES = (".yaml", ".yml")


def find_settings(context: ReadContext) -> tuple[str, dict[str, Any]]:
    found = {}
    for name in [context.only] if context.only else context.tree.files(SUFFIXES):
        own_name = naming.words(name.rpartition("/")[2])
        if name.lower().endswith(SUFFIXES) and (context.only or CAMERA_WORDS.isdisjoint(own_name)):
            document = read_yaml(context.tree.path(name))
            keys = document.keys() if isinstance(document, dict) else set()
            if "names" in keys or keys >= {"nc", "train"}:
                found[name] = document
    if len(found) > 1:
        cause = f"it holds several YOLO settings files ({', '.join(found)})"
        raise RgbdetError(context.tree.root, cause, "Give the one that you mean as DATA.")
    return next(iter(found.items()), ("", {}))


def _paths(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    texts = (text for text in values if isinstance(text, str) and "\0" not in text)
    return [text.replace("\\", "/") for text in texts if text not in ("", "null", "~")]


def dataset_root(file: Path) -> Path:
    """The folder that a data.yaml describes: its own, unless its images are only elsewhere."""
    settings = read_yaml(file)
    if isinstance(settings, dict):
        base = file.parent.joinpath(*_paths(settings.get("path"))[:1])
        for written in _paths(settings.get("train"))[:1]:
            near = os.path.exists(file.parent / written.lstrip("./"))
            if not near and os.path.exists(base / written):
                root = base.joinpath(*[".."] * written.count("../")).resolve()
                return file.parent if root.is_relative_to(file.parent.resolve()) else root
    return file.parent


def read_splits(
    context: ReadContext, file: str, settings: dict[str, Any]
) -> dict[str, list[str | None]]:
    """Each image's splits."""
    splits: dict[str, list[str | None]] = {}
    keys = sorted(settings.keys() & naming.SPLITS.keys())
    if not keys:
        return splits
    places = _PathResolver(context, file, "".join(_paths(settings.get("path"))[:1]))
    for key in keys:
        split = naming.SPLITS[key]
        for written in _paths(settings[key]):
            images = places.images(written, split)
            if not images and split != "test":
                cause = f"{key}: {written} holds no images"
                context.problems.error(context.tree.path(file), cause, "Correct the path.")
            for image in images:
                splits.setdefault(image, []).append(split)
    if splits and all({"train", "val"} <= set(own) for own in splits.values()):
        return {image: [None] for image in splits}  # One folder named for both is no split at all.
    return splits


class _PathResolver:
    """The folders and lists of a dataset, found by paths that may be another machine's."""

    def __init__(self, context: ReadContext, file: str, base: str) -> None:
        self.context, self.file, self.base = context, file, base
        self.lists = {naming.fold(name): name for name in context.tree.files([".txt"])}
        self.image_names = {naming.fold(name): name for name in context.tree.images()}
        self.folders: dict[str, list[str]] = defaultdict(list)
        for folder, name in self.image_names.items():
            while folder:
                folder = folder.rpartition("/")[0]
                self.folders[folder].append(name)

    def images(self, written: str, split: str) -> list[str]:
        if written.lower().endswith(".txt"):
            place = self._find(written, self.lists)
            return [] if place is None else self._listed(self.lists[place], split)
        place = self._find(written, self.folders)
        return [] if place is None else self.folders[place]

    def _find(self, written: str, known: dict[str, Any]) -> str | None:
        if (place := next((p for p in self._guesses(written) if p in known), None)) is not None:
            return place
        # The dataset may lie deeper than its data.yaml says. Only a single match will do.
        absolute = written.startswith(("/", "..")) or ":" in written
        for ending in list(_endings(written))[: None if absolute else 1]:
            found = [place for place in known if f"/{place}".endswith(f"/{ending}")]
            if len(found) > 1:
                cause = f"{written} could be {found[0]} or {found[1]}"
                cure = "Write the path from this file's folder, or set `path:`."
                raise RgbdetError(self.context.tree.path(self.file), cause, cure)
            if found:
                return found[0]
        return None

    def _guesses(self, written: str) -> Iterator[str]:
        """The path as it stands, then with ever less of the start of `path:` and of itself."""
        root, home = self.context.tree.root.resolve(), naming.parts(self.file)[0]
        exact = Path(os.path.realpath(root / home / self.base), written)
        if (exact := Path(os.path.normpath(exact))).is_relative_to(root):
            yield "/".join(naming.steps(exact.relative_to(root).as_posix()))
        base = naming.steps(self.base)
        tails = ["/".join(base[n:] + naming.steps(written)) for n in range(len(base) + 1)]
        for tail in [*tails, *_endings(written)]:
            yield naming.fold(f"{home}/{tail}").strip("/")
            yield tail

    def _listed(self, name: str, split: str) -> list[str]:
        tree, images = self.context.tree, []
        for line in filter(None, map(str.strip, read_text(tree.path(name)).splitlines())):
            beside = posixpath.join(naming.parts(name)[0], line.replace("\\", "/"))
            image = self.image_names.get(naming.fold(posixpath.normpath(beside)))
            if image := image or tree.find_image(line, name, split):
                images.append(image)
            else:
                self.context.missing_image(name, line)
        return images


def _endings(written: str) -> Iterator[str]:
    """Ever shorter ends of a path, while they name its split: `images` alone would fit all."""
    steps = naming.steps(written)
    named = naming.split_in("/".join(steps))
    endings = ("/".join(steps[start:]) for start in range(len(steps)))
    return (ending for ending in endings if naming.split_in(ending) == named)
