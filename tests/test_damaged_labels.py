"""Each field of each label format is damaged in turn, which must give no traceback."""

import json
import random
import re
from contextlib import suppress

import pytest
from layouts import LAYOUTS

from rgbdet import RgbdetError
from rgbdet.data.checks.frame_stats import examine
from rgbdet.data.dataset import open_dataset

TRIES_A_FIELD = 3
VALUES = [None, -64, 0, 0.5, 1e300, 10**30, True, "", "x", "nan", "\0", [], [[]], [-1, "a"], {}]
WORDS = ["", "-64", "0", "0.5", "1e300", "9" * 30, "nan", "inf", "x", "1,5", "[]", "{a: b}", "\0"]
MISSING = object()
# NYU has no text fields, and the others have none that another layout of their format lacks.
SKIPPED = {"nyu", "coco-boxes", "roboflow", "sunrgbd-boxes"}


def json_fields(node, route=()):
    """Routes to every field. Of a list's items, the first two and the last stand for the rest."""
    yield route
    if isinstance(node, dict | list):
        keys = (
            node if isinstance(node, dict) else sorted({0, 1, len(node) - 1} & {*range(len(node))})
        )
        for key in keys:
            yield from json_fields(node[key], (*route, key))


def damaged(path, rng):
    text = path.read_text()
    if path.suffix != ".json":
        for word in re.finditer(r'[^\s<>=":;]+', text[:400]):
            for other in rng.sample(WORDS, TRIES_A_FIELD):
                yield text[: word.start()] + other + text[word.end() :]
        return
    seen = set()
    for route in json_fields([json.loads(text)]):
        if (
            route
            and (kind := (*(k for k in route[:-1] if isinstance(k, str)), route[-1])) not in seen
        ):
            seen.add(kind)
            for value in rng.sample([*VALUES, MISSING], TRIES_A_FIELD):
                node = holder = [json.loads(text)]
                for key in route[:-1]:
                    node = node[key]
                if value is MISSING:
                    del node[route[-1]]
                else:
                    node[route[-1]] = value
                yield json.dumps(holder)[1:-1]


@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - SKIPPED))
def test_no_damaged_field_gives_a_traceback(tmp_path, layout):
    LAYOUTS[layout][0](root := tmp_path / "set")
    files = [p for p in sorted(root.rglob("*.*")) if p.suffix in (".json", ".txt", ".yaml", ".xml")]
    kinds = {re.sub(r"\d|train|valid|val", "", path.name): path for path in reversed(files)}
    tried = 0
    for path in kinds.values():
        sound = path.read_text()
        for text in damaged(path, random.Random(0)):
            path.write_text(text)
            tried += 1
            with suppress(RgbdetError):
                dataset = open_dataset(root)
                for frame in dataset.frames[:2]:
                    examined = examine(frame, dataset.problems)
                    if examined and frame.truth and not dataset.problems.errors:
                        (height, width), truth = examined[1].size, frame.truth
                        assert ((truth.boxes >= 0) & (truth.boxes <= [width, height] * 2)).all()
                        assert all(mask.shape == (height, width) for mask in truth.masks or ())
        path.write_text(sound)
    assert tried >= TRIES_A_FIELD
