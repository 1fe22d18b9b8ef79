"""Takes the package and its licence from the checkout. A source distribution has them already."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class FromCheckout(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not Path(self.root, "PKG-INFO").exists():
            build_data["force_include"]["../src/rgbdet"] = "rgbdet"
            build_data["force_include"]["../LICENSE"] = "rgbdet/LICENSE"
