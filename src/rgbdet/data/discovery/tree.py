"""The files of a dataset, listed once and then found by name."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from rgbdet.base.errors import RgbdetError
from rgbdet.data.discovery import naming
from rgbdet.data.discovery.roles import find_roles
from rgbdet.data.frames.images import IMAGE_SUFFIXES
from rgbdet.storage.outputs import MARKER

MAX_FILES = 5_000_000
SKIPPED_FOLDERS = frozenset({"__MACOSX", "__pycache__", "node_modules"})


def require_exists(path: Path) -> None:
    if not path.exists():
        raise RgbdetError(path, "no such file or folder", "Check the path.")


def walk(
    root: Path, folder: str = "", recursive: bool = True, outputs: list[str] | None = None
) -> Iterator[str]:
    """Names below `root / folder`, without hidden files or the folders that rgbdet wrote.

    Those folders are added to `outputs`.
    """
    start = os.path.join(root, folder)
    pending = [(folder, frozenset({os.path.realpath(start)}))]
    count = 0
    while pending:
        current, above = pending.pop()
        with os.scandir(os.path.join(root, current)) as listing:
            entries = list(listing)
        if current != folder and any(entry.name == MARKER for entry in entries):
            if outputs is not None:
                outputs.append(current)
            continue
        if (count := count + len(entries)) > MAX_FILES:
            raise RgbdetError(root, f"it holds over {MAX_FILES:,} files", "Name a smaller folder.")
        for entry in entries:
            name = f"{current}/{entry.name}" if current else entry.name
            if entry.name.startswith(".") or entry.name in SKIPPED_FOLDERS:
                continue
            if not entry.is_dir():
                yield name
            elif recursive and (real := os.path.realpath(entry.path)) not in above:
                pending.append((name, above | {real}))


class Tree:
    """Files by their names below `root`. `claimed` holds those that a reader used as labels."""

    def __init__(self, root: Path, names: Iterable[str] | None = None) -> None:
        self.root = root
        self.claimed: set[str] = set()
        self.outputs: list[str] = []
        names = sorted(set(walk(root, outputs=self.outputs) if names is None else names))
        self._by_suffix = naming.grouped(names, lambda name: naming.parts(name)[2])

    @classmethod
    def of_option(cls, folder: str, option: str) -> Tree:
        if not Path(folder).is_dir():
            cure = f"Check the path given to {option}."
            raise RgbdetError(folder, "no such file or folder", cure)
        return cls(Path(folder))

    def path(self, name: str) -> Path:
        return self.root / name

    def files(self, suffixes: Collection[str]) -> list[str]:
        return sorted(name for suffix in suffixes for name in self._by_suffix.get(suffix, ()))

    def called(self, *bases: str) -> list[str]:
        """Files whose own name, in any letter case, is one of `bases`."""
        suffixes = {naming.parts(base)[2] for base in bases}
        return [n for n in self.files(suffixes) if n.rpartition("/")[2].lower() in bases]

    @cached_property
    def roles(self) -> dict[str, naming.Role]:
        return find_roles(self.root, self.files(IMAGE_SUFFIXES))

    @cached_property
    def _by_role(self) -> dict[naming.Role, list[str]]:
        return naming.grouped(self.roles, self.roles.__getitem__)

    def images(self, role: naming.Role = "rgb") -> list[str]:
        return self._by_role.get(role, [])

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in self.roles:
            steps = naming.fold(name).split("/")
            for start in range(len(steps)):
                index["/".join(steps[start:])].append(name)
        return index

    @cached_property
    def _folders(self) -> set[str]:
        folders = {naming.parts(name)[0] for name in self.roles}
        return {step for folder in folders for step in naming.fold(folder).split("/")}

    def find_image(self, written: str, labels: str, split: str | None) -> str | None:
        """The image that the label file `labels` means by `written`, a path from any machine.

        Labelling tools rename what is uploaded, so the user's original is looked for too.
        """
        if found := self._find_image(written, labels, split):
            return found
        _, stem, suffix = naming.parts(written.replace("\\", "/"))
        original = naming.UPLOAD_PREFIX.sub("", stem)
        # Where files here have such prefixes too, it is a date, or the image is really missing.
        if original == stem or (self._has_prefixes and "/upload/" not in written):
            return None
        return self._find_image(original + suffix, labels, split)

    @cached_property
    def _has_prefixes(self) -> bool:
        return any(naming.UPLOAD_PREFIX.match(naming.parts(name)[1]) for name in self.images())

    def _find_image(self, written: str, labels: str, split: str | None) -> str | None:
        steps = naming.steps(written)
        start = next((n for n in range(len(steps)) if "/".join(steps[n:]) in self._by_ending), None)
        if start is None:
            return None
        found = self._by_ending["/".join(steps[start:])]
        if start and (dropped := steps[start - 1]) in self._folders:
            # `a/1.jpg` is missing: `b/1.jpg` is another image, `a/train/1.jpg` may be it.
            found = [n for n in found if dropped in naming.fold(n).split("/") or "/" not in n]
        if self.images() and any(self.roles[name] != "rgb" for name in found):
            # A depth map or a mask must not stand in for a missing image of the same name.
            allowed = "rgb", "16-bit", naming.role("/".join(steps))
            found = [name for name in found if self.roles[name] in allowed]
        if split and len(steps) == 1 and len(found) > 1:
            found = [name for name in found if naming.split_of(name) in (split, None)]
        home = naming.parts(labels)[0]
        found = naming.prefer(
            found,
            lambda name: self.roles[name] == "rgb",
            lambda name: naming.split_of(name) == split,
            lambda name: name.startswith(f"{home}/"),
            lambda name: name.startswith(f"{home.rpartition('/')[0]}/"),
            lambda name: name == written,
            lambda name: name.endswith(written),
        )
        if len(found) > 1:
            raise RgbdetError(
                self.path(labels),
                f"{written!r} could be {found[0]} or {found[1]}",
                "Remove one, or write the folder into the file name.",
            )
        return found[0] if found else None
