"""What a transformers checkpoint says about itself, without its weights."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rgbdet.base.errors import RgbdetError
from rgbdet.models.backbone import IMAGENET, downloading
from rgbdet.models.backbone_specs import BackboneSpec, weights_digest

FAMILIES = ("detr", "rt_detr", "rt_detr_v2", "d_fine")


def describe_checkpoint(name: str) -> BackboneSpec:
    """Its `settings` hold the model's config, its normalisation and its input size."""
    from transformers import AutoConfig, ImageProcessingMixin

    with downloading(name):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.model_type not in FAMILIES:
            cause = f"it is a {config.model_type} model"
            raise RgbdetError(
                name, cause, f"Give a detector of one of these: {', '.join(FAMILIES)}."
            )
        processor, _ = ImageProcessingMixin.get_image_processor_dict(name)
    statistics: dict[str, Any] = {"mean": (0, 0, 0), "std": (1, 1, 1)}
    if processor.get("do_normalize", True):
        statistics = {key: processor.get(f"image_{key}", IMAGENET[key]) for key in IMAGENET}
    size = processor.get("size") or 800
    if not isinstance(size, dict):
        size = {"shortest_edge": size, "longest_edge": processor.get("max_size")}
    settings = {
        "config": config.to_json_string(use_diff=False),
        "statistics": statistics,
        "size": size,
    }
    if (folder := Path(name)).is_dir():
        return BackboneSpec("transformers", str(folder.resolve()), settings, weights_digest(folder))
    return BackboneSpec("transformers", name, settings)


def input_limits(spec: BackboneSpec) -> tuple[int, int]:
    """The short side that the checkpoint was made for, and its limit on the long side."""
    size = spec.settings["size"]
    short = size.get("shortest_edge") or max(size["height"], size["width"])
    return short, size.get("longest_edge") or 2 * short
