"""This process among those that `torchrun` started, as the environment states it."""

import os


def world_size() -> int:
    launched = {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys()
    return int(os.environ["WORLD_SIZE"]) if launched else 1


def rank() -> int:
    return int(os.environ["RANK"]) if world_size() > 1 else 0


def is_main_process() -> bool:
    """Whether this process is the one that writes files and speaks to the user."""
    return rank() == 0
