"""Hashes that depend on values alone, and not on how Python or a library prints them."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import fields, is_dataclass
from typing import Any
from uuid import UUID

import numpy as np


def array_digest(array: np.ndarray) -> str:
    """Of type, shape and values. Runs, estimators and exports store it, so it may never change."""
    digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def fingerprint(*parts: object) -> str:
    """The SHA-256 of `parts` as canonical JSON.

    A dataclass counts by its fields that are not None, so a new optional field changes no hash.
    """
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"), default=_as_json)
    return hashlib.sha256(text.encode()).hexdigest()


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"array": array_digest(value)}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bytes):
        return {"bytes": hashlib.sha256(value).hexdigest()}
    if isinstance(value, os.PathLike | UUID):
        return str(value)
    if is_dataclass(value):
        own = ((spec.name, getattr(value, spec.name)) for spec in fields(value))
        return {name: part for name, part in own if part is not None}
    if callable(value):  # What a function computes is unknown, so it equals only itself.
        return {"process": os.getpid(), "function": id(value)}
    raise TypeError(f"{type(value).__name__} has no canonical JSON")
