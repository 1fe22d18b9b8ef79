"""Wilson's RVL code for 16-bit depth (2017), one of the two codecs of `compressedDepth`."""

from __future__ import annotations

import numpy as np


def decode_rvl(data: bytes | memoryview, pixels: int) -> np.ndarray:
    """(pixels,) uint16.

    The numbers come in groups: a count of holes, a count of valid pixels, and for each of those its
    zigzag-coded difference from the valid pixel before.
    """
    numbers = _variable_length_numbers(data)
    is_difference, runs, position, left = np.ones(len(numbers), bool), list[int](), 0, pixels
    while left > 0:
        holes, valid = numbers[position : position + 2].tolist()
        is_difference[position : position + 2] = False
        runs += holes, valid
        position, left = position + 2 + valid, left - holes - valid
    if left or position > len(numbers):
        raise ValueError("its RVL runs do not fill the image")
    coded = numbers[:position][is_difference[:position]]
    depth = np.zeros(pixels, np.uint16)
    depth[np.repeat(np.arange(len(runs)) % 2 == 1, runs)] = np.cumsum((coded >> 1) ^ -(coded & 1))
    return depth


def _variable_length_numbers(data: bytes | memoryview) -> np.ndarray:
    """Each nibble holds three bits, lowest first, and a flag that more follow."""
    # Nibbles run from the top of each little-endian 32-bit word.
    octets = np.frombuffer(data, "<u4", len(data) // 4).astype(">u4").view(np.uint8)
    nibbles = np.column_stack([octets >> 4, octets & 15]).ravel()
    ends = np.flatnonzero(nibbles < 8) + 1
    lengths = np.diff(ends, prepend=0)
    starts = ends - lengths
    shifts = 3 * (np.arange(ends[-1]) - np.repeat(starts, lengths))
    return np.add.reduceat((nibbles[: ends[-1]] & 7).astype(np.int64) << shifts.clip(0, 30), starts)
