"""The records of an MCAP file."""

from __future__ import annotations

import struct
from typing import BinaryIO

from rgbdet.data.recordings.ros.chunked import (
    Channel,
    Chunk,
    End,
    Index,
    Message,
    Record,
    Topic,
    read_exactly,
    ros2_type,
)

MAGIC = b"\x89MCAP0\r\n"
FOOTER, SCHEMA, CHANNEL, MESSAGE, CHUNK, MESSAGE_INDEX = range(2, 8)
MESSAGE_HEADER, INDEX_ENTRY = struct.Struct("<HIQQ"), 16


class RecordParser:
    """Remembers the file's schemas, which its channels refer to."""

    def __init__(self) -> None:
        self._schemas: dict[int, str] = {}

    def __call__(self, file: BinaryIO, end: int) -> Record:
        def unpack(layout: str) -> tuple[int, ...]:
            return struct.unpack(layout, file.read(struct.calcsize(layout)))

        def text() -> str:
            return read_exactly(file, unpack("<I")[0], end).decode()

        kind, length = unpack("<BQ")
        following = min(file.tell() + length, end + 1)
        record: Record = None
        if kind == 0:
            raise ValueError("zeros, as a crash leaves at a file's end")
        if kind == SCHEMA:
            (schema,) = unpack("<H")
            self._schemas[schema] = ros2_type(text())
        elif kind == CHANNEL:
            channel, schema = unpack("<HH")
            record = Channel(channel, Topic(text(), self._schemas.get(schema, ""), text()))
        elif kind == MESSAGE:
            channel, _, logged, _ = unpack(MESSAGE_HEADER.format)
            if length < MESSAGE_HEADER.size:
                raise ValueError("a message is shorter than its header")
            record = Message(channel, logged, file.tell(), length - MESSAGE_HEADER.size)
        elif kind == CHUNK:
            _, _, size, crc = unpack("<QQQI")
            compression, (stored,) = text(), unpack("<Q")
            record = Chunk(compression, file.tell(), stored, size, crc)
        elif kind == MESSAGE_INDEX:
            channel, entries = unpack("<HI")
            record = Index(channel, entries // INDEX_ENTRY)
        elif kind == FOOTER:
            record = End()
        file.seek(following)
        return record
