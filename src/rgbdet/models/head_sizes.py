"""What `--heads` chooses: the widths and the RoI counts of the R-CNNs and SOLOv2.

A pair is for training and for testing.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

MAX_DETECTIONS = 100


@dataclass(frozen=True)
class FpnSizes:
    """Faster and Mask R-CNN. `anchors` has a side for each level, and `rois` are an image's."""

    pyramid: int = 256
    hidden: int = 1024
    anchors: tuple[int, ...] = (32, 64, 128, 256, 512)
    proposals: tuple[int, int] = (2000, 1000)
    rois: int = 512
    detections: int = MAX_DETECTIONS


@dataclass(frozen=True)
class C4Sizes:
    """Faster R-CNN C4. With no `rois`, their number is the usual one for the backbone."""

    rpn: int = 512
    pre_nms: tuple[int, int] = (12000, 6000)
    post_nms: tuple[int, int] = (2000, 300)
    rois: int | None = None


@dataclass(frozen=True)
class SoloSizes:
    """SOLOv2. `groups` are those of its group norms."""

    pyramid: int = 256
    tower: int = 512
    tower_convs: int = 4
    mask: int = 128
    kernel: int = 256
    groups: int = 32
    grids: tuple[int, ...] = (40, 36, 24, 16, 12)


@dataclass(frozen=True)
class HeadSizes:
    fpn: FpnSizes
    c4: C4Sizes
    solo: SoloSizes


LIGHT = HeadSizes(
    FpnSizes(proposals=(300, 100), rois=64, detections=20),
    C4Sizes(pre_nms=(2000, 1000), post_nms=(300, 50), rois=32),
    SoloSizes(tower=256, tower_convs=2),
)
TINY = HeadSizes(
    replace(LIGHT.fpn, pyramid=64, hidden=256, anchors=(16, 32, 64, 128, 256), rois=48),
    replace(LIGHT.c4, rpn=128, rois=16),
    SoloSizes(64, tower=64, tower_convs=2, mask=32, kernel=32, groups=8, grids=(24, 20, 14, 8, 6)),
)
HEADS = {"full": HeadSizes(FpnSizes(), C4Sizes(), SoloSizes()), "light": LIGHT, "tiny": TINY}
