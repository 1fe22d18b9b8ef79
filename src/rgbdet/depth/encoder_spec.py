"""What a run stores of its depth encoder. Reading it needs no PyTorch."""

from __future__ import annotations

from dataclasses import dataclass

from rgbdet.base.errors import RgbdetError, choose
from rgbdet.depth.encodings import ENCODINGS, Encoding
from rgbdet.structures import DepthKind, DepthMap


@dataclass(frozen=True)
class EncoderSpec:
    """name: a key of ENCODINGS. span: the least and greatest training depth, of that `kind`.

    short_side: a network gets larger depth maps shrunk to this before they are encoded.
    """

    name: str
    kind: DepthKind
    span: tuple[float, float]
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    short_side: int | None = None

    @property
    def encoding(self) -> Encoding:
        return choose(ENCODINGS, self.name, "--encoding")

    def require_usable(self, depth: DepthMap, where: str) -> None:
        if depth.kind != self.kind:
            raise RgbdetError(
                where,
                f"its depth is {depth.kind}, but the model was trained on {self.kind}",
                "Give depth of that kind, or name its unit with --depth-unit.",
            )
        measured = depth.kind == "metres" and not depth.estimated
        if self.encoding.needs_metres_and_camera and measured and not depth.camera:
            raise RgbdetError(
                where,
                f"the {self.name} encoding needs a sensor's metres and the camera's intrinsics",
                "Give --camera, or choose --encoding surface.",
            )
