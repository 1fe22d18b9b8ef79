"""Reading one topic at a time from a file of chunked records: a ROS 1 bag or an MCAP file.

The readers of `rosbags` need the index at the file's end, which a recorder that was killed never
wrote, and for ROS 1 they hold an entry for every message. This walks from chunk to chunk instead.
"""

from __future__ import annotations

import bz2
import io
import os
import struct
import sys
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from importlib import import_module
from typing import Any, BinaryIO, NamedTuple

from rgbdet.storage.files import MAX_FRAME_BYTES

# Enough for one topic to be read several frames ahead of another.
CACHED_CHUNKS = 24
MALFORMED = (ValueError, KeyError, EOFError, struct.error)


class Topic(NamedTuple):
    """type: as ROS 2 spells it. encoding: `ros1` or `cdr`."""

    name: str
    type: str
    encoding: str


class Channel(NamedTuple):
    id: int
    topic: Topic


class Message(NamedTuple):
    """time: when it was logged, in nanoseconds. start, length: where its bytes lie."""

    channel: int
    time: int
    start: int
    length: int


class Chunk(NamedTuple):
    """size, crc: of its records once they are decompressed. A crc of 0 is unknown."""

    compression: str
    start: int
    length: int
    size: int
    crc: int = 0


class Index(NamedTuple):
    """How many messages of one channel the chunk before it holds."""

    channel: int
    messages: int


class End(NamedTuple):
    """The record that shows that the file was closed properly."""


Record = Channel | Message | Chunk | Index | End | None
Parser = Callable[[BinaryIO, int], Record]
"""Reads one record, and leaves the file at the next. Its second argument is the file's length."""


def read_exactly(file: BinaryIO, length: int, end: int) -> bytes:
    if not 0 <= length <= min(end - file.tell(), MAX_FRAME_BYTES):
        raise EOFError
    return file.read(length)


def ros2_type(name: str) -> str:
    package, _, own = name.rpartition("/")
    return name if package.endswith("/msg") else f"{package}/msg/{own}"


def zstd() -> Any:
    return import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "bz2": bz2.BZ2Decompressor,
    "lz4": lambda: import_module("lz4.frame").LZ4FrameDecompressor(),
    "zstd": lambda: zstd().ZstdDecompressor(),
}


class ChunkedFile:
    """`file` stands at its first record. `intact` turns false once something cannot be read."""

    def __init__(self, file: BinaryIO, parse: Parser) -> None:
        self._file, self._parse, self._end = file, parse, os.fstat(file.fileno()).st_size
        self._channels: dict[int, Topic] = {}
        self._counts: Counter[int] = Counter()
        # For each chunk its position and its channels. Equal sets are shared, to save memory.
        self._positions, self._contents = array("q"), list[frozenset[int]]()
        self._sets: dict[frozenset[int], frozenset[int]] = {}
        self._load = lru_cache(CACHED_CHUNKS)(self._read_chunk)
        self.intact = True
        self._scan()
        for position in self._positions:  # Without an index, only chunks define the channels.
            if self._counts.keys() <= self._channels.keys():
                break
            self._load(position)

    def topics(self) -> Counter[Topic]:
        """With the number of messages of each."""
        counts: Counter[Topic] = Counter()
        for channel, topic in self._channels.items():
            counts[topic] += self._counts[channel]
        return +counts

    def messages(self, topic: Topic) -> Iterator[tuple[int, memoryview]]:
        """Each one's log time and bytes, in the order in which they were written."""
        wanted = {channel for channel, own in self._channels.items() if own == topic}
        for position, channels in zip(self._positions, self._contents, strict=True):
            if not wanted.isdisjoint(channels):
                yield from ((t, data) for own, t, data in self._load(position) if own in wanted)

    def _scan(self) -> None:
        position, chunk, index, closed = self._file.tell(), None, Counter[int](), False
        while position < self._end and not closed:
            self._file.seek(position)
            try:
                record = self._parse(self._file, self._end)
            except MALFORMED:
                break
            following = self._file.tell()
            if isinstance(record, Index):
                index[record.channel] += record.messages
            elif chunk is not None:
                self._enter(chunk, index)
                chunk, index = None, Counter()
            if isinstance(record, Chunk):
                chunk = position
            elif isinstance(record, Message) and following <= self._end:
                self._enter(position, Counter([record.channel]))
            elif isinstance(record, Channel):
                self._channels[record.id] = record.topic
            position, closed = following, isinstance(record, End)
        if chunk is not None:
            self._enter(chunk, Counter())  # The file may have ended within its index.
        self.intact &= closed

    def _enter(self, position: int, counts: Counter[int]) -> None:
        counts = +counts or Counter(channel for channel, _, _ in self._load(position))
        self._counts += counts
        self._positions.append(position)
        self._contents.append(self._sets.setdefault(frozenset(counts), frozenset(counts)))

    def _read_chunk(self, position: int) -> list[tuple[int, int, memoryview]]:
        """The channel, time and bytes of each whole message. A lone message counts as a chunk."""
        self._file.seek(position)
        record = self._parse(self._file, self._end)
        assert isinstance(record, Chunk | Message)
        self._file.seek(record.start)
        data = self._file.read(min(record.length, self._end - record.start, MAX_FRAME_BYTES))
        if isinstance(record, Message):
            return [(record.channel, record.time, memoryview(data))]
        data, messages = self._decompressed(record, data), []
        inner, view = io.BytesIO(data), memoryview(data)
        try:
            while inner.tell() < len(data):
                found = self._parse(inner, len(data))
                if inner.tell() > len(data):
                    raise EOFError
                if isinstance(found, Channel):
                    self._channels[found.id] = found.topic
                elif isinstance(found, Message):
                    body = view[found.start : found.start + found.length]
                    messages.append((found.channel, found.time, body))
        except MALFORMED:
            self.intact = False
        return messages

    def _decompressed(self, chunk: Chunk, data: bytes) -> bytes:
        """As much as there is of a chunk that was cut short, and nothing of a damaged one."""
        whole = len(data) == chunk.length
        try:
            if chunk.compression not in ("", "none"):
                limit = min(chunk.size + 1, MAX_FRAME_BYTES)
                data = DECOMPRESSORS[chunk.compression]().decompress(data, limit)
            if whole and (len(data) != chunk.size or (chunk.crc and zlib.crc32(data) != chunk.crc)):
                raise ValueError
        except Exception:  # Each codec has its own.
            self.intact, data = False, b""
        return data
