"""The entry point of `rgbdet-ros`, which gives its help also where ROS is missing."""

from __future__ import annotations

import argparse
import sys

from rgbdet.base.errors import RgbdetError, needing
from rgbdet.ros.parameters import PARAMETERS, ros_message

USAGE = "rgbdet-ros MODEL --ros-args -r image:=TOPIC -r depth:=TOPIC [-p NAME:=VALUE ...]"


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        "rgbdet-ros",
        USAGE,
        "A ROS 2 node that publishes oriented boxes with ids on `detections`.",
        "parameters:\n" + "\n".join(f"  {name:<15}{text}" for name, text in PARAMETERS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("model", metavar="MODEL", nargs="?", help="or the parameter `model`")
    own = [*arguments, "--ros-args"].index("--ros-args")
    model = parser.parse_args(arguments[:own]).model
    try:
        with needing("rgbdet-ros"):
            from rgbdet.ros.node import run
        run([parser.prog, *arguments[own:]], model)
    except RgbdetError as error:
        print(f"error: {ros_message(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        pass
    return 0
