"""Libraries that only some users need."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from rgbdet.base.errors import RgbdetError


def optional(module: str, extra: str, purpose: str) -> Any:
    """Import `module`, or name the extra that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        cause = f"it needs {module}, which is not installed"
        raise RgbdetError(purpose, cause, f'Run: pip install "rgbdet[{extra}]"') from error
