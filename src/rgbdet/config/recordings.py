"""The options for reading a camera's recording."""

from __future__ import annotations

from dataclasses import dataclass

from rgbdet.config.options import Amount, Count, option


@dataclass(frozen=True)
class RecordingOptions:
    """How to read a bag."""

    rgb_topic: str | None = option(
        None, "the colour images' topic (default: the only one)", "TOPIC"
    )
    depth_topic: str | None = option(
        None, "the depth images' topic (default: that of the same camera)", "TOPIC"
    )
    max_gap: Amount | None = option(
        None,
        "most milliseconds between an image and its depth (default: 50 to 200, by the frame rate)",
        "MS",
    )


@dataclass(frozen=True)
class ExtractOptions:
    """Which frames to write."""

    frames: Count | None = option(None, "this many varied, sharp frames (default: all)", "N")
    exclude: str | None = option(
        None, "leave out the frames that this folder has, and prefer frames unlike them", "PATH"
    )
