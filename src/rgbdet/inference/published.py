"""A transformers detector as it was published, described as a run would be."""

from __future__ import annotations

import json
import re
from pathlib import Path

from rgbdet.config.options import Recipe
from rgbdet.inference.run import Run
from rgbdet.models.hub.checkpoint import describe_checkpoint, input_limits
from rgbdet.structures import Category


def is_published(name: str) -> bool:
    """A folder that transformers saved, or `owner/model` where no folder `owner` is here.

    So a mistyped run, such as `runs/b` for `runs/a`, is never looked for on the hub.
    """
    if Path(name, "config.json").is_file():
        return True
    owner = re.fullmatch(r"(\w[\w.-]*)/\w[\w.-]*", name)
    return owner is not None and owner[1] != "runs" and not Path(owner[1]).exists()


def published_run(name: str) -> Run:
    spec = describe_checkpoint(name)
    size, max_size = input_limits(spec)
    recipe = Recipe(detector=spec.weights or name, fusion="none", size=size, max_size=max_size)
    names = json.loads(spec.settings["config"])["id2label"]
    classes = tuple(Category(n, names.get(str(n), str(n))) for n in range(len(names)))
    return Run(recipe, spec, classes, masks=False)
