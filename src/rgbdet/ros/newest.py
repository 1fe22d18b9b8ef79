"""The newest pair of colour and depth, handed from ROS's thread to the one that predicts."""

from __future__ import annotations

import threading
import time
from collections import deque
from typing import Any

from rgbdet.data.recordings.ros import pairing
from rgbdet.data.recordings.ros.bag import Logged

KEPT = 15
"""Messages of each stream: at 30 Hz, one may lag half a second behind the other."""
FASTEST_PERIOD_MS = 1000 / 90

Pair = tuple[Any, Any | None]


class NewestFrame:
    """Frames that arrive while another is being predicted on are dropped, but for the last.

    max_gap: most milliseconds between an image and its depth; by default, by the frame rate.
    """

    def __init__(self, with_depth: bool, max_gap: float | None = None) -> None:
        self.with_depth, self.max_gap = with_depth, max_gap
        self.colour, self.depth = deque[Logged](maxlen=KEPT), deque[Logged](maxlen=KEPT)
        self.closed = False
        self._last_taken = 0  # The arrival time of the last image that was taken.
        self._changed = threading.Condition()

    def add_colour(self, message: Any) -> None:
        self._add(self.colour, message)

    def add_depth(self, message: Any) -> None:
        self._add(self.depth, message)

    def _add(self, stream: deque[Logged], message: Any) -> None:
        with self._changed:
            stream.append(Logged(time.perf_counter_ns(), message, memoryview(b"")))
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify()

    def take(self, timeout: float) -> Pair | None:
        """A pair that is newer than the last. None once closed, or after `timeout` seconds."""
        with self._changed:
            found = self._changed.wait_for(lambda: self.closed or self._newest(), timeout)
            if not isinstance(found, tuple):
                return None
            self._last_taken = found[0].time
            return found[0].message, found[1] and found[1].message

    def silent(self, seconds: float) -> list[str]:
        """The streams that have had no message for so long."""
        since = time.perf_counter_ns() - seconds * pairing.SECOND
        streams = {"image": self.colour} | ({"depth": self.depth} if self.with_depth else {})
        return [name for name, own in streams.items() if not own or own[-1].time < since]

    def _newest(self) -> tuple[Logged, Logged | None] | None:
        fresh = [image for image in reversed(self.colour) if image.time > self._last_taken]
        if not fresh or not self.with_depth:
            return (fresh[0], None) if fresh else None
        if not self.depth:
            return None
        streams = self.colour, self.depth
        clock = pairing.choose_clock(*([(m.stamp, m.time) for m in own] for own in streams))
        periods = [pairing.period_ms(list(map(clock, own))) for own in streams]
        max_gap = self.max_gap or pairing.default_gap_ms(periods)
        # For an image after this time, a depth map that is still to come will be nearer.
        settled = clock(self.depth[-1]) + (periods[1] or FASTEST_PERIOD_MS) * 1e6 / 2
        for image in fresh:
            gaps = {abs(clock(depth) - clock(image)): depth for depth in self.depth}
            if clock(image) <= settled and min(gaps) <= max_gap * 1e6:
                return image, gaps[min(gaps)]
        return None
