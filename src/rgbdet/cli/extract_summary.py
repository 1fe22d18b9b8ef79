"""The result of `extract`, for a reader."""

from __future__ import annotations

from rgbdet.types.recordings import ExtractResult


def show(result: ExtractResult) -> None:
    print(f"format: {result['format']}")
    for role, topic in result["topics"].items():
        print(f"{role} topic: {topic}")
    if span := result["depth_range_m"]:
        how = "registered to colour" if result["registered"] else "already in the colour view"
        print(f"depth: {span[0]:.2f} to {span[1]:.2f} m, {how}")
    for line in result["notes"]:
        print(f"note: {line}")
    print("{frames} of {recorded} frames ({with_depth} with depth) are in {out}".format_map(result))
