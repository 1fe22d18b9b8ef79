"""What makes two runs the same run."""

from __future__ import annotations

from dataclasses import replace

from rgbdet.inference.run import Run
from rgbdet.storage.hashing import fingerprint
from rgbdet.training.earlier import run_job


def run_identity(run: Run) -> str:
    """Equal for two runs if, and only if, they would give the same model."""
    recipe = run.recipe if run.encoder else replace(run.recipe, encoding="")
    return run_job(run) or fingerprint("train", recipe, run.backbone, run.data["digest"])
