"""Building transformers models so that a checkpoint supplies numbers, and never code."""

from __future__ import annotations

from typing import Any

import torch
from transformers import PreTrainedConfig
from transformers.utils import logging

from rgbdet.base.errors import RgbdetError

BUILT_IN_ATTENTION = ("eager", "sdpa")
# Quantisers fetch kernels, and a single layer's overrides may name any implementation.
REFUSED_SETTINGS = ("quantization_config", "per_layer_config")
CODE_SETTINGS = ("auto_map", "custom_pipelines", "fusion_config", "kernel_config")


def from_config(auto_class: Any, config: PreTrainedConfig, name: str) -> Any:
    """With random weights. `name` is the checkpoint's, for messages."""
    _remove_code(config, name)
    return auto_class.from_config(config, dtype=torch.float32, trust_remote_code=False)


def from_pretrained(auto_class: Any, config: PreTrainedConfig, name: str, **options: Any) -> Any:
    _remove_code(config, name)
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    return auto_class.from_pretrained(
        name,
        config=config,
        dtype=torch.float32,
        trust_remote_code=False,
        use_kernels=False,
        weights_only=True,
        **options,
    )


def _remove_code(config: Any, name: str) -> None:
    """In place, on the built config, since transformers may fetch a sub-config from elsewhere."""
    declared = config.to_dict()
    for setting in REFUSED_SETTINGS:
        if declared.get(setting):
            cause = f"its config has a {setting}, for which transformers may download and run code"
            raise RgbdetError(name, cause, "Give the plain checkpoint that it was made from.")
    for setting in CODE_SETTINGS:
        vars(config).pop(setting, None)
    # Any other value is, or falls back to, a kernel on the hub.
    if config._attn_implementation not in BUILT_IN_ATTENTION:
        config._attn_implementation = None
    config._experts_implementation = None
    for value in vars(config).values():
        if isinstance(value, PreTrainedConfig):
            _remove_code(value, name)
