"""MATLAB files before version 7.3, as plain dicts, lists and arrays."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rgbdet.storage.files import MAX_FRAME_BYTES, parsing, require_file


def read_mat(path: Path, *variables: str) -> list[Any]:
    from scipy.io import loadmat

    require_file(path, MAX_FRAME_BYTES)
    with parsing(path, f"a MATLAB file with {', '.join(variables)}", "Download it again."):
        content = loadmat(path, simplify_cells=True, variable_names=variables)
        return [content[name] for name in variables]


def as_list(value: Any) -> list[Any]:
    """A cell or struct array's items. MATLAB does not tell one item from an array of one."""
    return [value] if isinstance(value, dict | str) else list(value)
