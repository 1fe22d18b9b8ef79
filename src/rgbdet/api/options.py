"""Sorting keywords into the options classes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any


def given_for(kind: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `options` that belong to `kind` and were really set."""
    names = {spec.name for spec in fields(kind)}
    return {name: value for name, value in options.items() if name in names and value is not None}
