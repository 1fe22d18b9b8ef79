"""Timing work beside its peer."""

import time

import numpy as np

SIZE = 480, 640


def seconds(repeats, *works):
    """Each one's median, after a call to warm up. They take turns, so that drift hits all alike."""
    times = []
    for _ in range(repeats + 1):
        for work in works:
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return np.median(np.reshape(times, (-1, len(works)))[1:], 0).tolist()


def show(name, ours, peer=None, peer_name=""):
    against = f"; {peer_name} {1000 * peer:.0f} ms, {peer / ours:.1f}x" if peer else ""
    print(f"{name}: {1000 * ours:.0f} ms{against}", flush=True)
