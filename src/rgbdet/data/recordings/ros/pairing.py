"""Pairing each colour image with the depth image that is nearest in time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from operator import attrgetter

import numpy as np

from rgbdet.data.recordings.ros.bag import Logged

Clock = Callable[[Logged], int]
by_stamp: Clock = attrgetter("stamp")
by_arrival: Clock = attrgetter("time")
SECOND = 10**9
# Looking a few images ahead gets past a wrong stamp, or a clock that was set back.
LOOKAHEAD = 6
# Without --max-gap: this share of the faster stream's period, within these milliseconds.
SHARE_OF_PERIOD, GAP_LIMITS_MS = 0.75, (50, 200)


def choose_clock(*streams: list[tuple[int, int]]) -> Clock:
    """The sensors' stamps, unless they are unset or count from different origins.

    streams: the stamp and the arrival time of each stream's first messages.
    """
    stamps = [[stamp for stamp, _ in stream] for stream in streams]
    if any(len(set(own)) == 1 and (len(own) > 1 or not own[0]) for own in stamps):
        return by_arrival
    delays = [np.median([arrival - stamp for stamp, arrival in stream]) for stream in streams]
    apart = np.ptp(delays) > SECOND and np.ptp([own[0] for own in stamps]) > SECOND
    return by_arrival if apart else by_stamp


def period_ms(times: list[int]) -> float | None:
    steps = np.diff(times)
    return float(np.median(steps[steps > 0])) / 1e6 if (steps > 0).any() else None


def default_gap_ms(periods: list[float | None]) -> float:
    known = [period for period in periods if period]
    return float(np.clip(SHARE_OF_PERIOD * min(known, default=np.inf), *GAP_LIMITS_MS))


def nearest_in_time(
    rgb: Iterator[Logged], depth: Iterator[Logged], clock: Clock
) -> Iterator[tuple[Logged, Logged | None]]:
    """Each of `rgb`, with the nearest of `depth`, however far that is."""
    window: deque[Logged] = deque()
    for image in rgb:
        time, passed = clock(image), True
        while passed:
            window.extend(islice(depth, LOOKAHEAD - len(window)))
            # The last of equals, so that a run of repeated stamps is passed too.
            ranks = [(abs(clock(own) - time), -n) for n, own in enumerate(window)]
            best = -min(ranks, default=(0, 0))[1]
            for _ in range(best):
                window.popleft()
            passed = best > 0
        yield image, window[0] if window else None
