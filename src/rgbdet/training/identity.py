"""What makes two runs the same run."""

from __future__ import annotations

from dataclasses import replace

from rgbdet.inference.run import Run
from rgbdet.storage.cache import fingerprint
from rgbdet.storage.outputs import with_weights


def run_identity(run: Run) -> str:
    """Equal for two runs if, and only if, they would give the same model."""
    recipe = run.recipe if run.encoder else replace(run.recipe, encoding="")
    job = fingerprint("train", recipe, run.backbone, run.data["digest"])
    return with_weights(job, run.backbone.digest)
