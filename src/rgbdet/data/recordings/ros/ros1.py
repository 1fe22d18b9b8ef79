"""The records of a ROS 1 bag, format 2.0."""

from __future__ import annotations

import os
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

MAGIC = b"#ROSBAG V2.0\n"
MESSAGE, BAG_HEADER, INDEX, CHUNK, CHUNK_INFO, CONNECTION = range(2, 8)


def parse_record(file: BinaryIO, end: int) -> Record:
    fields = _fields(read_exactly(file, _uint32(file.read(4)), end))
    length, start = _uint32(file.read(4)), file.tell()
    kind = int.from_bytes(fields[b"op"], "little")
    if kind == CONNECTION:
        message_type = ros2_type(_fields(read_exactly(file, length, end))[b"type"].decode())
        topic = Topic(fields[b"topic"].decode(), message_type, "ros1")
        return Channel(_uint32(fields[b"conn"]), topic)
    file.seek(length, os.SEEK_CUR)
    if kind == MESSAGE:
        seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
        return Message(_uint32(fields[b"conn"]), seconds * 10**9 + nanoseconds, start, length)
    if kind == CHUNK:
        return Chunk(fields[b"compression"].decode(), start, length, _uint32(fields[b"size"]))
    if kind == INDEX:
        return Index(_uint32(fields[b"conn"]), _uint32(fields[b"count"]))
    return End() if kind == CHUNK_INFO else None


def _uint32(data: bytes) -> int:
    return struct.unpack("<I", data)[0]


def _fields(header: bytes) -> dict[bytes, bytes]:
    fields, position = {}, 0
    while position < len(header):
        start = position + 4
        position = start + _uint32(header[position:start])
        name, _, value = header[start:position].partition(b"=")
        fields[name] = value
    return fields
